"""For each failure id: a cluster that has it, and a look-alike that does not."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from tests.builder import GOOD_START, Cluster, fatal, reference

TOO_OLD = fatal(
    "Version check failed", 'kubernetes version "1.33.5-gke.1200" is not compatible, need at least "1.34.0-0"'
)
PANIC = GOOD_START + "panic: open /var/run/ko/knative-serving: permission denied\n\ngoroutine 174 [running]:\n"
LINK_DOWN = '{"severity":"ERROR","message":"Websocket connection could not be established","error":"dial tcp 192.0.2.9:8080: i/o timeout"}\n'
IMMUTABLE = (
    'Job.batch "migrate-1.23.0" is invalid: spec.template: Invalid value: core.PodTemplateSpec{%s}: field is immutable'
    % ("Env:x, " * 900)
)
TIMED_OUT = 'Post "https://webhook.knative-serving.svc:443/defaulting?timeout=10s": context deadline exceeded'
FAILED_CALL = f'failed calling webhook "webhook.serving.knative.dev": {TIMED_OUT}'
IMAGE = "registry.example.com/team/web:404"


@dataclass
class Scenario:
    fault: Callable
    subject: str
    severity: str
    mentions: str
    look_alike: Callable
    instead: tuple = ()
    """What the look-alike gives."""


def broken(edit):
    cluster = Cluster()
    edit(cluster)
    return cluster


def install_says(message, condition="InstallSucceeded", wanted=None):
    def edit(c):
        install = c.get("KnativeServing")
        install["spec"] = {"version": wanted} if wanted else {}
        c.set(
            install,
            condition,
            "False",
            "Error",
            f"Install failed with message: {message}" if condition == "InstallSucceeded" else message,
        )

    return edit


def component_dies(name, log, **ending):
    return lambda c: c.crashing(c.pod_of(name), log, **ending)


def scaled_to_zero(name):
    def edit(c):
        c.remove(c.pod_of(name))
        deployment = c.get("Deployment", name)
        deployment["spec"]["replicas"], deployment["status"] = 0, {}

    return edit


def activator_cut_off(c):
    c.log(c.unready(c.pod_of("activator")), GOOD_START + LINK_DOWN)


def autoscaler_down(c):
    activator_cut_off(c)
    scaled_to_zero("autoscaler")(c)


def job(condition):
    def edit(c):
        made = c.add("Job", "knative-serving", "migrate", labels={"app.kubernetes.io/name": "knative-serving"})
        c.set(made, condition, "True", "BackoffLimitExceeded" * (condition == "Failed"))

    return edit


def on_kubernetes(version, override=""):
    def edit(c):
        c.kubernetes = version
        for deployment in c.find("Deployment"):
            deployment["spec"]["template"]["spec"]["containers"][0]["env"] = [
                {"name": "KUBERNETES_MIN_VERSION", "value": override}
            ]

    return edit


def labelled(version, *components):
    def edit(c):
        for name in components:
            c.get("Deployment", name)["metadata"]["labels"]["app.kubernetes.io/version"] = version

    return edit


def hook(c, name="webhook.serving.knative.dev"):
    kind = "Validating" if name.startswith("validation") else "Mutating"
    return c.get(f"{kind}WebhookConfiguration", name)["webhooks"][0]


def no_endpoints(c):
    c.get("EndpointSlice", "webhook")["endpoints"] = None


def webhook_pod_down(c):
    no_endpoints(c)
    c.probe("dry_run", "unreachable", "no endpoints available")
    c.unready(c.pod_of("webhook"))


def service_gone_from_dump(c):
    c.remove(c.get("CoreService", "webhook"))
    c.complete = False


def expires_in(hours):
    return lambda c: c.probe("tls", "ok", certificate_expires=(c.now + timedelta(hours=hours)).isoformat())


def converted(versions):
    def edit(c):
        spec = c.get("CustomResourceDefinition", "pingsources.sources.knative.dev")["spec"]
        spec["versions"] += [spec["versions"][0] | {"name": "v1beta2", "storage": False}] * (versions - 1)
        client = {"service": {"namespace": "knative-eventing", "name": "converter"}}
        spec["conversion"] = {"strategy": "Webhook", "webhook": {"clientConfig": client}}

    return edit


def idle_autoscaler(autoscaler_class="", dry_run=None):
    def edit(c):
        pod = c.starting()
        c.remove(pod)
        c.workload_of(c.pod(c.workload_of(pod), age=300))["status"]["readyReplicas"] = 1
        autoscaler = c.get("PodAutoscaler", "web-00001")
        autoscaler["metadata"]["annotations"] = (
            {"autoscaling.knative.dev/class": autoscaler_class} if autoscaler_class else {}
        )
        del autoscaler["status"]
        if dry_run:
            c.probe("dry_run", dry_run)

    return edit


def unresolved(error):
    def edit(c):
        pod = c.starting()
        deployment = c.workload_of(pod)
        c.gave_up(pod, "ContainerMissing", f'Unable to fetch image "{IMAGE}": {error}')
        c.remove(deployment)

    return edit


DENIED = unresolved(
    "failed to resolve image to digest: HEAD https://registry.example.com/v2/team/web/manifests/404: unexpected status code 401 Unauthorized"
)
NO_ROUTE = unresolved(
    'failed to resolve image to digest: Get "https://registry.example.com/v2/": dial tcp: lookup registry.example.com: no such host'
)
UNTRUSTED = unresolved(
    'failed to resolve image to digest: Get "https://registry.example.com/v2/": tls: failed to verify certificate: x509: certificate signed by unknown authority'
)
NO_TAG = unresolved(
    "failed to resolve image to digest: GET https://registry.example.com/v2/team/web/manifests/404: MANIFEST_UNKNOWN: manifest unknown"
)
NO_ACCOUNT = unresolved('failed to initialize authentication: serviceaccounts "deployer" not found')


def pull_fails(container):
    def edit(c):
        pod = c.starting()
        status = next(s for s in pod["status"]["containerStatuses"] if s["name"] == container)
        status |= {
            "ready": False,
            "state": {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}},
        }

    return edit


def init_container(**status):
    def edit(c):
        pod = c.waiting(c.starting(), "PodInitializing")
        pod["spec"]["initContainers"] = [{"name": "download", "image": "downloader"}]
        state = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": c.ended(), "restartCount": 4}
        pod["status"]["initContainerStatuses"] = [{"name": "download", **(status or state)}]

    return edit


def unschedulable(message="0/3 nodes are available: 3 Insufficient memory. preemption: not helpful", event=""):
    def edit(c):
        pod = c.starting()
        pod["status"] = {"phase": "Pending"}
        c.set(pod, "PodScheduled", "False", "Unschedulable", message)
        if event:
            c.event("Pod", "team", pod["metadata"]["name"], event, "pod triggered scale-up", type="Normal")

    return edit


def refused(message):
    def edit(c):
        pod = c.starting()
        c.remove(pod)
        c.set(
            c.workload_of(pod),
            "ReplicaFailure",
            "True",
            "FailedCreate",
            f'pods "web-1" is forbidden: {message}',
            age=300,
        )

    return edit


QUOTA = refused("failed quota: compute: must specify limits.cpu for: queue-proxy")
POD_SECURITY = refused('violates PodSecurity "restricted:latest": allowPrivilegeEscalation != false')


def metric(status, reason):
    def edit(c):
        made = c.resource("Metric", "shop", "api-00001", owner=("PodAutoscaler", "api-00001"))
        c.set(made, "Ready", status, reason, "Failed to scrape")

    return edit


def route_says(condition, status, reason, message=""):
    def edit(c):
        c.set(c.get("Route", "api"), condition, status, reason, message)
        c.set(c.get("Service", "api"), "RoutesReady", status, reason, message)

    return edit


def ingress_says(status, reason, message="", event=""):
    def edit(c):
        route_says("IngressReady", status, reason, message)(c)
        c.set(c.get("Ingress"), "LoadBalancerReady", status, reason, message)
        if event:
            c.event("Ingress", "shop", "api", "InternalError", event)

    return edit


def untouched_ingress(name):
    def edit(c):
        route_says("IngressReady", "Unknown", "IngressNotConfigured", "Ingress has not yet been reconciled.")(c)
        ingress = c.get("Ingress")
        ingress["metadata"]["annotations"]["networking.knative.dev/ingress.class"] = (
            f"{name}.ingress.networking.knative.dev"
        )
        del ingress["status"]

    return edit


def both(*edits):
    return lambda c: [edit(c) for edit in edits]


PROBING = ingress_says("Unknown", "Uninitialized", "Waiting for load balancer to be ready")


def certificate_pending(c):
    PROBING(c)
    c.add("Certificate", "shop", "route-1234", owner=("Route", "api"))


def mapping(claimed_by=None, status="False"):
    def edit(c):
        made = c.resource("DomainMapping", "shop", "shop.example.org", spec={"ref": reference("Service", "api")})
        c.set(made, "DomainClaimed", status, "DomainAlreadyClaimed" * (status == "False"))
        if claimed_by:
            c.add("ClusterDomainClaim", "", "shop.example.org", spec={"namespace": claimed_by})

    return edit


def untouched_trigger(c):
    del c.trigger()["status"]


def subscription(channel_exists):
    def edit(c):
        made = c.resource("Subscription", "shop", "audit", spec={"channel": reference("InMemoryChannel", "orders")})
        c.set(made, "ChannelReady", "Unknown", "ChannelReferenceFailed", "Failed to get Spec.Channel")
        if channel_exists:
            c.set(c.resource("InMemoryChannel", "shop", "orders"), "Addressable", "False", "emptyHostname")

    return edit


def trigger_without_address(subscriber):
    def edit(c):
        c.broker()
        c.set(
            c.trigger(subscriber=subscriber, namespace="shop"),
            "SubscriberResolved",
            "False",
            "Unable to get the Subscriber's URI",
            "no address",
        )

    return edit


def broken_subscriber(c):
    c.crashing(c.starting("shop", "worker"))
    trigger_without_address("worker")(c)


def untouched_broker(kind):
    def edit(c):
        del c.broker(kind=kind)["status"]
        untouched_trigger(c)

    return edit


def broker_says(reason, message):
    def edit(c):
        c.set(c.broker(), "TriggerChannelReady", "False", reason, message)
        c.set(c.trigger(), "BrokerReady", "False", reason, message)

    return edit


def source_says(condition, reason, message):
    return lambda c: c.set(c.resource("ApiServerSource", "shop", "watch"), condition, "False", reason, message)


def deleted(age, finalizer="routes.serving.knative.dev"):
    def edit(c):
        c.resource("Route", "shop", "old")["metadata"] |= {"deletionTimestamp": c.ago(age), "finalizers": [finalizer]}

    return edit


def edited(age):
    def edit(c):
        c.get("Service", "api")["metadata"] |= {
            "generation": 2,
            "managedFields": [{"time": c.ago(age)}, {"time": c.ago(1), "subresource": "status"}],
        }

    return edit


FORBIDDEN = 'configmaps "config-logging" is forbidden: User "system:serviceaccount:knative-serving:controller" cannot get resource'
BAD_CONFIG = component_dies("controller", fatal("Failed to start configmap watcher", 'configmap "config-gc" not found'))
API_DOWN = component_dies(
    "controller", fatal("Version check failed", "dial tcp 192.0.2.1:443: connect: connection refused")
)
CRASHING, UNAVAILABLE, NOT_READY = ("component_crashing",), ("component_unavailable",), ("resource_not_ready",)
SERVING, CONTROLLER, WEBHOOK, WEB, API = (
    "KnativeServing/knative-serving",
    "Deployment/controller",
    "Service/webhook",
    "Service/web",
    "Service/api",
)

SCENARIOS = {
    "operator_data_unreadable": Scenario(
        lambda c: c.restarted(c.pod_of("knative-operator"), 1, PANIC, lasted=60),
        "Deployment/knative-operator", "critical", "/var/run/ko/knative-serving",
        lambda c: c.log(c.pod_of("knative-operator"), '{"severity":"INFO","message":"Fetch commit ID failed","error":"open /var/run/ko/HEAD: no such file"}'),
    ),
    "kubernetes_too_old": Scenario(
        both(component_dies("knative-operator", TOO_OLD), component_dies("webhook", TOO_OLD), on_kubernetes("v1.33.5-gke.1200")),
        "Cluster/kubernetes", "critical", "1.33.5-gke.1200 is older than the 1.34.0", API_DOWN, CRASHING,
    ),
    "webhook_not_called": Scenario(
        idle_autoscaler(), "Cluster/kubernetes", "critical", "MutatingAdmissionWebhook",
        lambda c: c.probe("dry_run", "not_checked", "another webhook denied the dry run"),
    ),
    "activator_cannot_reach_autoscaler": Scenario(activator_cut_off, "Deployment/activator", "critical", "i/o timeout", autoscaler_down, UNAVAILABLE),
    "install_job_immutable": Scenario(
        install_says(IMMUTABLE), SERVING, "warning", "Job migrate-1.23.0",
        install_says('Service "webhook" is invalid: spec.clusterIP: Invalid value: "": field is immutable'), ("install_failed",),
    ),
    "install_istio_missing": Scenario(
        install_says('failed to apply: no matches for kind "Gateway" in version "networking.istio.io/v1beta1"'), SERVING, "warning", "Istio",
        install_says('no matches for kind "PodDisruptionBudget" in version "policy/v1beta1"'), ("install_failed",),
    ),
    "install_job_failed": Scenario(job("Failed"), "Job/migrate", "warning", "BackoffLimitExceeded", job("Complete")),
    "install_failed": Scenario(
        install_says("failed to apply (cluster)roles: attempting to grant RBAC permissions not currently held"), SERVING, "warning", "RBAC permissions",
        lambda c: c.set(c.get("KnativeServing"), "DeploymentsAvailable", "False", "NotReady", "Waiting on deployments: webhook", age=20),
    ),
    "kubernetes_unsupported": Scenario(on_kubernetes("v1.33.99", "v1.25.0"), "Cluster/kubernetes", "warning", "KUBERNETES_MIN_VERSION is v1.25.0", on_kubernetes("v1.34.0-eks-a737599")),
    "version_step_refused": Scenario(
        install_says("not supported to upgrade or downgrade across multiple MINOR versions.", "VersionMigrationEligible", "1.20"), SERVING, "warning", "accepts is 1.22",
        lambda c: c.get("KnativeServing").update(spec={"version": "1.22"}),
    ),
    "version_not_bundled": Scenario(
        install_says("The manifests of the target version 1.23.9 are not available to this release"), SERVING, "warning", "1.23.9",
        install_says("there is no resource available in the target manifests"), ("install_failed",),
    ),
    "version_skew": Scenario(labelled("1.22.1", "net-kourier-controller"), SERVING, "warning", "1.22: net-kourier-controller", labelled("v1.23.4", "net-kourier-controller")),
    "release_end_of_life": Scenario(labelled("1.21.0", "knative-operator"), "Install/knative-operator", "info", "2026-08-04", labelled("1.99.0", "knative-operator")),
    "component_crashing": Scenario(
        component_dies("controller", GOOD_START + "panic: runtime error: invalid memory address\n"), CONTROLLER, "critical", "invalid memory address",
        lambda c: c.restarted(c.pod_of("controller"), 7, age=3600),
    ),
    "component_out_of_memory": Scenario(component_dies("controller", GOOD_START, code=137, reason="OOMKilled"), CONTROLLER, "critical", "out of memory", component_dies("controller", GOOD_START, code=137), CRASHING),
    "component_image_pull_failed": Scenario(
        lambda c: c.waiting(c.pod_of("controller"), "ErrImagePull", "not found"), CONTROLLER, "critical", "registry.example.com/main:1",
        lambda c: c.waiting(c.component("autoscaler-hpa", "serving", age=400)[1], "ContainerCreating"),
    ),
    "component_config_invalid": Scenario(BAD_CONFIG, CONTROLLER, "critical", "config-gc", component_dies("controller", fatal("Error reading/parsing logging configuration", "dial tcp 192.0.2.1:443: i/o timeout")), CRASHING),
    "component_forbidden": Scenario(
        component_dies("controller", f"2026/09/01 11:59:00 Error reading/parsing logging configuration: {FORBIDDEN}\n"), CONTROLLER, "critical", "system:serviceaccount:knative-serving:controller",
        lambda c: c.log(c.pod_of("controller"), f"{GOOD_START}E0901 11:00:00.000 reflector.go:1] {FORBIDDEN}\n"),
    ),
    "crd_missing": Scenario(
        lambda c: c.log(c.unready(c.pod_of("controller")), "E0901 11:59:00.000 reflector.go:1] failed to list *v1alpha1.Image: the server could not find the requested resource (get images.caching.internal.knative.dev)\n"),
        CONTROLLER, "critical", "images.caching.internal.knative.dev", BAD_CONFIG, ("component_config_invalid",),
    ),
    "component_unavailable": Scenario(scaled_to_zero("controller"), CONTROLLER, "critical", "scaled to zero", both(lambda c: c.component("pingsource-mt-adapter", "eventing"), scaled_to_zero("pingsource-mt-adapter"))),
    "webhook_unreachable": Scenario(
        both(lambda c: c.probe("dry_run", "unreachable", TIMED_OUT), lambda c: c.probe("tls", "ok")), WEBHOOK, "critical", "A direct probe gets through",
        lambda c: c.probe("tls", "unreachable", "timed out"),
    ),
    "webhook_no_endpoints": Scenario(no_endpoints, WEBHOOK, "critical", "no ready endpoint", webhook_pod_down, UNAVAILABLE),
    "webhook_orphaned": Scenario(lambda c: c.remove(c.get("CoreService", "webhook")), WEBHOOK, "critical", "does not exist", service_gone_from_dump),
    "webhook_not_configured": Scenario(
        lambda c: hook(c).pop("rules"), WEBHOOK, "critical", "has no rules",
        lambda c: c.add("MutatingWebhookConfiguration", "", "sinkbindings", webhooks=[hook(c, "webhook.eventing.knative.dev") | {"name": "sinkbindings.webhook.sources.knative.dev", "rules": []}]),
    ),
    "defaults_not_applied": Scenario(idle_autoscaler(dry_run="ok"), WEB, "warning", "Defaulting works now", idle_autoscaler(dry_run="not_called"), ("webhook_not_called",)),
    "webhook_certificate_invalid": Scenario(
        lambda c: c.probe("tls", "bad_certificate", "it was not signed by a CA in the caBundle"), WEBHOOK, "critical", "not signed",
        both(lambda c: c.probe("tls", "bad_certificate", "a mesh answered"), lambda c: c.probe("dry_run", "ok")),
    ),
    "webhook_certificate_expiring": Scenario(expires_in(11), WEBHOOK, "warning", "2026-09-01T23:00:00Z", expires_in(14)),
    "conversion_webhook_failing": Scenario(converted(2), "Service/converter", "critical", "pingsources.sources.knative.dev", converted(1)),
    "image_resolution_denied": Scenario(DENIED, WEB, "warning", IMAGE, NO_ACCOUNT, ("reference_missing",)),
    "image_resolution_unreachable": Scenario(NO_ROUTE, WEB, "warning", "no such host", UNTRUSTED, ("image_resolution_untrusted",)),
    "image_resolution_untrusted": Scenario(UNTRUSTED, WEB, "warning", "unknown authority", unresolved("something new"), NOT_READY),
    "image_not_found": Scenario(NO_TAG, WEB, "warning", IMAGE, DENIED, ("image_resolution_denied",)),
    "image_pull_failed": Scenario(pull_fails("user-container"), WEB, "warning", "registry.example.com/user-container:1", lambda c: c.waiting(c.starting(), "ContainerCreating")),
    "queue_proxy_image_pull_failed": Scenario(pull_fails("queue-proxy"), SERVING, "critical", "registry.example.com/queue-proxy:1", pull_fails("user-container"), ("image_pull_failed",)),
    "container_crashing": Scenario(lambda c: c.crashing(c.pod_of("api-00001-deployment")), API, "critical", "still says Ready", lambda c: c.restarted(c.pod_of("api-00001-deployment"), 1)),
    "container_out_of_memory": Scenario(lambda c: c.crashing(c.starting(), code=137, reason="OOMKilled"), WEB, "warning", "out of memory", lambda c: c.crashing(c.starting(), code=137), ("container_crashing",)),
    "container_never_ready": Scenario(lambda c: c.starting(age=700), WEB, "warning", "has not become ready", lambda c: c.starting(age=500)),
    "init_container_failing": Scenario(init_container(), WEB, "warning", "init container download", init_container(state={"running": {}})),
    "pod_unschedulable": Scenario(unschedulable(), WEB, "warning", "3 Insufficient memory", unschedulable(event="TriggeredScaleUp")),
    "pod_quota_exceeded": Scenario(QUOTA, WEB, "warning", "ResourceQuota compute", POD_SECURITY, ("pod_rejected",)),
    "pod_rejected": Scenario(POD_SECURITY, WEB, "warning", "restricted:latest", refused('error looking up service account team/x: serviceaccount "x" not found'), ("reference_missing",)),
    "reference_missing": Scenario(unschedulable('0/3 nodes are available: persistentvolumeclaim "models" not found.'), WEB, "warning", "PersistentVolumeClaim models", NO_TAG, ("image_not_found",)),
    "autoscaler_class_unserved": Scenario(
        idle_autoscaler("hpa.autoscaling.knative.dev"), WEB, "warning", "hpa.autoscaling.knative.dev",
        both(idle_autoscaler("kpa.autoscaling.knative.dev"), scaled_to_zero("autoscaler")), UNAVAILABLE,
    ),
    "autoscaler_scrape_failing": Scenario(metric("False", "DidNotReceiveStat"), API, "warning", "DidNotReceiveStat", metric("Unknown", "NoEndpoints")),
    "ingress_class_unserved": Scenario(
        untouched_ingress("istio"), "IngressClass/istio.ingress.networking.knative.dev", "critical", "Installed: kourier",
        both(untouched_ingress("kourier"), scaled_to_zero("net-kourier-controller")), UNAVAILABLE,
    ),
    "ingress_probe_failing": Scenario(PROBING, API, "warning", "probe through the gateway", both(PROBING, component_dies("3scale-kourier-gateway", "")), CRASHING),
    "ingress_rejected": Scenario(
        ingress_says("Unknown", "ReconcileIngressFailed", "Ingress reconciliation failed", 'secret "shop-tls" not found'), API, "warning", "shop-tls",
        ingress_says("False", "DomainConflict", "Ingress rejected as its domain conflicts"), ("name_conflict",),
    ),
    "certificate_not_ready": Scenario(certificate_pending, API, "warning", "no certificate controller", lambda c: c.add("Certificate", "knative-serving", "routing-serving-certs")),
    "traffic_target_missing": Scenario(
        route_says("AllTrafficAssigned", "False", "RevisionMissing", 'Revision "api-7" referenced in traffic not found.'), API, "warning", "Revision api-7",
        route_says("AllTrafficAssigned", "False", "RevisionMissing", 'Configuration "api" does not have any ready Revision.'), NOT_READY,
    ),
    "name_conflict": Scenario(
        route_says("IngressReady", "False", "NotOwned", 'There is an existing placeholder Service "api" that we do not own.'), API, "warning", "do not own",
        route_says("IngressReady", "Unknown", "RolloutInProgress", "A gradual rollout of the latest revision(s) is in progress."),
    ),
    "domain_not_claimed": Scenario(mapping("other-team"), "DomainMapping/shop.example.org", "warning", "belongs to namespace other-team", mapping("shop", "True")),
    "broker_missing": Scenario(untouched_trigger, "Broker/default", "warning", "Broker default", both(untouched_trigger, lambda c: setattr(c, "complete", False)), ("resource_not_reconciled",)),
    "channel_missing": Scenario(subscription(False), "InMemoryChannel/orders", "warning", "InMemoryChannel orders", subscription(True), NOT_READY),
    "destination_missing": Scenario(trigger_without_address("gone"), "Service/gone", "warning", "subscriber of Trigger orders", broken_subscriber, ("container_crashing",)),
    "broker_class_unserved": Scenario(untouched_broker("Kafka"), "Broker/default", "warning", "class Kafka", both(untouched_broker("MTChannelBasedBroker"), scaled_to_zero("mt-broker-controller")), UNAVAILABLE),
    "broker_config_invalid": Scenario(
        broker_says("ChannelTemplateFailed", 'Error on setting up the ChannelTemplate: configmap "channel" not found'), "Broker/default", "warning", "ChannelTemplate",
        both(broker_says("EndpointsUnavailable", 'Endpoints "broker-ingress" are unavailable.'), scaled_to_zero("mt-broker-ingress")), UNAVAILABLE,
    ),
    "kafka_unreachable": Scenario(
        broker_says("Failed to create topic: knative-broker-shop-default", "kafka: client has run out of available brokers to talk to: EOF"), "Broker/default", "warning", "run out of available brokers",
        broker_says("Failed to create topic: x", "kafka server: Replication-factor is invalid"), NOT_READY,
    ),
    "source_forbidden": Scenario(
        source_says("SufficientPermissions", "", 'User system:serviceaccount:shop:watcher cannot get resource "events"'), "ApiServerSource/watch", "warning", "shop:watcher",
        source_says("Deployed", "DeploymentUnavailable", "The Deployment is unavailable."), NOT_READY,
    ),
    "deletion_stuck": Scenario(deleted(900), "Route/old", "warning", "routes.serving.knative.dev", deleted(900, "example.com/backup")),
    "resource_not_reconciled": Scenario(edited(600), API, "warning", "generation 2", edited(5)),
    "resource_not_ready": Scenario(lambda c: c.gave_up(c.starting()), WEB, "warning", "Initial scale was never achieved", lambda c: c.set(c.get("PodAutoscaler"), "Active", "False", "NoTraffic")),
}  # fmt: skip
