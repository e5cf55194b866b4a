from exporter.cli.main import run

run()
