"""etcd, kube-apiserver and the Deployment controllers. There is no kubelet, so no container ever starts."""

import contextlib
import json
import secrets
import ssl
from http.client import HTTPSConnection

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.servers import free_ports, listening, repeating, serving
from support.world import program

CONTEXT = "rehearsal"


class Cluster:
    def __init__(self, folder, port):
        self.folder, self.port, self.token = folder, port, secrets.token_hex(16)
        self.authority = folder / "certs" / "apiserver.crt"
        self.env = {"KUBECONFIG": str(folder / "kubeconfig"), "KUBECACHEDIR": str(folder / "cache")}
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(self.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": "local", "user": "admin"}}],
            "current-context": CONTEXT,
        }
        (folder / "kubeconfig").write_text(json.dumps(config))

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        context = ssl.create_default_context(cafile=self.authority)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        with contextlib.closing(HTTPSConnection("127.0.0.1", self.port, context=context)) as connection:
            headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def api(self, method, path, body=None):
        status, data = self.request(method, path, body)
        assert status < 300, data
        return json.loads(data)

    def is_ready(self):
        paths = ("/readyz", "/api/v1/namespaces/kube-system")
        return listening(self.port) and all(self.request("GET", path)[0] == 200 for path in paths)

    def namespace(self, name):
        self.api("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return f"/api/v1/namespaces/{name}"

    def deploy(self, namespace, name, image, replicas):
        """Returns the Deployment's path."""
        labels, path = {"app": name}, f"/apis/apps/v1/namespaces/{namespace}/deployments"
        containers = [{"name": "proxy", "image": "proxy:1"}, {"name": "app", "image": image}]
        template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self.api("POST", path, {"metadata": {"name": name}, "spec": spec})
        return f"{path}/{name}"

    def report_ready(self, path):
        """Writes the status that a kubelet would, for a pod or a node."""
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.request("PATCH", f"{path}/status", {"status": status})

    @contextlib.contextmanager
    def rolling_out(self, namespace, never):
        """The real controllers make the pods. Each is reported ready, unless it has the image `never`."""
        pods = f"/api/v1/namespaces/{namespace}/pods"

        def report():
            for pod in self.api("GET", f"{pods}?fieldSelector=status.phase=Pending")["items"]:
                if never not in [one["image"] for one in pod["spec"]["containers"]]:
                    self.report_ready(f"{pods}/{pod['metadata']['name']}")

        options = ("--secure-port=0", "--leader-elect=false", "--controllers=deployment,replicaset")
        kubeconfig = f"--kubeconfig={self.env['KUBECONFIG']}"
        with (
            serving(self.folder, "kube-controller-manager", kubeconfig, *options, ready=lambda: True),
            repeating(report),
        ):
            yield


@contextlib.contextmanager
def running(folder):
    program("kubectl")
    client, peer, port = free_ports(3)
    cluster, store, peers = Cluster(folder, port), f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    (folder / "tokens.csv").write_text(f"{cluster.token},admin,1,system:masters\n")
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    (folder / "accounts.key").write_bytes(key)
    etcd = f"""--data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peers}
        --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"""
    api = f"""--etcd-servers={store} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --watch-cache=false
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24
        --disable-admission-plugins=ServiceAccount --enable-priority-and-fairness=false"""
    with (
        serving(folder, "etcd", *etcd.split(), ready=lambda: listening(client)),
        serving(folder, "kube-apiserver", *api.split(), ready=cluster.is_ready) as server,
    ):
        try:
            yield cluster
        finally:
            server.kill()  # Its orderly shutdown takes seconds, and nothing of it is kept.
