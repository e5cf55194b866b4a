"""Requests to the API server, each with a wall-clock deadline and a size cap."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

import msgspec
import urllib3
from kubernetes.client import ApiClient
from kubernetes.client.exceptions import ApiException
from kubernetes.config import ConfigException

from exporter import __version__
from exporter.model.errors import InputError
from exporter.model.text import tidy
from exporter.sources.cluster.credentials import Credentials

MIB = 1 << 20
_CONNECT_TIMEOUT = 5.0
_LONGEST_RETRY_AFTER = 300
_CHUNK = 1 << 16
_TRANSPORT_ERRORS = (urllib3.exceptions.HTTPError, HTTPException, OSError, ApiException, ConfigException, ValueError)


class ApiError(Exception):
    """`status` is 0 when no answer came."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        self.status, self.message, self.retry_after = status, tidy(message), retry_after
        super().__init__(f"{status}: {self.message}" if status else self.message)


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


@dataclass(frozen=True)
class Reply:
    response: Any
    deadline: float

    def chunks(self) -> Iterator[bytes]:
        """Returns data as it arrives, so that a drip cannot outlast the deadline."""
        try:
            while chunk := self.response.read1(_CHUNK):
                yield chunk
                if time.monotonic() > self.deadline:
                    raise ApiError(0, "the reply took too long")
        except (*_TRANSPORT_ERRORS, AttributeError) as error:
            raise ApiError(0, _describe(error)) from error

    def lines(self, longest: int) -> Iterator[bytes]:
        pending = bytearray()
        for chunk in self.chunks():
            pending += chunk
            if b"\n" in chunk:
                *complete, pending = pending.split(b"\n")
                yield from map(bytes, complete)
            if len(pending) > longest:
                raise ApiError(0, f"the reply has a line of over {longest // MIB} MiB")
        if pending:
            yield bytes(pending)

    def read(self, limit: int) -> bytearray:
        body = bytearray()
        for chunk in self.chunks():
            body += chunk
            if len(body) > limit:
                raise ApiError(0, f"the reply is larger than {limit // MIB} MiB")
        return body

    def interrupt(self) -> None:
        """Wakes a reader in another thread."""
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            self.response.shutdown()


class Client:
    """Uses `ApiClient` alone: the typed API classes would load every model, at 90 MiB."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._lock = threading.Lock()
        self._api = self._connect()
        self._loaded_at = time.monotonic()

    @property
    def host(self) -> str:
        return tidy(str(self._api.configuration.host))

    def _connect(self) -> Any:
        api = ApiClient(self.credentials.load())
        api.user_agent = f"knative-exporter/{__version__}"
        return api

    def _reload(self, refused: Any) -> None:
        """A token file is not read again, nor a plugin run again, until something asks for it."""
        with self._lock:
            if self._api is refused and time.monotonic() - self._loaded_at > 1:
                self._loaded_at = time.monotonic()
                with contextlib.suppress(InputError):
                    self._api = self._connect()

    def _send(self, api: Any, method: str, path: str, query: Mapping[str, object], body: object, silence: float) -> Any:
        headers = {"Accept": "application/json, */*"} | ({"Content-Type": "application/json"} if body else {})
        try:
            # The lock keeps every watcher from running an expired credential plugin at once.
            with self._lock:
                request = api.param_serialize(
                    method, path, None, list(query.items()), headers, body, auth_settings=["BearerToken"]
                )
            return api.call_api(*request, _request_timeout=(min(_CONNECT_TIMEOUT, silence), silence)).response
        except _TRANSPORT_ERRORS as error:
            raise ApiError(0, _describe(error)) from error

    @contextmanager
    def open(self, path: str, query: Mapping[str, object], *, timeout: float, body: object = None) -> Iterator[Reply]:
        """A GET, or with a body a POST. Ends within twice the timeout, however the server behaves."""
        deadline, api, method = time.monotonic() + timeout, self._api, "POST" if body else "GET"
        response = self._send(api, method, path, query, body, timeout)
        if response.status == 401:
            self._reload(api)
            if self._api is not api:
                response.close()
                response = self._send(self._api, method, path, query, body, timeout)
        try:
            reply = Reply(response, deadline)
            if response.status >= 300:
                raise _refusal(reply)
            yield reply
        finally:
            # A reply that was read to its end has already returned its connection to the pool.
            response.close()
            response.release_conn()

    def get(self, path: str, query: Mapping[str, object] | None = None, *, timeout: float) -> bytearray:
        with self.open(path, query or {}, timeout=timeout) as reply:
            return reply.read(256 * MIB)


def _refusal(reply: Reply) -> ApiError:
    body = reply.read(MIB)
    try:
        message = msgspec.json.decode(body, type=Status).message
    except (msgspec.DecodeError, UnicodeError):
        message = ""
    wait = reply.response.headers.get("Retry-After", "")
    retry_after = min(int(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0
    return ApiError(reply.response.status, message or str(reply.response.reason), retry_after)


def _describe(error: BaseException) -> str:
    if isinstance(error, urllib3.exceptions.NewConnectionError):
        return f"cannot connect: {str(error).rpartition('] ')[2].rstrip(')')}"
    if isinstance(error, urllib3.exceptions.TimeoutError):
        return "no answer in time"
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the connection broke"
    return str(error.reason if isinstance(error, ApiException) else error) or type(error).__name__
