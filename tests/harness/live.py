"""A builder's cluster, kept in step with a real API server."""

import contextlib
import copy
from datetime import UTC, datetime

from tests.builder import Cluster
from tests.harness.api_server import ApiServer
from tests.harness.stand_ins import Kubelet, Webhook


class LiveKnative(contextlib.ExitStack):
    """Edit `cluster`, then call `sync`. Nothing reconciles: the test plays Knative's controllers."""

    def __init__(self, folder, *flags):
        super().__init__()
        try:
            self.api = self.enter_context(ApiServer(folder, *flags))
            self.kubelet = self.enter_context(Kubelet())
            self.cluster, self.webhooks, self._applied = Cluster(datetime.now(UTC)), {}, {}
            for product, name, address in (
                ("serving", "webhook", "127.1.0.9"),
                ("eventing", "eventing-webhook", "127.1.0.10"),
            ):
                hook = self.webhooks[product] = self.enter_context(Webhook(name, f"knative-{product}", address))
                self.cluster.webhook(
                    product, name, address=address, port=hook.port, ca_bundle=hook.certificate.ca_bundle
                )
            self.cluster.add("Namespace", "", "canary")
            self.api.put(self.kubelet.node)
            self.sync()
            self._healthy = self.cluster.copy()
        except BaseException:
            self.close()
            raise

    def sync(self):
        wanted = self.cluster.objects
        self.kubelet.logs = dict(self.cluster.logs)
        for key, obj in self._applied.items():
            # No controller runs that could finish the deletion of a Namespace.
            if key not in wanted and key[0] != "Namespace":
                self.api.delete(obj)
        self.api.put_all(obj for key, obj in wanted.items() if self._applied.get(key) != obj)
        self._applied = copy.deepcopy(wanted)

    def repair(self):
        """Back to health. A pod that was changed is replaced, as it would be."""
        for key, obj in list(self._applied.items()):
            if key[0] == "Pod" and obj != self._healthy.objects.get(key):
                self.kubelet.logs = dict(self._healthy.logs)
                self.api.delete(self._applied.pop(key))
        self.cluster = self._healthy.copy()
        self.sync()
