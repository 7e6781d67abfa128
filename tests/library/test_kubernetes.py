"""The probe is tested here too, so that the API server starts once."""

import pytest

from nbgate import probes
from support import cluster as clusters
from support.cluster import CONTEXT
from support.world import until

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with clusters.running(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def test_the_probe_sees_changes_and_no_noise(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    namespace = cluster.namespace("probe")
    path = cluster.deploy("probe", "api", "app:1", 1)
    before = probes.kubernetes("deployment", "api", namespace="probe", context=CONTEXT)

    cluster.api("PATCH", path, {"spec": {"replicas": 2}})
    assert probes.kubernetes("deploy", namespace="probe")["api"]["spec"]["replicas"] == 2
    revision = {"annotations": {"deployment.kubernetes.io/revision": "2"}}
    cluster.api("PATCH", path, {"spec": {"replicas": 1}, "metadata": revision})
    cluster.api("PATCH", f"{path}/status", {"status": {"observedGeneration": 3}})
    assert probes.kubernetes("deployment", "api", namespace="probe") == before
    whole = probes.kubernetes("deployment", "api", namespace="probe", status=True)
    assert (whole["status"]["observedGeneration"], whole["metadata"]["generation"]) == (3, 3)

    cluster.api("POST", f"{namespace}/secrets", {"metadata": {"name": "token"}, "data": {"a": "Yg=="}})
    assert probes.kubernetes("secret", "token", namespace="probe", secrets=True)["data"] == {"a": "Yg=="}
    assert probes.kubernetes("deploy", namespace="probe", selector="a=b", empty_ok=True) == {}
    for arguments, options, cause in [
        (["deploy", "apy"], {}, "NotFound"),
        (["deploy"], {"selector": "a=b"}, "finds nothing"),
        (["deploy", ""], {}, "one name or none"),
        (["deploy"], {"context": "other"}, "context"),
        (["secrets"], {}, "--secret"),
    ]:
        with pytest.raises(probes.ProbeError, match=cause):
            probes.kubernetes(*arguments, namespace="probe", **options)


def test_updating_a_deployment(runbook, cluster):
    pods, path = cluster.namespace("shop") + "/pods", cluster.deploy("shop", "api", "app:1", 2)
    names = {"context": CONTEXT, "namespace": "shop", "deployment": "api", "container": "app"}
    run = runbook("kubernetes-update-deployment", names | {"image": "app:2", "replicas": 3}, cluster.env)

    def images():
        found = cluster.api("GET", pods)["items"]
        assert {pod["spec"]["containers"][0]["image"] for pod in found} == {"proxy:1"}
        return sorted(pod["spec"]["containers"][1]["image"] for pod in found)

    with cluster.rolling_out("shop", never="app:broken"):
        drifted = run(after_approval=lambda: cluster.api("PATCH", path, {"spec": {"revisionHistoryLimit": 5}}))
        assert (drifted.status, cluster.api("GET", path)["spec"]["replicas"]) == ("AWAITING_APPROVAL", 2), drifted
        assert "app.spec.revisionHistoryLimit" in drifted.drift

        stuck = run(image="app:broken", patience="1s")
        assert (stuck.status, "rollout status" in stuck.reason) == ("BLOCKED", True), stuck
        until(lambda: set(images()) == {"app:1", "app:broken"})
        stuck.roll_back()
        until(lambda: images() == ["app:1"] * 2)

        done = run()
        assert (done.status, set(images())) == ("DONE", {"app:2"}), done
        until(lambda: len(images()) == 3)
        done.roll_back()
        until(lambda: images() == ["app:1"] * 2)


def test_cycling_nodes(runbook, cluster):
    nodes, pods = ["a.test", "b.test", "c.test"], cluster.namespace("work") + "/pods"
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": True}
    for node in nodes:
        cluster.api("POST", "/api/v1/nodes", {"metadata": {"name": node}})
        cluster.report_ready(f"/api/v1/nodes/{node}")
    for node in nodes[1:]:  # The first has no pod to wait for, so its drain needs no patience.
        metadata = {"name": node, "labels": {"on": node}, "ownerReferences": [owner]}
        # With no grace period, an evicted pod is gone without a kubelet's word.
        spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "a", "image": "a:1"}]}
        cluster.api("POST", pods, {"metadata": metadata, "spec": spec})
        cluster.report_ready(f"{pods}/{node}")
    budgets = "/apis/policy/v1/namespaces/work/poddisruptionbudgets"
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"on": "b.test"}}}
    cluster.api("POST", budgets, {"metadata": {"name": "db"}, "spec": budget})
    cluster.api("PATCH", f"{budgets}/db/status", {"status": {"observedGeneration": 1, "disruptionsAllowed": 0}})
    run = runbook("kubernetes-cycle-nodes", {"context": CONTEXT, "nodes": nodes, "value": "new"}, cluster.env)
    steps = [f"cycle[{node}]" for node in nodes]

    def state():
        """Each node's pool, with `!` if it is cordoned."""
        found = cluster.api("GET", "/api/v1/nodes")["items"]
        return [
            one["metadata"].get("labels", {}).get("pool", "") + "!" * ("unschedulable" in one["spec"]) for one in found
        ]

    def occupied():
        return [pod["spec"]["nodeName"] for pod in cluster.api("GET", pods)["items"]]

    relabel = {"metadata": {"labels": {"pool": "old"}}}
    drifted = run(after_approval=lambda: cluster.api("PATCH", "/api/v1/nodes/c.test", relabel))
    assert (drifted.status, state(), occupied()) == ("AWAITING_APPROVAL", ["", "", "old"], nodes[1:]), drifted

    failed = run(patience="1s")
    assert (failed.status, failed.completed, state()) == ("BLOCKED", steps[:1], ["new", "!", "old"]), failed
    assert occupied() == nodes[1:]
    failed.roll_back()
    assert state() == ["", "", "old"]

    cluster.api("DELETE", f"{budgets}/db")
    done = run()
    assert (done.status, done.requests, state(), occupied()) == ("DONE", [steps[:1], steps[1:]], ["new"] * 3, []), done
    done.roll_back()
    assert state() == ["", "", "old"]
