"""A live cluster as a source of snapshots: the cache, with log reads and webhook probes beside it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from exporter.model.keys import Key
from exporter.model.snapshot import Gap, Snapshot, SourceHealth
from exporter.probes.logs import LogReader
from exporter.probes.webhooks import WebhookProber
from exporter.sources.cluster.cache import Cache
from exporter.sources.cluster.client import Client


@dataclass(frozen=True)
class ProbeOptions:
    period: float
    request_timeout: float
    webhooks: bool
    logs: bool
    direct: bool
    canary_namespace: str


class LiveCluster:
    def __init__(self, client: Client, cache: Cache, options: ProbeOptions) -> None:
        self.cache = cache
        self.on_change: Callable[[], None] = lambda: None
        self._logs = LogReader(client, options.period, options.request_timeout, self._changed) if options.logs else None
        self._webhooks = None
        if options.webhooks:
            self._webhooks = WebhookProber(
                client, options.canary_namespace, direct=options.direct, on_change=self._changed
            )

    def _changed(self) -> None:
        self.on_change()

    def read_logs(self, suspects: frozenset[Key] = frozenset()) -> None:
        if self._logs:
            self._logs.start_round(self.cache.view()[0], suspects)

    def probe_webhooks(self) -> None:
        if self._webhooks:
            self._webhooks.start_round(self.cache.view()[0])

    def probe_once(self, patience: float) -> None:
        """Starts every probe, and waits for them for at most this many seconds."""
        deadline = time.monotonic() + patience
        self.probe_webhooks()
        while time.monotonic() < deadline:
            # More containers than can be read at once take several rounds.
            idle = all(prober.tasks.idle for prober in (self._logs, self._webhooks) if prober)
            snapshot = self.snapshot()
            if any(snapshot.awaits_logs(*pair) for pair in snapshot.topology.own_containers()):
                self.read_logs()
            elif idle:
                return
            time.sleep(0.05)

    def snapshot(self) -> Snapshot:
        topology, gaps = self.cache.view()
        probes, pending = self._webhooks.results() if self._webhooks else ((), False)
        logs = self._logs.results() if self._logs else None
        return Snapshot(
            topology,
            self.cache.kubernetes_version,
            live=True,
            logs=logs.logs if logs else {},
            logs_tried=logs.tried if logs else None,
            probes=probes,
            probes_pending=pending,
            gaps=gaps + (logs.gaps if logs else (Gap("logs", "reading them is switched off"),)),
        )

    def health(self) -> list[SourceHealth]:
        return [*self.cache.health(), *(self._logs.health() if self._logs else ())]

    @property
    def list_count(self) -> int:
        return self.cache.list_count
