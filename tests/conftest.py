import pytest

from tests.harness.live import LiveKnative


@pytest.fixture(scope="module")
def module_knative(tmp_path_factory):
    with LiveKnative(tmp_path_factory.mktemp("cluster")) as live:
        yield live


@pytest.fixture
def knative(module_knative):
    """A healthy Knative on a real API server, shared by a module and repaired after each test."""
    yield module_knative
    module_knative.kubelet.misbehaviour.clear()
    for webhook in module_knative.webhooks.values():
        webhook.restore()
    module_knative.repair()
