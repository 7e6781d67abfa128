import contextlib
import math

import pytest

from nbgate import probes
from support.servers import free_ports, serving

pytestmark = pytest.mark.service


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A Prometheus that scrapes itself, and whose remote store is down for the job `remote`."""
    folder, (port, closed) = tmp_path_factory.mktemp("prometheus"), free_ports(2)
    (folder / "p.yml").write_text(
        "global: {scrape_interval: 1s}\n"
        f"scrape_configs: [{{job_name: self, static_configs: [{{targets: ['127.0.0.1:{port}']}}]}}]\n"
        f"remote_read: [{{url: 'http://127.0.0.1:{closed}', read_recent: true, required_matchers: {{job: remote}}}}]"
    )

    def scraped():
        with contextlib.suppress(probes.ProbeError):
            return probes.prometheus(f"http://127.0.0.1:{port}", "up == 1")

    options = ("--config.file=p.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}")
    with serving(folder, "prometheus", *options, ready=scraped):
        yield f"http://127.0.0.1:{port}"


def test_series_are_named_as_in_promql(url):
    name = f'up{{instance="{url.removeprefix("http://")}",job="self"}}'
    assert probes.prometheus(url + "/", 'up{job=~"s.+"}') == {name: 1.0}
    assert probes.prometheus(url, "sum(up) + 1") == probes.prometheus(url, "1 + 1") == {"{}": 2.0}
    assert math.isnan(probes.prometheus(url, "0 / 0")["{}"])
    assert probes.prometheus(url, "up == 7", empty_ok=True) == {}


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("upp", "matches no series"),
        ("up{", "parse error"),
        ("up[1m]", "one number"),
        ('up{job="remote"}', "incomplete"),
    ],
)
def test_what_is_no_answer_raises(url, query, cause):
    with pytest.raises(probes.ProbeError, match=cause):
        probes.prometheus(url, query)
