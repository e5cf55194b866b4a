"""Runs probes so that one which hangs delays no other."""

import threading
from collections.abc import Callable, Hashable

import structlog

log = structlog.get_logger()
_MOST_AT_ONCE = 32


class Tasks:
    """One daemon thread per key. A thread pool would hold up the exit for as long as a probe hangs."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._running: set[Hashable] = set()

    @property
    def idle(self) -> bool:
        return not self._running

    def start(self, key: Hashable, work: Callable[..., None], *arguments: object) -> None:
        """Does nothing if this key is still running or too many are; the next round will try again."""
        with self._lock:
            if key in self._running or len(self._running) >= _MOST_AT_ONCE:
                return
            self._running.add(key)

        def run() -> None:
            try:
                work(*arguments)
            except Exception:
                log.exception("probe_crashed", probe=self._name)
            finally:
                with self._lock:
                    self._running.discard(key)

        threading.Thread(target=run, name=self._name, daemon=True).start()
