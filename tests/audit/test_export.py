import base64
import hashlib
import json

import pytest
import rfc8785
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey


def runner_key(world):
    """From the line that `nbgate key` prints, with no code of nbgate's."""
    *_, kind, blob = world.cli("key").out.split()
    keyid = "SHA256:" + base64.b64encode(hashlib.sha256(base64.b64decode(blob)).digest()).decode().rstrip("=")
    return SSlibKey.from_crypto(load_ssh_public_key(f"{kind} {blob}".encode()), keyid)


def test_securesystemslib_verifies_the_attestation(done, record, tmp_path):
    assert done.cli("export", "out.ipynb", "-o", tmp_path / "run.intoto.jsonl").code == 0
    text = (tmp_path / "run.intoto.jsonl").read_text()
    envelope, key = Envelope.from_dict(json.loads(text)), runner_key(done)
    assert list(envelope.verify([key], 1)) == [key.keyid]
    assert done.cli("export", "out.ipynb").out == text

    statement = json.loads(envelope.payload)
    journal = record["cells"][-2]["outputs"][-1]["data"]["application/vnd.nbgate.evidence+json"]["journal"]
    assert (envelope.payload_type, statement["_type"]) == (
        "application/vnd.in-toto+json",
        "https://in-toto.io/Statement/v1",
    )
    assert {one["name"]: one["digest"]["sha256"] for one in statement["subject"]} == {
        "journal": hashlib.sha256(journal[-1].encode()).hexdigest(),
        "notebook": hashlib.sha256(rfc8785.dumps(statement["predicate"]["cells"])).hexdigest(),
    }

    envelope.payload = envelope.payload.replace(b'"DONE"', b'"BLOCKED"')
    with pytest.raises(VerificationError):
        envelope.verify([key], 1)


def test_an_altered_record_is_not_exported(done, record, tmp_path):
    record["cells"][0]["source"] = "# Other"
    (tmp_path / "altered.ipynb").write_text(json.dumps(record))
    told = done.cli("export", tmp_path / "altered.ipynb", "-o", tmp_path / "seal.json", "--json")
    assert (told.code, told.json["envelope"], (tmp_path / "seal.json").exists()) == (20, None, False)
    assert "cell 1: its prose was changed" in told.err


def test_a_record_of_an_unknown_signer_is_exported_only_once_it_is_trusted(done, records):
    refused = done.cli("export", records.paths["blocked"])
    assert (refused.code, refused.out) == (21, "")
    told = done.cli("export", records.paths["blocked"], "--trust", records.signers, "--json")
    assert (told.code, told.json["envelope"]["payloadType"]) == (0, "application/vnd.in-toto+json")
