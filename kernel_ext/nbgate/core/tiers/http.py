"""Which HTTP requests only read. The same rule judges curl's arguments, Python's source, and what is really sent."""

import re

# Elasticsearch and OpenSearch take their queries by POST.
_SEARCHES = re.compile(r"/_(m?search|count|mget|explain|validate/query|cluster/allocation/explain)([/?]|$)")


def only_reads(method: str, url: str, body: str = "") -> bool:
    """Tell whether a request changes nothing. `body` is as much of it as is known."""
    if method.upper() in ("GET", "HEAD", "OPTIONS"):
        return True
    return method.upper() == "POST" and bool(_SEARCHES.search(url.partition("?")[0]))
