"""HTTP and certificates, against nginx."""

import hashlib
import ssl
from datetime import UTC, datetime

import pytest

from nbgate import probes
from support import nginx
from support.nginx import NAME
from support.servers import free_ports

LOCATIONS = """
    location /echo { add_header Set-Cookie a=b; add_header X-Two a; add_header X-Two b;
                     return 200 '["$host", "$http_authorization", "$args"]'; }
    location /moved { return 302 /; }
    location /down { return 503 'back soon'; }
    location /closed { return 444; }
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with nginx.running(tmp_path_factory.mktemp("nginx"), LOCATIONS) as server:
        yield server


def test_an_answer_has_no_noisy_headers(site):
    found = probes.http(f"http://127.0.0.1:{site.plain_port}/echo")
    assert (found["status"], found["headers"]["x-two"]) == (200, "a, b")
    assert set(found["headers"]) == {"content-length", "content-type", "server", "x-two"}


def test_one_server_is_asked_under_the_public_name(site):
    url = f"https://{NAME}:{site.port}/echo?a=1"
    found = probes.http_json(url, address="127.0.0.1", verify=site.authority.file, headers={"Authorization": "t"})
    assert found == [NAME, "t", "a=1"]
    with pytest.raises(probes.ProbeError, match="CERTIFICATE_VERIFY_FAILED"):
        probes.http(url, address="127.0.0.1")


@pytest.mark.parametrize(
    ("path", "cause"), [("moved", "302"), ("down", "503.*back soon"), ("closed", "without response"), ("", "as JSON")]
)
def test_a_bad_answer_raises(site, path, cause):
    with pytest.raises(probes.ProbeError, match=cause):
        probes.http_json(f"http://127.0.0.1:{site.plain_port}/{path}")


def test_a_status_may_be_accepted(site):
    assert probes.http(f"http://127.0.0.1:{site.plain_port}/down", ok_status=[503])["body"] == "back soon"


@pytest.mark.parametrize(
    ("url", "cause"),
    [("http://127.0.0.1:{}", "refused"), ("file:///a", "not an http"), ("http://a:hush@127.0.0.1:{}", "credentials")],
)
def test_a_bad_address_raises(url, cause):
    with pytest.raises(probes.ProbeError, match=cause) as raised:
        probes.http(url.format(*free_ports(1)))
    assert "hush" not in str(raised.value)


def test_a_served_certificate_equals_its_file(site, tmp_path):
    found = probes.certificate(NAME, site.port, address="127.0.0.1", verify=site.authority.file)
    der = ssl.PEM_cert_to_DER_cert(site.certificate.read_text())
    assert (found["sha256"], found["names"]) == (hashlib.sha256(der).hexdigest(), [NAME])
    assert (found["subject"], found["issuer"]) == (f"CN={NAME}", "CN=test authority")
    assert found["not_before"] < datetime.now(UTC) < found["not_after"]
    for data in (der, site.certificate.read_bytes() + site.authority.file.read_bytes()):
        (tmp_path / "file").write_bytes(data)
        assert probes.certificate_file(tmp_path / "file") == found
    with pytest.raises(probes.ProbeError):
        probes.certificate_file(site.key)


def test_only_false_turns_verification_off(site):
    assert probes.certificate("127.0.0.1", site.port, verify=False)["names"] == [NAME]
    for verify, cause in [(site.authority.file, "mismatch"), (True, "VERIFY_FAILED"), ("", "VERIFY_FAILED")]:
        with pytest.raises(probes.ProbeError, match=cause):
            probes.certificate("127.0.0.1", site.port, verify=verify)
