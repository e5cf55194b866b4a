"""How a failure is defined, and what its detectors may say."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, TypeVar

from exporter.diagnosis.world import World
from exporter.model.findings import Scope, Severity
from exporter.model.keys import Key

VARIABLE = re.compile(r"\$([A-Z][A-Z_]+)")


class Target(Protocol):
    @property
    def key(self) -> Key: ...


T = TypeVar("T", bound=Target)
Population = Callable[[World], Iterable[T]]


@dataclass(frozen=True, kw_only=True, slots=True)
class Claim:
    """One detector's statement about one target."""

    evidence: str
    culprit: str = ""
    since: datetime | None = None
    """When the state began, if the cluster records it. Grace runs from here."""
    conclusive: bool = False
    """No healthy cluster passes through this state, so it gets no grace."""
    waiting: bool = False
    """Too early to tell. It is not reported, and neither are its symptoms."""
    faded: bool = False
    """It rests on traces or on elimination, so it must not replace a cause seen earlier."""
    only_as_cause: bool = False
    """Reported only if something else fails because of it."""
    still_serves: bool = False
    """The target still does its job, so it explains no failure of those that depend on it."""
    needs: tuple[Key, ...] = ()
    """If one of these is broken, this is a symptom of that."""
    via: tuple[Key, ...] = ()
    """The objects below the target that show the cause."""
    subject: Key | None = None
    """Fixed where one cause spans objects."""
    severity: Severity | None = None
    scope: Scope | None = None
    remedy: str = ""
    command: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    """For the command's variables."""
    application_output: str = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Failure:
    """Alerts, runbooks and dashboards are generated from this.

    In commands, `$NAMESPACE`, `$NAME` and `$RESOURCE` stand for the finding's subject. Any other variable
    is explained in `variables` and given by the claim.
    """

    id: str
    scope: Scope
    severity: Severity
    delay: str = "2m"
    summary: str
    meaning: str
    impact: str
    remedy: str
    command: str
    caution: str = ""
    """Required when the command destroys something."""
    diagnosis: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    aside: bool = False
    """It can stand beside any other finding on its subject without explaining it."""
    detectors: list[tuple[Population[Any], Callable[[Any, World], Claim | None]]] = field(default_factory=list)

    @property
    def alert(self) -> str:
        return "Knative" + self.id.title().replace("_", "")

    def detector(
        self, population: Population[T]
    ) -> Callable[[Callable[[T, World], Claim | None]], Callable[[T, World], Claim | None]]:
        def register(detect: Callable[[T, World], Claim | None]) -> Callable[[T, World], Claim | None]:
            self.detectors.append((population, detect))
            return detect

        return register


def fill(command: str, values: Mapping[str, str]) -> str:
    """Quotes each value, since it is cluster text that someone will paste into a shell."""
    return VARIABLE.sub(lambda match: shlex.quote(values[match[1]]) if match[1] in values else match[0], command)
