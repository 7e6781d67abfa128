import base64
import json
from urllib.parse import quote_plus

import pytest

from support import books
from support.frontend import Frontend

pytestmark = pytest.mark.kernel

SECRET = "s3cr3t 'Zq/&x9-token"
CONTRACT = "secrets:\n  token: {env: APP_TOKEN}"
LEAKY = """import base64, logging, os, sys, time, urllib.parse, ipywidgets
from IPython.display import HTML, display
headers = {"Authorization": "Basic " + base64.b64encode(f"me:{token}".encode()).decode()}
print(token[:7], end="", flush=True); time.sleep(1.2); print(token[7:])
os.write(2, token.encode()); logging.error(urllib.parse.quote_plus(token))
display(HTML(token), headers, ipywidgets.Label(token))
!echo {token} "$token" | base64"""


def assert_nowhere(world, *texts):
    files = [path for path in world.root.rglob("*") if path.is_file() and path.name != "app.json"]
    haystack = b"\n".join([*(path.read_bytes() for path in files), *(text.encode() for text in texts)])
    for needle in ("Zq/&x9", quote_plus("Zq/&x9"), base64.b64encode(SECRET.encode()).decode()[4:-4]):
        assert needle.encode() not in haystack


def test_a_secret_is_in_no_file_log_or_output_and_its_baseline_restores(world):
    world.env["APP_TOKEN"] = SECRET
    world.configure(password=SECRET)
    body = "!test {token} = \"$APP_TOKEN\"\nprint(headers)\nwrite('only', {**read(), 'password': 'gone'})"
    cells = [*books.head(CONTRACT), LEAKY, *books.step(body, verify="assert read()['password'] == token")]
    world.save(cells)
    kernel = Frontend(world)
    queue = kernel.run_all()
    card = world.cli("show", world.approve()).out
    kernel.wait(queue[-1])
    assert "'gone' == '<secret token>'" in queue[-2].error.replace('"', "'")
    assert world.verify(kernel.save_as(world.root / "saved.ipynb")).verdict == "authentic"
    world.env["APP_TOKEN"] = "rotated-since"
    undone = world.approved("rollback", world.state().id)
    assert (undone.code, world.app["password"]) == (0, SECRET)
    assert_nowhere(world, card, undone.text, json.dumps([kernel.widgets, [sent.reply for sent in queue]]))


def test_a_rotated_secret_is_not_drift_but_a_changed_secret_snapshot_is(world):
    world.env["APP_TOKEN"] = "first-token"
    hidden = "%%snapshot pin --secret\n{'pin': int(Path('pin').read_text())}"
    world.save([*books.head(CONTRACT), hidden, *books.step("write(str(len(token)), read())")])
    (world.folder / "pin").write_text("73196428")
    asked = world.run()
    world.approve()
    (world.folder / "pin").write_text("73196429")
    drifted = world.run()
    assert drifted.code == 12
    assert "7319642" not in asked.text + drifted.text + "".join(map(str, world.home.ledger._sql("SELECT * FROM blobs")))
    world.approve()
    world.env["APP_TOKEN"] = "the-second-token"
    assert (world.run().code, world.effects) == (0, ["16"])


def test_files_and_commands_give_secrets_and_a_missing_one_is_bad_input(world):
    contract = "secrets:\n  a: {file: key}\n  b: {command: tr a-z A-Z < key}"
    world.save([*books.head(contract), "%%check both\nassert (a.upper(), len(a)) == (b, 9)", *books.FIRST])
    missing = world.run()
    assert missing.code == 2
    assert "Secret a is not available" in missing.json["reason"]
    (world.folder / "key").write_bytes(b"swordfish\r\n")
    assert world.run().code == 10
