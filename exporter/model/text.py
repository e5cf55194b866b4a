"""Makes cluster text safe to keep and to show."""

import re
from functools import lru_cache

MESSAGE_LIMIT = 900
WITHHELD = "(application output)"

# Knative and Kubernetes paste an application's output, or a diff of its spec, after these words.
_OUTPUT_FOLLOWS = re.compile(r"Container failed with: ?|\(-old \+new\):? ?|(?:PostStart|PreStop) ?hook\w*:? ?", re.I)
_OUTPUT_REASONS = frozenset({"PostStartHookError", "FailedPostStartHook", "FailedPreStopHook", "ProbeWarning"})
# A refused object is echoed whole, environment included.
_ECHOED_OBJECT = re.compile(r"Invalid value: (?:\[\]|[&\w.]*\{|\[).*?(?=: field is immutable|: may not change|$)", re.S)
_URL_PASSWORD = re.compile(r"://[^/\s\"@]{1,200}@")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_NOT_IDENTIFIER = re.compile(r"[^A-Za-z0-9 ._/:@<>=,+-]")


@lru_cache(maxsize=8192)
def shared(text: str) -> str:
    """One copy of a string that many objects repeat. Unlike `sys.intern`, it never grows without bound."""
    return text


def printable(text: str) -> str:
    """One line with no control or direction characters, so that it cannot drive a terminal."""
    return _UNPRINTABLE.sub(" ", text)


def shorten(text: str, limit: int = 300) -> str:
    """Keeps both ends: Go wraps errors from the left, so the cause comes last."""
    if len(text) <= limit:
        return text
    half = (limit - 3) // 2
    return f"{text[:half]} … {text[-half:]}"


def tidy(text: str) -> str:
    text = _ECHOED_OBJECT.sub("Invalid value: …", text)
    return shorten(printable(_URL_PASSWORD.sub("://", text)).strip(), MESSAGE_LIMIT)


@lru_cache(maxsize=256)
def split_output(reason: str, message: str) -> tuple[str, str]:
    """Separates a message from the application output inside it, which may hold secrets."""
    if reason in _OUTPUT_REASONS:
        safe, output = "", message
    elif marker := _OUTPUT_FOLLOWS.search(message):
        safe, output = tidy(message[: marker.end()]) + " ", message[marker.end() :]
    else:
        return tidy(message), ""
    return safe + WITHHELD, "" if output.strip() == WITHHELD else output[-MESSAGE_LIMIT:]


def identifier(text: str, limit: int = 160) -> str:
    """Text that is fit for a label value."""
    return _NOT_IDENTIFIER.sub("_", text[:limit])


def sentence(text: str) -> str:
    return text.rstrip(". ") + "."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listing(names: list[str], most: int = 4) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")
