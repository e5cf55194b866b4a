"""Every metric's name, type, labels and help, declared once. The reference page is generated from this."""

from dataclasses import dataclass

METRICS: list["Metric"] = []


@dataclass(frozen=True)
class Metric:
    name: str
    labels: tuple[str, ...]
    help: str

    def __post_init__(self) -> None:
        METRICS.append(self)

    @property
    def type(self) -> str:
        return "counter" if self.name.endswith("_total") else "gauge"


_OBJECT = ("group", "kind", "namespace", "name")
_FINDING = ("failure", "scope", "severity", *_OBJECT)
_COMPONENT = ("namespace", "component")
_CONTAINER = (*_COMPONENT, "component_pod", "component_container")
_WEBHOOK = ("webhook", "webhook_type")
_PROBE = (*_WEBHOOK, "probe")
_INSTALL = ("namespace", "product")

FAILURE = Metric("knative_failure", _FINDING, "1 for each finding. Gone when the finding ends.")
FAILURE_INFO = Metric("knative_failure_info", (*_FINDING, "culprit"), "The name, path, image or versions at fault.")
FAILURE_AFFECTED = Metric("knative_failure_affected", _FINDING, "How many other objects fail because of it.")
FAILURE_START = Metric("knative_failure_start_timestamp_seconds", _FINDING, "When it began.")

CONDITION = Metric(
    "knative_resource_condition", (*_OBJECT, "condition", "status", "reason"), "1 for each condition's present state."
)
CONDITION_TRANSITION = Metric(
    "knative_resource_condition_last_transition_timestamp_seconds",
    (*_OBJECT, "condition"),
    "When the condition's status, reason or message last changed.",
)
GENERATION_OBSERVED = Metric(
    "knative_resource_generation_observed", _OBJECT, "1 if the status describes the current spec, else 0."
)

RESTARTS = Metric("knative_component_restarts_total", _CONTAINER, "Restarts of a control-plane container.")
LAST_EXIT = Metric("knative_component_last_exit_timestamp_seconds", _CONTAINER, "When the container last ended.")
CONTAINER_READY = Metric("knative_component_container_ready", _CONTAINER, "1 if the container is ready, else 0.")
FATAL_LOGGED = Metric(
    "knative_component_fatal_logged",
    _CONTAINER,
    "1 if its current or previous log has a fatal line, else 0. Absent if the log was not read.",
)
REPLICAS_DESIRED = Metric("knative_component_replicas_desired", _COMPONENT, "Replicas that the workload asks for.")
REPLICAS_READY = Metric("knative_component_replicas_ready", _COMPONENT, "Replicas that are ready.")

WEBHOOK_ENDPOINTS = Metric(
    "knative_webhook_ready_endpoints", (*_WEBHOOK, "namespace", "backend"), "Ready endpoints of the webhook's Service."
)
PROBE_CHECKED = Metric(
    "knative_webhook_probe_checked", _PROBE, "1 if the probe (tls or dry_run) could be made, else 0."
)
PROBE_SUCCESS = Metric("knative_webhook_probe_success", _PROBE, "1 if it passed, else 0. Absent if it was not made.")
PROBE_DURATION = Metric("knative_webhook_probe_duration_seconds", _PROBE, "How long the latest probe took.")
CERTIFICATE_EXPIRY = Metric(
    "knative_webhook_certificate_expiry_timestamp_seconds",
    _WEBHOOK,
    "When the certificate expires: from the handshake, or else from the caBundle.",
)

KUBERNETES_VERSION = Metric("knative_version_kubernetes_info", ("version",), "The API server's version.")
COMPONENT_VERSION = Metric(
    "knative_version_component_info", (*_COMPONENT, "product", "version"), "A component's version."
)
KUBERNETES_MINIMUM = Metric(
    "knative_version_kubernetes_minimum_info",
    (*_COMPONENT, "minimum", "enforced"),
    "The Kubernetes that its release needs, and the one it checks for after KUBERNETES_MIN_VERSION.",
)
COMPATIBLE = Metric("knative_version_compatible", _COMPONENT, "1 if its release supports this Kubernetes, else 0.")
WILL_START = Metric("knative_version_will_start", _COMPONENT, "1 if it would pass its version check now, else 0.")
INSTALL_VERSION = Metric(
    "knative_version_install_info",
    (*_INSTALL, "version", "wanted"),
    "The running version of Serving, Eventing or the operator, and spec.version where one is set.",
)
OPERATOR_COMPATIBLE = Metric(
    "knative_version_operator_compatible",
    (*_INSTALL, "against"),
    "1 if the operator bundles the installed or the wanted minor, else 0.",
)
END_OF_LIFE = Metric("knative_version_end_of_life_timestamp_seconds", _INSTALL, "When community support ends.")

BUILD = Metric("knative_exporter_build_info", ("version",), "The exporter's version.")
FINDINGS = Metric("knative_exporter_findings", ("severity",), "Findings, before any cap. Absent until the first run.")
STALE = Metric("knative_exporter_stale", (), "1 if some of the data is out of date, else 0.")
LAST_SUCCESS = Metric(
    "knative_exporter_last_success_timestamp_seconds", (), "When a run last had an API server that answers. 0 if never."
)
LAST_RUN = Metric("knative_exporter_last_run_timestamp_seconds", (), "When the latest run finished.")
RUN_DURATION = Metric("knative_exporter_run_duration_seconds", (), "How long the latest run took.")
RUNS = Metric("knative_exporter_runs_total", ("result",), "Runs: diagnosed, skipped as nothing changed, or failed.")
SOURCE_UP = Metric("knative_exporter_source_up", ("source",), "1 if the kind, the logs or the API server can be read.")
SOURCE_SUCCESS = Metric(
    "knative_exporter_source_last_success_timestamp_seconds", ("source",), "When the source was last known current."
)
SOURCE_DURATION = Metric("knative_exporter_source_duration_seconds", ("source",), "How long its latest full read took.")
SOURCE_ERRORS = Metric("knative_exporter_source_errors_total", ("source",), "Failed reads of the source.")
SOURCE_OBJECTS = Metric("knative_exporter_source_objects", ("source",), "Objects held from the source.")
LISTS = Metric("knative_exporter_lists_total", (), "Full listings of a kind. Flat while the watches hold.")
DETECTORS_FAILING = Metric("knative_exporter_detectors_failing", (), "Detectors that raised in the latest diagnosis.")
DETECTOR_ERRORS = Metric("knative_exporter_detector_errors_total", ("failure",), "Times that a detector raised.")
SERIES_DROPPED = Metric(
    "knative_exporter_series_dropped", ("family",), "Series left out by the findings or resources cap."
)
