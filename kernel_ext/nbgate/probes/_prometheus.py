"""A probe that sends an instant query to Prometheus's HTTP API."""

import json
from collections.abc import Mapping
from urllib.parse import urlencode

from nbgate.probes._errors import ProbeError, reading
from nbgate.probes._http import http_json
from nbgate.probes._tls import Verify

_JSON_STATUSES = (200, 400, 422, 503)  # With these statuses the API sends its own JSON.


def prometheus(
    url: str,
    query: str,
    *,
    empty_ok: bool = False,
    headers: Mapping[str, str] | None = None,
    verify: Verify = True,
    timeout: float = 30,
) -> dict[str, float]:
    """Return each series' present value, as in `{'up{job="api"}': 1.0}`. With no name or label, the key is `{}`.

    A misspelt metric matches nothing, and `all()` of nothing is true, so no series is an error unless `empty_ok`. So
    is a warning, with which the result may be partial.
    """
    endpoint = f"{url.rstrip('/')}/api/v1/query?{urlencode({'query': query})}"
    answer = http_json(endpoint, headers=headers, ok_status=_JSON_STATUSES, verify=verify, timeout=timeout)
    with reading(f"{url} as Prometheus's API", LookupError, TypeError, ValueError):
        if answer["status"] != "success":
            raise ProbeError(f"Prometheus could not answer `{query}`: {answer['error']}")
        if answer.get("warnings"):
            raise ProbeError(f"The answer to `{query}` may be incomplete: {'; '.join(answer['warnings'])}")
        kind, result = answer["data"]["resultType"], answer["data"]["result"]
        if kind == "scalar":
            return {"{}": float(result[1])}
        if kind != "vector" or any("value" not in series for series in result):
            raise ProbeError(f"`{query}` does not give one number for each series. Reduce it, as with max_over_time.")
        if not result and not empty_ok:
            raise ProbeError(f"`{query}` matches no series. If that is an answer, pass empty_ok=True.")
        return dict(sorted((_series_name(series["metric"]), float(series["value"][1])) for series in result))


def _series_name(labels: dict[str, str]) -> str:
    pairs = (f"{key}={json.dumps(labels[key], ensure_ascii=False)}" for key in sorted(labels) if key != "__name__")
    return f"{labels.get('__name__', '')}{{{','.join(pairs)}}}"
