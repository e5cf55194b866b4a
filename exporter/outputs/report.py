"""A diagnosis as the JSON that `check -o json` and /api/v1/findings give."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from exporter.diagnosis.catalogue import FAILURES
from exporter.model.findings import Finding, timestamp
from exporter.model.keys import Key
from exporter.model.snapshot import Gap


@dataclass(frozen=True)
class Report:
    """Everything but `application_output` of a finding is safe to publish."""

    now: datetime
    stale: bool
    findings: tuple[Finding, ...]
    pending: tuple[Finding, ...]
    gaps: tuple[Gap, ...]
    runbook_base_url: str = ""

    @property
    def serious(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity != "info"]

    @property
    def incomplete(self) -> bool:
        return self.stale or any(gap.unreadable for gap in self.gaps)

    def runbook(self, finding: Finding) -> str:
        return f"{self.runbook_base_url.rstrip('/') or 'docs/runbooks'}/{FAILURES[finding.failure].alert}.md"

    def as_json(self) -> dict[str, Any]:
        return {
            "time": timestamp(self.now),
            "stale": self.stale,
            "unchecked": [{"what": gap.what, "why": gap.why} for gap in self.gaps],
            "findings": [self._finding(finding) for finding in self.findings],
            "pending": [self._finding(finding) for finding in self.pending],
        }

    def _finding(self, finding: Finding) -> dict[str, Any]:
        return {
            "failure": finding.failure,
            "scope": finding.scope.value,
            "severity": finding.severity.value,
            **_object(finding.subject),
            "since": timestamp(finding.since),
            "culprit": finding.culprit,
            "evidence": finding.evidence,
            "remedy": finding.remedy,
            "command": finding.command,
            "runbook": self.runbook(finding),
            "affected": [_object(key) for key in finding.affected],
            "chain": [_object(key) for key in finding.chain],
            "labels": dict(finding.labels),
            "managed_by": _object(finding.managed_by) if finding.managed_by else None,
            "stale": finding.stale,
        }


def _object(key: Key) -> dict[str, str]:
    return {"group": key.group, "kind": key.kind, "namespace": key.namespace, "name": key.name}


def age(since: datetime, now: datetime) -> str:
    seconds = max(0, int((now - since).total_seconds()))
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
