"""The closed set of values for the `reason` label. Knative's own reasons can be sentences that hold object names."""

from functools import lru_cache

OTHER = "Other"
KNOWN = frozenset(
    """
    BackingChannelNotConfigured BackingChannelUnknown BindingFailed BrokerDoesNotExist BrokerNotConfigured BrokerUnknown
    CertificateExternallyProvided CertificateNotOwned CertificateNotReady CertificateProvisionFailed ChannelFailure
    ChannelNotReady ChannelReferenceFailed ChannelTemplateFailed ChannelsNotReady CollectionFailed ConfigurationMissing
    ContainerMissing CrashLoopBackOff CreateContainerConfigError DeadLetterSinkNotConfigured DeadLetterSinkResolveFailed
    DefaultAuthorizationMode DependencyDoesNotExist Deploying DeploymentUnavailable DeploymentUpdating DidNotReceiveStat
    DomainAlreadyClaimed DomainClaimFailed DomainConflict EndpointsNotReady EndpointsUnavailable ErrImagePull Error
    ErrorConfig EventPoliciesNotReady ExitCode FailedCreate HTTPDowngrade HTTPRouteNotReady ImagePullBackOff
    IngressNotConfigured Installing NewObservedGenFailure NoAddress NoEndpoints NoHealthyBackends NoTraffic NotFound
    NotOwned NotReady NotSubscribed OIDCAuthenticationDisabled OIDCDisabled OutOfDate PodInitializing
    ProgressDeadlineExceeded Queued ReconcileFailed ReconcileIngressFailed ReconcileVirtualServiceFailed
    ReplyResolveFailed ResolveFailed Resolving ResolvingDigests RevisionDeleted RevisionFailed RevisionMissing
    RevisionNameTaken RolloutInProgress SinkEmpty SubjectMissing SubscriberResolveFailed SubscriptionNotConfigured
    SubscriptionNotMarkedReadyByChannel SubscriptionsNotReady TLSNotEnabled TimedOut TrafficNotMigrated Uninitialized
    Unknown Unschedulable
    """.split()  # noqa: SIM905 - a quarter of the length of a list
)
_SENTENCES = {
    "Unable to get the Subscriber's URI": "SubscriberResolveFailed",
    "Unable to get the dead letter sink's URI": "DeadLetterSinkResolveFailed",
    "Unable to get the DeadLetterSink's URI": "DeadLetterSinkResolveFailed",
    "authentication-oidc feature disabled": "OIDCDisabled",
}


@lru_cache(maxsize=1024)
def bounded_reason(reason: str) -> str:
    if not reason or reason in KNOWN:
        return reason
    return "ExitCode" if reason.startswith("ExitCode") else _SENTENCES.get(reason, OTHER)
