"""Decodes list pages and watch events straight from bytes into records."""

from typing import Any, Generic, TypeVar

import msgspec

from exporter.model.decode import UndecodableError, decode_object
from exporter.model.meta import Record
from exporter.sources.cluster.client import ApiError, Status

T = TypeVar("T")


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct, Generic[T]):
    metadata: ListMeta
    items: list[T] | None = None


class WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Versioned(msgspec.Struct):
    metadata: ListMeta


_EVENTS = msgspec.json.Decoder(WatchEvent)
_VERSIONS = msgspec.json.Decoder(_Versioned)


class Wire:
    def __init__(self, into: type[Record]) -> None:
        self._into = into
        page_type: Any = Page
        self._pages: msgspec.json.Decoder[Page[Record]] = msgspec.json.Decoder(page_type[into])
        self._records = msgspec.json.Decoder(into)

    def page(self, body: bytearray) -> tuple[ListMeta, list[Record]]:
        try:
            try:
                page = self._pages.decode(body)
            except msgspec.ValidationError:
                raw = msgspec.json.decode(body, type=Page[msgspec.Raw])
                return raw.metadata, [record for item in raw.items or () if (record := self.record(item))]
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ApiError(0, "the reply is not a Kubernetes list") from error
        return page.metadata, page.items or []

    def record(self, raw: msgspec.Raw) -> Record | None:
        try:
            return self._records.decode(raw)
        except msgspec.ValidationError:
            try:
                return decode_object(msgspec.json.decode(raw), self._into)
            except UndecodableError:
                return None


def watch_event(line: bytes) -> tuple[WatchEvent, str]:
    """The event, and the resource version to resume from. An ERROR event is raised."""
    try:
        event = _EVENTS.decode(line)
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=Status)
            raise WatchRefusedError(status.code, status.message)
        return event, _VERSIONS.decode(event.object).metadata.resource_version
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ApiError(0, "the watch was cut off in the middle of an event") from error


class WatchRefusedError(ApiError):
    """The server ended a watch with an error, so it cannot be resumed."""
