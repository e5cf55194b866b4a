"""What one diagnosis hands to the next. It lives in the process, so a restart forgets it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from exporter.diagnosis.definition import Claim, Failure
from exporter.model.findings import Finding
from exporter.model.keys import Key

Slot = tuple[str, Key]
"""The name of a contest between claims, and its target."""


@dataclass(eq=False, slots=True)
class Standing:
    """The winning claim about one target, placed in the cluster."""

    slot: Slot
    failure: Failure
    claim: Claim
    incarnation: tuple[str, int]
    lineage: list[Key]
    since: datetime
    ripe: bool
    """Past its grace."""
    folded: bool = False
    released: datetime | None = None
    """When it last stopped being a symptom of something else."""

    @property
    def target(self) -> Key:
        return self.slot[1]

    @property
    def owner(self) -> Key:
        return self.lineage[0]

    @property
    def subject(self) -> Key:
        return self.claim.subject or self.lineage[0]

    @property
    def identity(self) -> tuple[str, Key]:
        return (self.failure.id, self.subject)

    @property
    def rests_on(self) -> tuple[Key, ...]:
        return (self.target, *self.claim.via)


@dataclass(frozen=True)
class Memory:
    standings: Mapping[Slot, Standing] = field(default_factory=dict)
    findings: Mapping[tuple[str, Key], Finding] = field(default_factory=dict)
