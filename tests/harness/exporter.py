"""The exporter as users run it: a process."""

import subprocess
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.processes import HTTP, Process, clean_environment, eventually, free_port

COMMAND = (sys.executable, "-m", "exporter")


def run(*arguments, stdin=b"", **environment):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=clean_environment(**environment),
        timeout=120,
        check=False,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


class Exporter(Process):
    def __init__(self, folder, *flags, port=None, wait=True, **environment):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        argv = [*COMMAND, "serve", f"--web.listen-address=127.0.0.1:{self.port}", *flags]
        super().__init__(argv, Path(folder, f"exporter-{self.port}.log"), **environment)
        try:
            self.wait_until(lambda: self.get("/readyz" if wait else "/healthz").status == 200, "the exporter")
        except BaseException:
            self.stop()
            raise

    def get(self, path, **headers):
        return HTTP.request("GET", self.url + path, headers=headers)

    def report(self):
        return self.get("/api/v1/findings").json()

    def failures(self):
        return sorted(f["failure"] for f in self.report()["findings"] if f["severity"] != "info")

    def expect(self, *failures):
        """Waits until exactly these are reported."""
        try:
            eventually(lambda: self.failures() == sorted(failures))
        except AssertionError:
            raise AssertionError(f"wanted {failures}, and the exporter says {self.report()}") from None

    def samples(self, name, /, **labels):
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        return [s for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, /, **labels):
        """The sum over matching series, or None if there are none."""
        samples = self.samples(name, **labels)
        return sum(sample.value for sample in samples) if samples else None

    def wait_for_runs(self, count):
        target = self.value("knative_exporter_runs_total") + count
        eventually(lambda: self.value("knative_exporter_runs_total") >= target, f"{count} more runs")
