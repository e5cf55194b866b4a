"""Reduces a component's log to the few facts that diagnosis reads. The log itself is never kept."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from exporter.model.text import split_output

_LONGEST_LINE = 65536
# The kubelet's timestamp, then a supervisor's timestamp and service name.
_PREFIX = re.compile(r"(?:(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)) ){0,2}(?:\[([\w.-]{1,63})\] )?")
_FATAL_LEVELS = frozenset({"fatal", "panic", "emergency", "alert"})
_PLAIN_FATAL = re.compile(
    r"panic: |fatal error: |F\d{4} \d\d:|exec \S+: |(?:\d{4}/\d\d/\d\d [\d:]+ )?(?:Timed out attempting|Version check "
    r"failed|Error (?:reading|loading|building|parsing|initializing)|Failed to (?:start|create webhook|process env)"
    r"|failed to convert the environment|Please install cert-manager)"
)
_PLAIN_DATE = re.compile(r"^\d{4}/\d\d/\d\d [\d:]+ ")
# Written before the checks that a start can fail, so they do not show a good start.
_STARTING_UP = re.compile(
    r"vcs\.revision|commit ID|created the logger|[Ll]ogging (?:level|config)|Profiling|leader election|k8s version"
    r"|Starting (?:configuration manager|the knative)|Flushing|exporter|[Oo]bservability|Registering \d"
)
_COMPLAINT = re.compile(
    r"is forbidden: User|could not find the requested resource|no matches for kind|is not compatible, need at least"
    r"|Websocket connection could not be established|Failed connecting to ws:|Healthcheck failed: connection has not"
)
_LINK_DETAIL = "Websocket connection could not be established"
_GOOD_START = "Started workers"


class LogKey(NamedTuple):
    namespace: str
    pod: str
    container: str
    previous: bool


@dataclass(frozen=True)
class LogDigest:
    fatal: str = ""
    """The last line with which the process died."""
    fatal_at: datetime | None = None
    repeated: bool = False
    """It died more than once within this log."""
    died_after_start: bool = False
    """The run that died had got past its start-up checks, so a good start proves little."""
    started: bool = False
    """The latest run got past its start-up checks."""
    complaint: str = ""
    """The last error of the latest run that names a known cause."""
    supervisor_service: str = ""
    """Set when a supervisor prefixes the lines: the service that died, or else any."""


def digest_lines(lines: Iterable[str], digest: LogDigest = LogDigest()) -> LogDigest:
    """Continues a digest. Lines that overlap with those already digested do no harm."""
    for line in lines:
        prefix = _PREFIX.match(line)
        assert prefix is not None
        service, text = prefix[2] or "", line[prefix.end() : _LONGEST_LINE].strip()
        if service and not digest.supervisor_service:
            digest = replace(digest, supervisor_service=service)
        if service != "pebble" and text:
            digest = _digest_line(digest, service, prefix[1], text)
    return digest


def _digest_line(digest: LogDigest, service: str, stamp: str | None, text: str) -> LogDigest:
    level, written, text = _structured(text) or ("", None, text)
    if level in _FATAL_LEVELS or (not level and _PLAIN_FATAL.match(text)):
        if digest.fatal and not digest.started and text.startswith("panic: ") and text[7:40] in digest.fatal:
            return digest
        moment = _moment(written) or _moment(stamp)
        if moment and digest.fatal_at and moment <= digest.fatal_at:
            return replace(digest, started=False) if moment == digest.fatal_at else digest
        return replace(
            digest,
            fatal=_clean(text),
            fatal_at=moment,
            repeated=bool(digest.fatal),
            died_after_start=digest.started,
            started=False,
            supervisor_service=service,
        )
    if digest.fatal and service != digest.supervisor_service:
        return digest
    if level not in ("info", "debug") and _COMPLAINT.search(text):
        # The failed dial says why; the health checks that follow it do not.
        if (_LINK_DETAIL in digest.complaint and "ws:" in text) or ("Healthcheck" in text and digest.complaint):
            return digest
        return replace(digest, complaint=_clean(text))
    if level and not digest.started and not _STARTING_UP.search(text):
        return replace(digest, started=True)
    return digest


def _structured(text: str) -> tuple[str, object, str] | None:
    """Level, time and text of a line in either of Knative's two JSON styles."""
    if not text.startswith("{"):
        return None
    try:
        entry = json.loads(text)
    except (ValueError, RecursionError):
        return None
    level = str(entry.get("severity") or entry.get("level") or "").lower()
    parts = (entry.get("message") or entry.get("msg"), entry.get("error"))
    return level, entry.get("timestamp") or entry.get("ts"), ": ".join(str(part) for part in parts if part)


def _moment(value: object) -> datetime | None:
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and (moment := datetime.fromisoformat(value)).tzinfo:
            return moment
    return None


def _clean(text: str) -> str:
    return split_output("", _PLAIN_DATE.sub("", text))[0]


def as_lines(digest: LogDigest) -> Iterator[str]:
    """The shortest log that has this digest."""
    prefix = f"[{digest.supervisor_service}] " if digest.supervisor_service not in ("", "pebble") else ""

    def line(level: str, message: str, moment: datetime | None = None) -> str:
        stamp = {"timestamp": moment.isoformat()} if moment else {}
        return prefix + json.dumps({"severity": level, **stamp, "message": message})

    if digest.supervisor_service:
        yield f"[{digest.supervisor_service}] "
    if digest.repeated:
        yield line("EMERGENCY", "An earlier fatal line")
    if digest.died_after_start:
        yield line("INFO", _GOOD_START)
    if digest.fatal:
        yield line("EMERGENCY", digest.fatal, digest.fatal_at)
    if digest.started:
        yield line("INFO", _GOOD_START)
    if digest.complaint:
        yield line("ERROR", digest.complaint)
