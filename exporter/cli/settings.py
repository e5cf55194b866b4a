"""Every setting, declared once. Flags, environment variables and the reference page all come from here."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from exporter.model.versions import Version
from exporter.outputs.exposition import copied_label_name
from exporter.sources.cluster.credentials import SERVICE_ACCOUNT_DIRECTORY

ENV_PREFIX = "KNATIVE_EXPORTER_"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)"
_NAMESPACE = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip()
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("expected a duration such as 30s, 2m or 1h30m")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if seconds > 365 * 86400:
        raise ValueError("it must be at most a year")
    return timedelta(seconds=seconds)


def _positive(value: timedelta) -> timedelta:
    if value < timedelta(milliseconds=100):
        raise ValueError("it must be at least 100ms")
    return value


def _split(value: str | list[str]) -> list[str]:
    parts = [value] if isinstance(value, str) else value
    return [word.strip() for part in parts for word in part.split(",") if word.strip()]


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(value: str | list[str]) -> str | list[str]:
        if not all(re.fullmatch(pattern, word) for word in ([value] if isinstance(value, str) else value) if word):
            raise ValueError(f"expected {expected}")
        return value

    return AfterValidator(check)


def _distinct_labels(names: list[str]) -> list[str]:
    names = list(dict.fromkeys(names))
    if len({copied_label_name(name) for name in names}) < len(names):
        raise ValueError("two of them would become the same Prometheus label")
    return names


def _version(text: str) -> str:
    if text and Version.parse(text) is None:
        raise ValueError("expected a version such as 1.23")
    return text


def _address(text: str) -> str:
    port = text.rpartition(":")[2]
    if ":" not in text or not port.isdecimal() or int(port) > 65535:
        raise ValueError("expected HOST:PORT or :PORT")
    return text


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Period = Annotated[Duration, AfterValidator(_positive)]
Words = Annotated[list[str], NoDecode, BeforeValidator(_split)]
Patterns = Annotated[Words, _matching(r"[a-z0-9*?\[\]!-]+", "namespace names, or patterns such as team-*")]


class SourceSettings(BaseSettings):
    """What to read."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, validate_default=True)

    source: str = Field(
        "", alias="KNATIVE_EXPORTER_FROM", description="Read a file, a folder or - instead of a cluster."
    )
    demo: bool = Field(False, description="Read the built-in snapshot of a broken cluster.")
    kubeconfig: str = Field("", description="Otherwise KUBECONFIG, then the pod's account, then ~/.kube/config.")
    context: str = Field("", description="The kubeconfig's context.")
    service_account_dir: Path = Field(SERVICE_ACCOUNT_DIRECTORY, description="Where a pod's token and CA are mounted.")
    namespace: Patterns = Field(
        [], description="Diagnose workloads only in these namespaces. Patterns such as team-* work."
    )
    exclude_namespace: Patterns = Field([], description="Leave out the workloads of these namespaces.")
    control_plane_namespace: Annotated[Words, _matching(_NAMESPACE, "namespace names")] = Field(
        [], description="Namespaces that hold Knative's components, where they are not found by themselves."
    )
    control_plane: bool = Field(
        True, description="Probe and report the control plane. Off, it is only watched, so that symptoms still fold."
    )
    logs: bool = Field(True, description="Read the logs of Knative's components.")
    canary_namespace: Annotated[str, _matching(_NAMESPACE, "a namespace name")] = Field(
        "", description="Turns on the dry-run probe of the admission webhooks, in this namespace."
    )
    direct_probes: Literal["auto", "on", "off"] = Field(
        "auto", description="TLS probes of the webhooks' cluster IPs. With auto, only from inside the cluster."
    )
    request_timeout: Period = Field(timedelta(seconds=30), description="The deadline of one request to the API server.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.demo and self.source:
            raise ValueError("give either --from or --demo, not both")
        return self


class DiagnosisSettings(SourceSettings):
    """How to judge it."""

    grace: Duration = Field(
        timedelta(minutes=2), description="How long a state that healthy clusters pass through may last."
    )
    copy_label: Annotated[Words, _matching(r"[\w./-]+", "label keys"), AfterValidator(_distinct_labels)] = Field(
        [], description="Labels to copy from a resource or its Namespace onto its findings, as label_<key>."
    )
    releases_file: Path | None = Field(None, description="A TOML file that adds to the table of Knative releases.")
    runbook_base_url: Annotated[str, _matching(r"https?://\S+", "an http or https URL")] = Field(
        "", description="Where docs/runbooks is published. Otherwise the status page serves the runbooks itself."
    )


class CheckSettings(DiagnosisSettings):
    output: Literal["table", "json"] = Field("table", description="The format of the report.")
    target_version: Annotated[str, AfterValidator(_version)] = Field(
        "", description="Also check an upgrade to this Knative version, and list its steps."
    )


class ServeSettings(DiagnosisSettings):
    web_listen_address: Annotated[str, AfterValidator(_address)] = Field(
        "127.0.0.1:10617", description="Where to listen. :10617 means every interface."
    )
    web_findings: bool = Field(
        True, description="Serve the status page and the findings API, which show every team's evidence."
    )
    interval: Period = Field(timedelta(seconds=15), description="Time between runs.")
    probe_interval: Period | None = Field(
        None, description="Time between webhook probes and log re-reads. Two intervals by default."
    )
    watch_timeout: Period = Field(
        timedelta(minutes=2), description="How often each watch is renewed, and so how soon a silent one is noticed."
    )
    owned_resources: bool = Field(
        False, description="Also export conditions of Revisions, Routes and other owned objects."
    )
    max_findings: int = Field(2000, ge=1, description="The cap on findings in /metrics. The worst are kept.")
    max_resource_series: int = Field(
        150_000, ge=0, description="The cap on knative_resource_* series. Unready resources are kept first."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least severe log line to write."
    )


def default_of(field: FieldInfo) -> str:
    """As a user would type it."""
    value = field.default
    if isinstance(value, timedelta):
        return f"{value.seconds // 60}m" if value.seconds % 60 == 0 else f"{value.seconds}s"
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value or "")


def flag_of(field: str) -> str:
    return "--from" if field == "source" else "--" + field.replace("web_", "web.").replace("_", "-")


def variable_of(field: str) -> str:
    return ENV_PREFIX + ("FROM" if field == "source" else field.upper())
