"""The body of /metrics, prepared by a run so that a scrape only copies bytes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

_GZIP = 31


@dataclass(frozen=True)
class Scrape:
    plain: Sequence[bytes]
    gzipped: Sequence[bytes]


class Bulk:
    """The large part, which changes only with a diagnosis and is compressed once."""

    def __init__(self, *parts: bytes) -> None:
        self._parts = parts
        self._compressor = zlib.compressobj(3, zlib.DEFLATED, _GZIP)
        self._compressed = b"".join([*map(self._compressor.compress, parts), self._compressor.flush(zlib.Z_SYNC_FLUSH)])

    def followed_by(self, tail: bytes) -> Scrape:
        """Continues a copy of the compressor, so the result is one gzip stream, which every client reads."""
        compressor = self._compressor.copy()
        return Scrape((*self._parts, tail), (self._compressed, compressor.compress(tail) + compressor.flush()))
