"""Reads the logs of Knative's own containers when something calls for it."""

import shlex
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from exporter.model.keys import Key
from exporter.model.logs import LogDigest, LogKey, digest_lines
from exporter.model.snapshot import ContainerRun, Gap, SourceHealth, Topology, run_of
from exporter.model.workloads import ContainerStatus, Pod
from exporter.probes.tasks import Tasks
from exporter.sources.cluster.client import MIB, ApiError, Client, Reply

LONGEST_READ = 15.0
HEAD_BYTES = 64 * 1024
TAIL_LINES = 1000
# A little over the kubelet's default size for one log file.
MOST_BYTES = 12 * MIB
# By then a process that fails at start has failed.
_START_UP_SECONDS = 180
_ROLE = "knative-exporter-logs"
_SERVICE_ACCOUNT = "system:serviceaccount:"


@dataclass(frozen=True)
class _Reading:
    key: LogKey
    current: LogDigest | None = None
    previous: LogDigest | None = None
    state: tuple[bool, bool] = (False, False)
    """Whether the container was running, and ready."""
    tried_at: float = 0.0
    read_at: float = 0.0
    seconds: float = 0.0
    error: ApiError | None = None


@dataclass(frozen=True)
class LogResults:
    logs: dict[LogKey, LogDigest]
    tried: frozenset[ContainerRun]
    gaps: tuple[Gap, ...]


class LogReader:
    def __init__(self, client: Client, period: float, timeout: float, on_change: Callable[[], None]) -> None:
        self._client, self._period, self._on_change = client, period, on_change
        self._timeout = min(timeout, LONGEST_READ)
        self._lock = threading.Lock()
        self._readings: dict[ContainerRun, _Reading] = {}
        self._errors: dict[str, int] = {}
        self.tasks = Tasks("log read")

    def start_round(self, topology: Topology, suspects: frozenset[Key] = frozenset()) -> None:
        containers = [(c, pod, status) for c in topology.components for pod, status in c.own_containers()]
        with self._lock:
            # The previous life of a container is kept until the next has been read, in case that fails.
            alive = {run_of(pod, status) for _, pod, status in containers}
            unread = {run[:3] for run in alive - self._readings.keys()}
            self._readings = {run: r for run, r in self._readings.items() if run in alive or run[:3] in unread}
            readings = dict(self._readings)
        for component, pod, status in containers:
            reading = readings.get(run_of(pod, status))
            if reading is None or self._is_due(reading, status, suspected=component.key in suspects):
                self.tasks.start(run_of(pod, status), self._read, pod, status, reading)

    def _is_due(self, reading: _Reading, status: ContainerStatus, *, suspected: bool) -> bool:
        running, log = status.state.running, reading.current or LogDigest()
        if reading.state != (running is not None, status.ready):
            return True
        if time.time() - reading.tried_at < self._period * 0.9:
            return False
        if reading.error or running is None:
            return reading.error is not None
        age_when_read = reading.read_at - running.started_at.timestamp() if running.started_at else _START_UP_SECONDS
        unfinished_start = not log.started and age_when_read < _START_UP_SECONDS
        return bool(log.supervisor_service or log.fatal or unfinished_start or suspected or not status.ready)

    def _read(self, pod: Pod, status: ContainerStatus, before: _Reading | None) -> None:
        key, started = LogKey(pod.namespace, pod.name, status.name, False), time.time()
        reading = replace(before or _Reading(key), state=(status.state.running is not None, status.ready), error=None)
        try:
            if status.last_state.terminated and reading.previous is None:
                previous = self._fetch(key, {"previous": "true", "tailLines": TAIL_LINES})
                reading = replace(reading, previous=previous or LogDigest())
            if status.state.running or status.last_exit:
                reading = replace(reading, current=self._current(key, status, reading), read_at=started)
        except ApiError as error:
            reading = replace(reading, error=error)
        self._store(run_of(pod, status), replace(reading, tried_at=started, seconds=time.time() - started), before)

    def _current(self, key: LogKey, status: ContainerStatus, reading: _Reading) -> LogDigest | None:
        known = reading.current
        if known and (known.supervisor_service or known.fatal):
            return self._fetch(key, {"sinceSeconds": int(time.time() - reading.read_at) + 60}, known) or known
        if not status.state.running or not status.ready or known:
            tail = self._fetch(key, {"tailLines": TAIL_LINES})
            if not (tail and tail.supervisor_service):
                return tail
        else:
            head = self._fetch(key, {"limitBytes": HEAD_BYTES})
            if not (head and (head.supervisor_service or head.fatal)):
                return head
        # A process may have died at start with thousands of lines after it, so neither end is enough.
        whole = self._fetch(key, {})
        return self._fetch(key, {"tailLines": TAIL_LINES}, whole) if whole else None

    def _fetch(self, key: LogKey, query: dict[str, object], known: LogDigest | None = None) -> LogDigest | None:
        """None if there is no such log, as for a container that never started."""
        query = {"container": key.container, "timestamps": "true", "limitBytes": MOST_BYTES} | query
        limit = HEAD_BYTES if query["limitBytes"] == HEAD_BYTES else MOST_BYTES
        try:
            path = f"/api/v1/namespaces/{key.namespace}/pods/{key.pod}/log"
            with self._client.open(path, query, timeout=self._timeout) as reply:
                return digest_lines(_capped_lines(reply, limit), known or LogDigest())
        except ApiError as error:
            if error.status in (400, 404):
                return None
            raise

    def _store(self, run: ContainerRun, reading: _Reading, before: _Reading | None) -> None:
        with self._lock:
            if reading.error:
                self._errors[reading.key.namespace] = self._errors.get(reading.key.namespace, 0) + 1
            for earlier in [other for other in self._readings if other[:3] == run[:3] and other != run]:
                lost = self._readings.pop(earlier)
                if reading.error and reading.previous is None:
                    died = lost.current if lost.current and lost.current.fatal else lost.previous
                    reading = replace(reading, previous=died)
            self._readings[run] = reading
        if before is None or (before.current, before.previous) != (reading.current, reading.previous):
            self._on_change()

    def results(self) -> LogResults:
        with self._lock:
            readings = dict(self._readings)
        logs, gaps = {}, {}
        for reading in readings.values():
            for digest, previous in ((reading.current, False), (reading.previous, True)):
                if digest:
                    logs[reading.key._replace(previous=previous)] = digest
            if error := reading.error:
                namespace = reading.key.namespace
                why = f"{error}. Fatal lines there go unseen."
                if error.status == 403:
                    grant = _grant_logs_command(error.message, namespace)
                    why = f"reading them is forbidden, so fatal lines go unseen. Grant it with: {grant}"
                gaps[namespace] = Gap(f"logs in namespace {namespace}", why)
        return LogResults(logs, frozenset(readings), tuple(sorted(gaps.values())))

    def health(self) -> Iterator[SourceHealth]:
        with self._lock:
            readings = list(self._readings.values())
        for namespace in sorted({reading.key.namespace for reading in readings}):
            own = [reading for reading in readings if reading.key.namespace == namespace]
            yield SourceHealth(
                f"logs/{namespace}",
                error=next((str(reading.error) for reading in own if reading.error), ""),
                last_success=max(reading.read_at for reading in own),
                duration_seconds=max(reading.seconds for reading in own),
                errors=self._errors.get(namespace, 0),
                objects=len(own),
            )


def _capped_lines(reply: Reply, limit: int) -> Iterator[str]:
    """The cap is enforced here too, since `limitBytes` is only a request to the kubelet."""
    for line in reply.lines(MOST_BYTES):
        yield line.decode(errors="replace")
        limit -= len(line) + 1
        if limit <= 0:
            return


def _grant_logs_command(refusal: str, namespace: str) -> str:
    """The API server names the account in its refusal."""
    user = refusal.partition('User "')[2].partition('"')[0] or "USER"
    account = user.removeprefix(_SERVICE_ACCOUNT)
    subject = f"--serviceaccount={account}" if account != user else f"--user={user}"
    create = f"kubectl -n {shlex.quote(namespace)} create"
    return (
        f"{create} role {_ROLE} --verb=get --resource=pods/log && "
        f"{create} rolebinding {_ROLE} --role={_ROLE} {shlex.quote(subject)}"
    )
