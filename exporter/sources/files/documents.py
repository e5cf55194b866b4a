"""Reads JSON and YAML as people save them: any common encoding, pasted prompts, several outputs in one file."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

MIB = 1 << 20
LARGEST_FILE = 512 * MIB
DEEPEST_NESTING = 200
MOST_ALIASED_NODES = 1_000_000

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTAINER_LOG = re.compile(
    r"^==== START logs for container (\S+) of pod ([^/\s]+)/(\S+) ====\n(.*?)(?:^==== END logs[^\n]*|\Z)", re.M | re.S
)
# Only at the left margin, where kubectl's own output has nothing but top-level keys, list items and braces.
_TERMINAL_NOISE = re.compile(
    r"^(?:(?!- )(?:[^\s\"'{#][^\n]{0,200}?[$#%>\u276f\u279c] ?|[$%>\u276f\u279c] ?)"
    r"(?:[^\n]{0,80} )?(?:kubectl|oc|k|kn|cat) [^\n]*"
    r"|[$%>\u276f] [^\n]*|(?:kubectl|oc) [^\n]*|(?:PS [^\n]{0,200}|[A-Z]:\\[^\n]{0,200})> ?"
    r"|\S{1,64}@\S{1,200}?(?: [^\n:]{0,100})?[$#%] ?"
    r"|[$%>]|```\w*|Warning: [^\n]*|[IWE]\d{4} \d\d:[^\n]*|No resources found[^\n]*|Cluster info dumped[^\n]*)$",
    re.M,
)
_KUBECTL_ERROR = re.compile(
    r"^(?:Error from server|error: |Unable to connect to the server|The connection to).*$", re.M
)
_TOP_LEVEL = re.compile(r"^(?:(apiVersion|kind|items|metadata):|---)", re.M)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"it is nested deeper than the limit of {DEEPEST_NESTING} levels"
_BREAK = "\x1e"


class UnreadableError(Exception):
    pass


@dataclass
class Content:
    documents: list[Any] = field(default_factory=list)
    logs: list[tuple[str, str, str, str]] = field(default_factory=list)
    """Namespace, pod, container and text, from `kubectl cluster-info dump`."""
    problems: list[str] = field(default_factory=list)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves as text what Kubernetes means as text."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)
# No field that is read is a float, and as a float version 1.20 would become 1.2.
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_yaml_str)


def decode_text(data: bytes) -> str:
    if len(data) > LARGEST_FILE:
        raise UnreadableError(f"it is larger than the limit of {LARGEST_FILE // MIB} MiB")
    if data.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise UnreadableError("it is compressed; unpack it first")
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8-sig")
    head = data[:200]
    if encoding == "utf-8-sig" and head.count(0) > len(head) / 3:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8-sig" or 0 in head:
            raise UnreadableError("it is not text in UTF-8 or UTF-16") from error
        # Names and reasons are ASCII, so a legacy code page can garble only free text.
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse(text: str) -> Content:
    """Whatever can be read; the rest is named in `problems`."""
    content = Content()

    def take_log(match: re.Match[str]) -> str:
        content.logs.append((match[2], match[3], match[1], match[4]))
        return "\n" * match[0].count("\n")

    def take_error(match: re.Match[str]) -> str:
        content.problems.append(f"kubectl reported: {match[0]}")
        return _BREAK

    text = _CONTAINER_LOG.sub(take_log, _COLOUR.sub("", text).replace("\ufeff", "").rstrip("\x1a\x00"))
    text = _TERMINAL_NOISE.sub(_BREAK, _KUBECTL_ERROR.sub(take_error, text.replace(_BREAK, " ")))
    line = 0
    for part in text.split(_BREAK):
        for piece in [part] if _is_json(part) else _yaml_pieces(part):
            try:
                content.documents += _json_documents(piece, line) if _is_json(piece) else _yaml_documents(piece, line)
            except UnreadableError as error:
                content.problems.append(str(error))
            line += piece.count("\n")
    return content


def _is_json(text: str) -> bool:
    return re.match(r'\s*(?:\[\s*)?(?:\{\s*["}]|\[|\])', text) is not None


def _json_documents(text: str, line: int) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(strict=False), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, space.end())
        except RecursionError as error:
            raise UnreadableError(_TOO_DEEP) from error
        except json.JSONDecodeError as error:
            cut_off = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            why = "it ends in the middle of a value" if cut_off else error.msg
            raise UnreadableError(f"it is not valid JSON at line {line + error.lineno}: {why}") from error
        except ValueError as error:
            raise UnreadableError("it holds a number too long to read") from error
        yield document


def _yaml_pieces(text: str) -> Iterator[str]:
    """Splits at separators, and where `>>` appended an output without one, which YAML would read as an overwrite."""
    start = 0
    seen: set[str | None] = set()
    for match in _TOP_LEVEL.finditer(text):
        if match[1] is None or match[1] in seen:
            yield text[start : match.start()]
            start = match.start()
            seen.clear()
        seen.add(match[1])
    yield text[start:]


def _yaml_documents(text: str, line: int) -> list[Any]:
    try:
        _check_yaml_limits(text)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise UnreadableError(_TOO_DEEP) from error
        where = f" at line {line + error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UnreadableError(f"it is not valid YAML{where}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, KeyError, AttributeError, RecursionError) as error:
        raise UnreadableError(f"it is not valid YAML: {getattr(error, 'reason', 'a value is malformed')}") from error


def _check_yaml_limits(text: str) -> None:
    """A pass over events, which builds nothing: the C loader would overflow its stack on deep nesting."""
    sizes: dict[str, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    nodes = aliased = 0
    for event in yaml.parse(text, _Loader):
        nodes += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
            if len(open_nodes) > DEEPEST_NESTING:
                raise UnreadableError(_TOO_DEEP)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first = open_nodes.pop()
            if anchor:
                sizes[anchor] = nodes - first
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_nodes):
                raise UnreadableError("it has a YAML alias that contains itself")
            size = sizes.get(event.anchor or "", 1)
            nodes, aliased = nodes + size, aliased + size
            if aliased > MOST_ALIASED_NODES:
                raise UnreadableError(f"its YAML aliases expand past the limit of {MOST_ALIASED_NODES:,} nodes")
