"""Everything that one diagnosis reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from exporter.model.components import Component, find_components
from exporter.model.installs import Install, find_installs
from exporter.model.inventory import Inventory
from exporter.model.logs import LogDigest, LogKey, digest_lines
from exporter.model.probes import Method, Probe
from exporter.model.versions import Version
from exporter.model.webhooks import Backend, Hook, find_backends
from exporter.model.workloads import ContainerStatus, Pod

ContainerRun = tuple[str, str, str, int]
"""Pod UID, pod name, container and restart count: one life of a container."""


@dataclass(frozen=True, order=True)
class Gap:
    """Something that was not checked."""

    what: str
    why: str
    unreadable: bool = False
    """A file or kind that could not be read, so that no finding does not mean healthy."""


@dataclass(frozen=True)
class SourceHealth:
    name: str
    error: str = ""
    last_success: float = 0.0
    duration_seconds: float = 0.0
    errors: int = 0
    objects: int = 0


@dataclass(frozen=True, eq=False)
class Topology:
    """An inventory, and the control plane found in it."""

    inventory: Inventory

    @cached_property
    def components(self) -> list[Component]:
        return find_components(self.inventory)

    @cached_property
    def backends(self) -> list[Backend]:
        return find_backends(self.inventory, self.components)

    @cached_property
    def installs(self) -> list[Install]:
        return find_installs(self.inventory, self.components)

    @cached_property
    def hooks(self) -> list[Hook]:
        return [hook for backend in self.backends for hook in backend.hooks]

    @property
    def operator_version(self) -> Version | None:
        return next((i.version for i in self.installs if i.product == "operator" and i.version), None)

    def own_containers(self) -> Iterator[tuple[Pod, ContainerStatus]]:
        for component in self.components:
            yield from component.own_containers()


@dataclass(frozen=True)
class Snapshot:
    topology: Topology
    kubernetes_version: str = ""
    captured_at: datetime | None = None
    """When a saved snapshot was taken."""
    live: bool = False
    logs: Mapping[LogKey, LogDigest] = field(default_factory=dict)
    logs_tried: frozenset[ContainerRun] | None = None
    """Where logs are still being read: the runs whose turn has come. None when no more will arrive."""
    probes: tuple[Probe, ...] = ()
    probes_pending: bool = False
    gaps: tuple[Gap, ...] = ()

    @property
    def inventory(self) -> Inventory:
        return self.topology.inventory

    @property
    def kubernetes(self) -> Version | None:
        return Version.parse(self.kubernetes_version)

    @property
    def stale(self) -> bool:
        return bool(self.inventory.stale) or any(probe.stale for probe in self.probes)

    def probe(self, hook: Hook, method: Method) -> Probe | None:
        wanted = (hook.name, hook.type, method)
        return next((p for p in self.probes if (p.webhook, p.webhook_type, p.method) == wanted), None)

    def awaits_logs(self, pod: Pod, status: ContainerStatus) -> bool:
        return self.logs_tried is not None and run_of(pod, status) not in self.logs_tried

    def log(self, pod: Pod, status: ContainerStatus, *, previous: bool) -> LogDigest | None:
        """A control-plane container's log, or its termination message where that is all there is."""
        if self.awaits_logs(pod, status):
            return None
        digest = self.logs.get(LogKey(pod.namespace, pod.name, status.name, previous))
        ended = (status.last_state if previous else status.state).terminated
        if digest is None and ended and ended.output:
            return digest_lines(ended.output.splitlines())
        return digest


def run_of(pod: Pod, status: ContainerStatus) -> ContainerRun:
    return (pod.metadata.uid, pod.name, status.name, status.restart_count)
