"""Finds the cluster and the credentials for it, in the order that kubectl users expect."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kubernetes.client import Configuration
from kubernetes.config import load_kube_config
from kubernetes.config.incluster_config import InClusterConfigLoader

from exporter.model.errors import InputError
from exporter.model.text import shorten

SERVICE_ACCOUNT_DIRECTORY = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    kubeconfig: str = ""
    context: str = ""
    service_account_directory: Path = SERVICE_ACCOUNT_DIRECTORY

    @property
    def in_cluster(self) -> bool:
        chosen = self.kubeconfig or self.context or os.environ.get("KUBECONFIG")
        return not chosen and "KUBERNETES_SERVICE_HOST" in os.environ

    def load(self) -> Configuration:
        configuration = Configuration()
        if self.in_cluster:
            self._load_service_account(configuration)
        else:
            self._load_kubeconfig(configuration)
        # The library's own retries know no deadline.
        configuration.retries = False
        configuration.connection_pool_maxsize = 8
        return configuration

    def _load_service_account(self, configuration: Configuration) -> None:
        directory = self.service_account_directory
        try:
            InClusterConfigLoader(str(directory / "token"), str(directory / "ca.crt")).load_and_set(configuration)
        except Exception as error:
            raise InputError(f"cannot use the service account in {directory}: {error}") from error

    def _load_kubeconfig(self, configuration: Configuration) -> None:
        paths = self.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        if not any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path):
            raise InputError(f"there is no kubeconfig at {paths}; give --kubeconfig, --from or --demo")
        try:
            with _logged_errors() as errors:
                load_kube_config(paths, self.context or None, configuration, persist_config=False)
        except Exception as error:
            raise InputError(f"cannot use the kubeconfig {paths}: {_describe(error)}") from error
        if errors:
            raise InputError(f"the credential plugin of the kubeconfig {paths} failed: {shorten(errors[0])}")


def _describe(error: Exception) -> str:
    # A YAML error quotes the line, which may hold a token.
    if mark := getattr(error, "problem_mark", None):
        return f"it is not valid YAML at line {mark.line + 1}"
    if isinstance(error, TypeError | AttributeError | KeyError):
        return "it does not have the shape of a kubeconfig"
    return shorten(str(error))


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """The library only logs a credential plugin's failure, and goes on without credentials."""
    errors: list[str] = []

    def capture(record: logging.LogRecord) -> bool:
        errors.append(record.getMessage())
        return False

    root = logging.getLogger()
    level = root.level
    root.setLevel(min(level, logging.ERROR))
    root.addFilter(capture)
    try:
        yield errors
    finally:
        root.removeFilter(capture)
        root.setLevel(level)
