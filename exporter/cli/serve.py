"""The `serve` command: a scheduler, a collector and an HTTP server."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from exporter import __version__
from exporter.cli.collector import Collector
from exporter.cli.inputs import connect, policy_of, probe_period, read_files
from exporter.cli.settings import ServeSettings
from exporter.model.snapshot import Snapshot, SourceHealth
from exporter.outputs.runbooks import runbooks
from exporter.outputs.server import Response, Server, text
from exporter.probes.live import LiveCluster

log = structlog.get_logger()
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_RUNBOOKS = {f"/docs/runbooks/{alert}.md": page for alert, page in runbooks().items()}
_FIRST_PROBE_PATIENCE = 3.0
_SHORTEST_STALL = 60.0


@dataclass(frozen=True)
class SavedSource:
    saved: Snapshot
    list_count: int = 0

    def snapshot(self) -> Snapshot:
        return self.saved

    def health(self) -> list[SourceHealth]:
        error = next((f"{gap.what}: {gap.why}" for gap in self.saved.gaps if gap.unreadable), "")
        objects = sum(map(len, self.saved.inventory.objects.values()))
        return [SourceHealth("files", error, time.time(), objects=objects)]


class Service:
    def __init__(self, settings: ServeSettings, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._settings, self._monotonic = settings, monotonic
        policy, saved = policy_of(settings), read_files(settings)
        source = SavedSource(saved) if saved else connect(settings)
        self._cluster = source if isinstance(source, LiveCluster) else None
        self._collector = Collector(source, settings, policy)
        self._filled = self._cluster is None
        self._ticked_at = monotonic()
        self.scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})

    def start(self) -> None:
        interval, now = self._settings.interval.total_seconds(), datetime.now(UTC)
        self.scheduler.add_job(self._tick, "interval", seconds=interval, next_run_time=now)
        if self._cluster:
            self.scheduler.add_job(self._fill, args=[self._cluster])
        self.scheduler.start()

    def _fill(self, cluster: LiveCluster) -> None:
        """A half-filled cache would show symptoms without their causes, so the first run waits for this."""
        try:
            cluster.cache.heartbeat()
            self.scheduler.add_job(cluster.cache.heartbeat, "interval", seconds=self._settings.interval.total_seconds())
            while not cluster.cache.fill():
                time.sleep(0.05)
            cluster.probe_once(_FIRST_PROBE_PATIENCE)
        finally:
            self.scheduler.add_job(cluster.probe_webhooks, "interval", seconds=probe_period(self._settings))
            cluster.on_change, self._filled = self._run_soon, True
            self._tick()

    def _run_soon(self) -> None:
        """A probe's news need not wait for the next interval. The short delay gathers a round of them."""
        soon = datetime.now(UTC) + timedelta(seconds=0.2)
        self.scheduler.add_job(self._tick, "date", run_date=soon, id="soon", replace_existing=True, max_instances=2)

    def _tick(self) -> None:
        if not self._filled:
            self._collector.publish_self()
        else:
            if self._cluster:
                diagnosis = self._collector.diagnosis
                self._cluster.read_logs(diagnosis.suspects if diagnosis else frozenset())
            self._collector.run()
        self._ticked_at = self._monotonic()

    def respond(self, path: str) -> Response:
        result = self._collector.result
        if path == "/metrics":
            scrape = self._collector.scrape
            return Response(scrape.plain, _EXPOSITION, gzipped=scrape.gzipped)
        if path == "/healthz":
            silence = self._monotonic() - self._ticked_at
            stalled = silence > max(_SHORTEST_STALL, 4 * self._settings.interval.total_seconds())
            return text(f"no run has finished for {silence:.0f} s", 503) if stalled else text("ok")
        if path in _RUNBOOKS:
            return text(_RUNBOOKS[path])
        if path not in ("/", "/api/v1/findings", "/readyz"):
            return text("not found; try /, /metrics or /api/v1/findings", 404)
        if path != "/readyz" and not self._settings.web_findings:
            return text("the status page and the findings API are switched off; metrics are at /metrics", 404)
        if result is None:
            return text("the first run has not finished", 503)
        if path == "/readyz":
            return text("ok")
        if path == "/":
            return Response([result.page], "text/html; charset=utf-8")
        return Response([result.json], "application/json")


def serve(settings: ServeSettings) -> int:
    service = Service(settings)
    host, _, port = settings.web_listen_address.rpartition(":")
    server = Server(host.strip("[]"), int(port), service.respond)
    service.start()
    log.info("listening", url=f"http://{host or 'localhost'}:{server.server_address[1]}/", version=__version__)
    try:
        server.serve_forever()
    finally:
        log.info("stopping")
    return 0
