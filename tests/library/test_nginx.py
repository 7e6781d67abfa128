import pytest

from support import nginx
from support.world import until

pytestmark = pytest.mark.service


def test_replacing_an_expired_certificate_and_the_configuration(runbook, tmp_path):
    with nginx.running(tmp_path, days=-1) as server:
        new_certificate, new_key = server.authority.issue(tmp_path / "new")
        new_site, good = tmp_path / "new.conf", server.site_with("add_header Strict-Transport-Security max-age=60;")
        installed = {"certificate": server.certificate, "key": server.key, "site": server.site}
        parameters = {
            "server_name": nginx.NAME,
            "port": server.port,
            "ca": server.authority.file,
            "config": server.config,
            "new_certificate": new_certificate,
            "new_key": new_key,
            "new_site": new_site,
            "header_value": "max-age=60",
        }
        run = runbook("nginx-update-site", parameters | installed)

        def files():
            return [(path.read_text(), path.stat().st_mode) for path in installed.values()]

        def serves(certificate, header):
            presented, answer = server.visit()
            return (presented, "max-age=60" in answer) == (certificate, header)

        before, old = files(), server.certificate.read_text()

        new_site.write_text(good)
        drifted = run(after_approval=lambda: server.authority.issue(tmp_path / "new"))
        assert (drifted.status, files()) == ("AWAITING_APPROVAL", before), drifted
        assert "new.crt" in drifted.drift
        assert "new-key" in drifted.drift

        new_site.write_text(server.site_with("no_such_directive;"))
        failed = run()
        assert (failed.status, failed.completed) == ("BLOCKED", ["rotate"]), failed
        assert serves(new_certificate.read_text(), header=False)
        failed.roll_back()
        assert files() == before
        until(lambda: serves(old, header=False))

        new_site.write_text(good)
        done = run()
        assert done.status == "DONE", done
        until(lambda: serves(new_certificate.read_text(), header=True))
        assert server.key.stat().st_mode & 0o777 == 0o600
        undone = done.roll_back()
        assert files() == before
        until(lambda: serves(old, header=False))
        for key in (server.key, new_key):
            assert key.read_text().splitlines()[2] not in done.notebook.read_text() + undone.notebook.read_text()
