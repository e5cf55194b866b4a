"""What a detector may look at: the snapshot, indexes over it, and the time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from exporter.model import keys
from exporter.model.events import Event
from exporter.model.keys import Key
from exporter.model.meta import SERVICE_LABEL, Record
from exporter.model.releases import Releases, load_releases
from exporter.model.resources import Resource
from exporter.model.snapshot import Snapshot

T = TypeVar("T")


@dataclass(frozen=True)
class Policy:
    grace: timedelta = timedelta(minutes=2)
    releases: Releases = field(default_factory=load_releases)
    copy_labels: tuple[str, ...] = ()
    report_control_plane: bool = True


class World:
    def __init__(self, snapshot: Snapshot, policy: Policy, now: datetime) -> None:
        self.snapshot = snapshot
        self.inventory = snapshot.inventory
        self.topology = snapshot.topology
        self.policy = policy
        self.now = now
        self.next_deadline: datetime | None = None
        self._computed: dict[Callable[[World], Any], Any] = {}

    def elapsed(self, start: datetime, span: timedelta = timedelta()) -> bool:
        """Whether `span` has passed since `start`. If not, diagnosis is due again when it has."""
        try:
            moment = start + span
            if moment <= self.now:
                return True
        except OverflowError:
            return start.year < self.now.year
        self.next_deadline = min(moment, self.next_deadline or moment)
        return False

    def within(self, start: datetime | None, span: timedelta) -> bool:
        return start is not None and not self.elapsed(start, span)

    def once(self, compute: "Callable[[World], T]") -> T:
        """Shares one result between detectors."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        result: T = self._computed[compute]
        return result

    def close(self) -> None:
        """Shared results point back here. That cycle would keep an old snapshot until the next full collection."""
        self._computed.clear()

    def resource(self, key: Key | None) -> Resource | None:
        return self.inventory.get(key, Resource)

    @cached_property
    def unsettled(self) -> list[Resource]:
        """Every Knative object that is not plainly fine. Detectors need look at no others."""
        return [r for r in self.inventory.resources() if not r.settled or r.metadata.deletion_timestamp]

    @cached_property
    def _unsettled_children(self) -> dict[Key, list[Resource]]:
        children = defaultdict(list)
        for resource in self.unsettled:
            if owner := resource.knative_owner:
                children[owner].append(resource)
        return children

    def unsettled_children(self, key: Key) -> list[Resource]:
        return sorted(self._unsettled_children.get(key, ()), key=lambda child: child.key)

    @cached_property
    def events(self) -> dict[Key, list[Event]]:
        """By the object they are about, oldest first."""
        about = defaultdict(list)
        timed = [event for event in self.inventory.all(keys.EVENT, Event) if event.last_timestamp]
        for event in sorted(timed, key=lambda event: (event.last_timestamp, event.reason, event.message)):
            about[event.about].append(event)
        return dict(about)

    def events_of(self, record: Record, since: datetime | None = None) -> list[Event]:
        """Leaves out the Events of an earlier object of the same name."""
        since = since or record.created
        return [
            event
            for event in self.events.get(record.key, ())
            if not (since and event.last_timestamp and event.last_timestamp < since)
        ]

    def lineage(self, key: Key) -> list[Key]:
        """From the object that a person knows by name, through its Knative children, down to `key`."""
        path = [key]
        record = self.resource(key)
        while record and (owner := record.knative_owner) and owner.group != keys.OPERATOR_GROUP:
            if owner in path:
                # Each member of a cycle of owners stands for itself.
                return [key]
            parent = self.resource(owner)
            if parent is None:
                name = record.labels.get(SERVICE_LABEL, "")
                service = Key(*keys.SERVICE, key.namespace, name)
                if name and service not in path and not self.inventory.lacks(service):
                    path.append(service)
                break
            path.append(owner)
            record = parent
        return path[::-1]

    def unsettled_tree(self, root: Resource) -> Iterator[Resource]:
        """The resource and its unsettled descendants, level by level."""
        queue, seen = [root], {root.key}
        for resource in queue:
            yield resource
            fresh = [child for child in self.unsettled_children(resource.key) if child.key not in seen]
            seen.update(child.key for child in fresh)
            queue += fresh
