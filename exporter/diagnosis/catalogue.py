"""Every failure, collected from the family modules."""

from exporter.diagnosis.definition import Failure
from exporter.diagnosis.failures import (
    admission,
    any_kind,
    autoscaling,
    control_plane,
    eventing,
    images,
    install,
    pods,
    routing,
    versions,
    webhooks,
)

FAMILIES: dict[str, list[Failure]] = {
    title: [value for module in modules for value in vars(module).values() if isinstance(value, Failure)]
    for title, modules in {
        "Install": (install,),
        "Versions": (versions,),
        "Control plane": (control_plane,),
        "Webhooks": (admission, webhooks),
        "Revisions": (images, pods, autoscaling),
        "Routing": (routing,),
        "Eventing": (eventing,),
        "Any kind": (any_kind,),
    }.items()
}
FAILURES: dict[str, Failure] = {failure.id: failure for family in FAMILIES.values() for failure in family}
