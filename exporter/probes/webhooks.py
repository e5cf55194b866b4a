"""Runs the webhook probes side by side and keeps their latest results."""

import threading
import time
from collections.abc import Callable

import msgspec

from exporter.model.probes import Method, Outcome, Probe
from exporter.model.snapshot import Topology
from exporter.model.webhooks import Backend, Hook
from exporter.probes import canary, tls
from exporter.probes.tasks import Tasks
from exporter.sources.cluster.client import ApiError, Client

_HANDSHAKE_TIMEOUT = 5.0
_CONFIRM_AFTER = 1.0
_FAULTS = (Outcome.NOT_CALLED, Outcome.UNREACHABLE, Outcome.BAD_CERTIFICATE)
ProbeKey = tuple[str, str, Method]


class WebhookProber:
    def __init__(self, client: Client, canary_namespace: str, *, direct: bool, on_change: Callable[[], None]) -> None:
        self._client, self._namespace, self._direct, self._on_change = client, canary_namespace, direct, on_change
        self._lock = threading.Lock()
        self._results: dict[ProbeKey, Probe] = {}
        self._expected: set[ProbeKey] | None = None
        self.tasks = Tasks("webhook probe")

    def results(self) -> tuple[tuple[Probe, ...], bool]:
        """The probes, and whether any dry run has yet to give its first answer."""
        with self._lock:
            waiting = self._expected is None or any(
                key[2] == Method.DRY_RUN for key in self._expected - self._results.keys()
            )
            return tuple(probe for _, probe in sorted(self._results.items())), waiting

    def start_round(self, topology: Topology) -> None:
        """Returns at once. A probe that still hangs from the last round is left to its deadline."""
        canaries = canary.canary_hooks(topology)
        with self._lock:
            self._expected = {(hook.name, hook.type, Method.TLS) for hook in topology.hooks}
            self._expected |= {(hook.name, hook.type, Method.DRY_RUN) for _, hook in canaries}
            self._results = {key: probe for key, probe in self._results.items() if key in self._expected}
        for backend in topology.backends:
            self.tasks.start(backend.key, self._handshake, backend)
        for kind, hook in canaries:
            self.tasks.start((hook.name, hook.type), self._dry_run, topology, kind, hook)

    def _handshake(self, backend: Backend) -> None:
        if self._direct:
            self._confirmed(lambda: tls.probe_backend(backend, _HANDSHAKE_TIMEOUT))
        else:
            why = "direct probes are off; they are on by default only inside the cluster"
            self._record([tls.not_checked(hook, why) for hook in backend.hooks])

    def _dry_run(self, topology: Topology, kind: canary.Canary, hook: Hook) -> None:
        def attempt() -> list[Probe]:
            try:
                return [canary.dry_run(self._client, topology, self._namespace, kind, hook)]
            except ApiError as error:
                why = f"the API server gave no verdict: {error}"
            with self._lock:
                before = self._results.get((hook.name, hook.type, Method.DRY_RUN))
            # Not being able to look again does not mean that the fault is over.
            if before and before.outcome in _FAULTS:
                return [msgspec.structs.replace(before, stale=True)]
            return [canary.not_checked(hook, why)]

        if not self._namespace:
            self._record([canary.not_checked(hook, "the dry run is off; give --canary-namespace to turn it on")])
            return
        self._confirmed(attempt)

    def _confirmed(self, attempt: Callable[[], list[Probe]]) -> None:
        """A quick failure is tried again: the API server takes a moment to notice a changed configuration."""
        probes = attempt()
        if any(probe.outcome in _FAULTS and probe.duration_seconds < _CONFIRM_AFTER for probe in probes):
            time.sleep(_CONFIRM_AFTER)
            probes = attempt()
        self._record(probes)

    def _record(self, probes: list[Probe]) -> None:
        changed = False
        with self._lock:
            for probe in probes:
                key = (probe.webhook, probe.webhook_type, probe.method)
                before = self._results.get(key)
                changed |= before is None or before.outcome != probe.outcome
                self._results[key] = probe
        if changed:
            self._on_change()
