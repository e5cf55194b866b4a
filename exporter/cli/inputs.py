"""Opens what the settings point at."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import as_file, files

from rich.console import Console
from rich.text import Text

from exporter.cli.settings import DiagnosisSettings, ServeSettings, SourceSettings
from exporter.diagnosis.world import Policy
from exporter.model.errors import InputError
from exporter.model.inventory import NamespaceFilter
from exporter.model.releases import load_releases
from exporter.model.snapshot import Snapshot
from exporter.model.text import printable
from exporter.probes.live import LiveCluster, ProbeOptions
from exporter.sources.cluster.cache import Cache
from exporter.sources.cluster.client import Client
from exporter.sources.cluster.credentials import Credentials
from exporter.sources.cluster.feed import Timeouts
from exporter.sources.files.reader import read_snapshot

Progress = Callable[[str], None]
_PROBE_PATIENCE = 60.0
_SECONDS_BETWEEN_LINES = 2.0


def policy_of(settings: DiagnosisSettings) -> Policy:
    releases = load_releases(settings.releases_file)
    return Policy(settings.grace, releases, tuple(settings.copy_label), settings.control_plane)


def _namespaces(settings: SourceSettings) -> NamespaceFilter:
    return NamespaceFilter(tuple(settings.namespace), tuple(settings.exclude_namespace))


def read_files(settings: SourceSettings, progress: Progress = lambda _: None) -> Snapshot | None:
    """None if the settings point at a live cluster."""
    given = frozenset(settings.control_plane_namespace)
    if settings.demo:
        with as_file(files("exporter")) as package:
            return read_snapshot(str(package / "data" / "demo"), _namespaces(settings), given)
    return read_snapshot(settings.source, _namespaces(settings), given, progress) if settings.source else None


def probe_period(settings: ServeSettings) -> float:
    return (settings.probe_interval or 2 * settings.interval).total_seconds()


def connect(settings: SourceSettings) -> LiveCluster:
    credentials = Credentials(settings.kubeconfig, settings.context, settings.service_account_dir)
    client = Client(credentials)
    timeouts, period = Timeouts(settings.request_timeout.total_seconds()), float("inf")
    if isinstance(settings, ServeSettings):
        timeouts, period = replace(timeouts, watch=settings.watch_timeout.total_seconds()), probe_period(settings)
    given = frozenset(settings.control_plane_namespace)
    cache = Cache(client, _namespaces(settings), given, timeouts, watch=isinstance(settings, ServeSettings))
    options = ProbeOptions(
        period=period,
        request_timeout=timeouts.request,
        webhooks=settings.control_plane,
        logs=settings.control_plane and settings.logs,
        direct=settings.direct_probes == "on" or (settings.direct_probes == "auto" and credentials.in_cluster),
        canary_namespace=settings.canary_namespace,
    )
    return LiveCluster(client, cache, options)


def take_snapshot(settings: SourceSettings) -> Snapshot:
    """One look at files or at a cluster."""
    with _progress() as progress:
        if snapshot := read_files(settings, progress):
            return snapshot
        cluster = connect(settings)
        progress("Connecting")
        cluster.cache.heartbeat()
        if cluster.cache.server.error:
            gap = cluster.cache.unreachable
            raise InputError(f"cannot use {gap.what}: {gap.why}")
        while not cluster.cache.fill():
            progress("Listing: {} of {} sources, {:,} objects".format(*cluster.cache.progress))
            time.sleep(0.05)
        progress("Reading logs and probing webhooks")
        cluster.probe_once(_PROBE_PATIENCE)
        return replace(cluster.snapshot(), captured_at=datetime.now(UTC))


@contextmanager
def _progress() -> Iterator[Progress]:
    """On standard error: a spinner on a terminal, and elsewhere a line now and then once it takes a while."""
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("Reading") as status:
            yield lambda message: status.update(Text(printable(message)))
        return
    last = time.monotonic()

    def report(message: str) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            console.print(Text(printable(message)), soft_wrap=True)

    yield report
