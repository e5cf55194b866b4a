"""A real etcd and kube-apiserver. Every address that they could dial is on 127/8."""

import copy
import json
import subprocess
import time
from pathlib import Path

import urllib3

from exporter.model.keys import group_of, plural_name
from tests.harness.certificates import issue
from tests.harness.processes import HTTP, Process, clean_environment, eventually, free_port, program

ADMIN_TOKEN = "admin-token"


def path_of(obj, named=True):
    group, meta = group_of(obj["apiVersion"]), obj["metadata"]
    scope = f"/namespaces/{meta['namespace']}" if meta.get("namespace") else ""
    plural = plural_name((group, obj["kind"])).partition(".")[0]
    return f"/{'apis' if group else 'api'}/{obj['apiVersion']}{scope}/{plural}" + (f"/{meta['name']}" if named else "")


class ApiServer:
    def __init__(self, folder, *flags):
        etcd, self._binary = program("etcd"), program("kube-apiserver")
        self.folder, self.port, self._flags = Path(folder), free_port(), flags
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url, self.etcd_url = f"https://127.0.0.1:{self.port}", f"http://127.0.0.1:{free_port()}"
        self.certificate = issue("127.0.0.1")
        self.ca_file = self.folder / "ca.crt"
        self.ca_file.write_bytes(self.certificate.ca_pem)
        (self.folder / "tls.crt").write_bytes(self.certificate.leaf_pem)
        (self.folder / "tls.key").write_bytes(self.certificate.key_pem)
        (self.folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        self._http = urllib3.PoolManager(ca_certs=str(self.ca_file), retries=False, timeout=60, maxsize=8)
        peer = f"http://127.0.0.1:{free_port()}"
        self.etcd = Process(
            [
                etcd,
                f"--data-dir={self.folder}/etcd",
                f"--listen-client-urls={self.etcd_url}",
                f"--advertise-client-urls={self.etcd_url}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--unsafe-no-fsync",
            ],
            self.folder / "etcd.log",
        )
        self.process = None
        try:
            self.etcd.wait_until(lambda: HTTP.request("GET", f"{self.etcd_url}/health").status == 200, "etcd")
            self.start()
        except BaseException:
            self.__exit__()
            raise

    def start(self, disabled_plugins=()):
        folder = self.folder
        self.process = Process(
            [
                self._binary,
                f"--etcd-servers={self.etcd_url}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                f"--secure-port={self.port}",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=127.1.0.0/16",
                "--kubelet-preferred-address-types=InternalIP",
                f"--tls-cert-file={folder}/tls.crt",
                f"--tls-private-key-file={folder}/tls.key",
                f"--token-auth-file={folder}/tokens.csv",
                "--authorization-mode=RBAC",
                f"--service-account-key-file={folder}/tls.key",
                f"--service-account-signing-key-file={folder}/tls.key",
                "--service-account-issuer=test",
                f"--disable-admission-plugins={','.join(['ServiceAccount', *disabled_plugins])}",
                *self._flags,
            ],
            folder / "apiserver.log",
        )
        self.process.wait_until(lambda: self.request("GET", "/readyz").status == 200, "the API server")

    def restart(self, disabled_plugins=()):
        self.process.stop()
        self.start(disabled_plugins)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in filter(None, (self.process, self.etcd)):
            process.stop()

    def request(self, method, path, body=None, token=ADMIN_TOKEN):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token}", "Content-Type": kind}
        return self._http.request(method, self.url + path, body=body and json.dumps(body), headers=headers)

    def call(self, method, path, body=None):
        reply = self.request(method, path, body)
        assert reply.status < 300, f"{method} {path}: {reply.status} {reply.data[:600]}"
        return reply.json()

    def put(self, obj):
        """Creates or replaces an object, status included."""
        obj = copy.deepcopy(obj)
        for owner in obj["metadata"].get("ownerReferences", ()):
            # No garbage collector runs, so any UID will do.
            owner.setdefault("uid", owner["name"])
        for assigned in ("uid", "creationTimestamp", "generation"):
            obj["metadata"].pop(assigned, None)
        reply = self.request("POST", path_of(obj, named=False), obj)
        if reply.status == 409 or b"already allocated" in reply.data:
            stored = self.call("GET", path_of(obj))
            if obj["kind"] not in ("Pod", "Namespace", "Service", "Job") or "knative" in obj["apiVersion"]:
                obj["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
                stored = self.call("PUT", path_of(obj), obj)
        else:
            assert reply.status == 201, f"{path_of(obj)}: {reply.status} {reply.data[:600]}"
            stored = reply.json()
        if "status" in obj and obj["kind"] != "CustomResourceDefinition":
            status = obj["status"] | ({"qosClass": stored["status"]["qosClass"]} if obj["kind"] == "Pod" else {})
            if status.get("observedGeneration") == 1:
                status["observedGeneration"] = stored["metadata"]["generation"]
            stored = self.call("PUT", path_of(obj) + "/status", stored | {"status": status})
        return stored

    def put_all(self, objects):
        """Namespaces and CRDs go first, and webhook configurations last so that they do not slow the rest."""
        objects = list(objects)
        first = [o for o in objects if o["kind"] in ("Namespace", "CustomResourceDefinition")]
        for obj in first:
            self.put(obj)
        for crd in (obj for obj in first if obj["kind"] != "Namespace"):
            spec = crd["spec"]
            version = next(version["name"] for version in spec["versions"] if version["storage"])
            path = f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"
            eventually(lambda path=path: self.request("GET", path).status == 200, path)
        if any(obj["kind"] != "Namespace" for obj in first):
            # For five seconds after a CRD is established, the server holds each create of its kind for two.
            time.sleep(5)
        for obj in sorted((o for o in objects if o not in first), key=lambda o: "WebhookConfiguration" in o["kind"]):
            self.put(obj)

    def delete(self, obj):
        self.call("DELETE", path_of(obj) + "?gracePeriodSeconds=0&propagationPolicy=Background")

    def token_of(self, namespace, account):
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        return self.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", request)["status"][
            "token"
        ]

    def kubeconfig(self, user=None, url=None):
        """A new kubeconfig file, by default the administrator's."""
        path = self.folder / f"kubeconfig-{time.monotonic_ns()}"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [
                {"name": "test", "cluster": {"server": url or self.url, "certificate-authority": str(self.ca_file)}}
            ],
            "users": [{"name": "test", "user": user or {"token": ADMIN_TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def shell(self, command, **variables):
        """Runs a command line with kubectl and helm pointed at this server."""
        folders = ":".join(str(Path(program(name)).parent) for name in ("kubectl", "knative-exporter"))
        environment = clean_environment(KUBECONFIG=str(self.kubeconfig()), HOME=str(self.folder), **variables)
        environment["PATH"] = f"{folders}:{environment['PATH']}"
        return subprocess.run(
            ["bash", "-uc", command], env=environment, capture_output=True, text=True, timeout=120, check=False
        )
