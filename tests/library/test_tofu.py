import json
import os

import pytest

from support.servers import output
from support.world import program

pytestmark = pytest.mark.service

# The provisioner fails until the file `open` exists.
MODULE = """
variable "size" { default = %d }
resource "terraform_data" "first" { input = tonumber(var.size) }
resource "terraform_data" "second" {
  count      = tonumber(var.size)
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "test -e open" }
}
""".lstrip()
ENV = {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": os.devnull}


def test_applying_a_saved_plan(runbook, tmp_path):
    (module := tmp_path / "module").mkdir()
    run = runbook("tofu-apply-plan", {"folder": "module"}, ENV)

    def tofu(*words):
        return output(program("tofu"), *words, cwd=module, env=os.environ | ENV)

    def configure(size):
        (module / "main.tf").write_text(MODULE % size)

    def applied():
        resources = json.loads((module / "terraform.tfstate").read_text())["resources"]
        found = {one["name"]: one["instances"] for one in resources}
        return found["first"][0]["attributes"]["input"]["value"], [one.get("status", "ok") for one in found["second"]]

    (module / "open").touch()
    configure(1)
    tofu("init")
    tofu("apply", "-auto-approve")

    configure(3)
    drifted = run(after_approval=lambda: tofu("apply", "-auto-approve", "-var=size=2"))
    assert (drifted.status, applied()) == ("AWAITING_APPROVAL", (2, ["ok"] * 2)), drifted
    assert "state.serial" in drifted.drift

    (module / "open").unlink()
    failed = run(allow_destroy=True)  # The retry replaces the resource that the failure taints.
    assert (failed.status, applied()) == ("BLOCKED", (3, ["ok", "ok", "tainted"])), failed
    (module / "open").touch()
    done = failed.resume()
    assert (done.status, applied()) == ("DONE", (3, ["ok"] * 3)), done
    with pytest.raises((AssertionError, pytest.fail.Exception), match="Revert the configuration"):
        done.roll_back()

    configure(2)
    refused = run()
    assert (refused.status, refused.requests, applied()) == ("BLOCKED", [], (3, ["ok"] * 3)), refused
    assert "allow_destroy" in refused.reason

    # What was reviewed is applied, in another kernel, though the files say otherwise by then.
    stale = run(allow_destroy=True, after_approval=lambda: configure(5))
    assert (stale.status, applied()) == ("BLOCKED", (2, ["ok"] * 2)), stale
    assert "verification" in stale.reason
