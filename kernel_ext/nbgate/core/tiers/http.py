"""Which HTTP requests only read. The same rule judges curl's arguments, Python's source, and what is really sent."""

import json
import re
from urllib.parse import parse_qs

from nbgate.core.tiers.effect import UNKNOWN_WORD, normalised


def _ending(patterns: str) -> re.Pattern[str]:
    """Compile space-separated patterns into one that finds any of them at the end of a path."""
    return re.compile(f"({'|'.join(patterns.split())})$")


# LIST is Vault's, and the last three are WebDAV's.
_READING_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "LIST", "PROPFIND", "REPORT", "SEARCH")
_ELASTICSEARCH = r"""
    /_(m?search(/template)?|search/scroll(/[^/]+)?|async_search|search_shards|count|mget|explain(/[^/]+)?)
    /_(validate/query|field_caps|terms_enum|m?termvectors|analyze|rank_eval|pit|search/point_in_time|eql/search)
    /_(sql(/translate|/close)?|query|plugins/_(sql|ppl)|render/template|cluster/allocation/explain)
    /_(ingest/pipeline(/[^/]+)?/_simulate|security/user(/[^/]+)?/_has_privileges)
"""
_KUBERNETES = r"""
    /apis/auth(orization|entication)\.k8s\.io/[^/]+/(namespaces/[^/]+/)?\w+reviews
    /api/v1/namespaces/[^/]+/serviceaccounts/[^/]+/token
"""
_VAULT = r"""
    /v1/auth/[^/]+/login(/[^/]+)? /v1/auth/token/(lookup(-self|-accessor)?|renew-self)
    /v1/sys/(capabilities(-self|-accessor)?|(leases|wrapping)/lookup)
"""
# OAuth and OpenID providers, GitHub apps, OpenStack, Google's service accounts, and signing in with a password.
_TOKENS = r"""
    /(oauth2?|oidc|openid-connect|connect)/([^/]+/){0,2}(access_)?token ^/token
    /app/installations/[^/]+/access_tokens /v3/auth/tokens :generate(Access|Id)Token
    ^(/api(/v\d+)?)?(/auth)?/login
"""
# Loki, etcd, Jira, Datadog, and Google's reading methods.
_OTHER_QUERIES = r"""
    /loki/api/v1/(query(_range)?|series|labels|index/(stats|volume(_range)?)) /v3/(kv/range|maintenance/status)
    /rest/api/\w+/search(/jql)? /api/v2/(\w+/)*events/search /api/v2/query/(scalar|timeseries)
    :(getIamPolicy|testIamPermissions|batchGet|runQuery|list|search)
"""
_READS = {
    "POST": _ending(_ELASTICSEARCH + _KUBERNETES + _VAULT + _TOKENS + _OTHER_QUERIES),
    "PUT": _ending(_VAULT + "^/latest/api/token"),  # The last is the token of EC2's metadata service.
    "DELETE": _ending(r"/_search/(scroll(/[^/]+)?|point_in_time) /_pit"),  # These free the cursor of a search.
}
# Other products have these paths too, and take JSON there. Datadog's `series` stores what it is sent.
_PROMETHEUS_QUERY = _ending(r"/api/v1/(query(_range|_exemplars)?|(format|parse)_query)")
_PROMETHEUS_LISTS = _ending(r"/api/v1/(series|labels)")
_STS_ACTION = re.compile(r"AssumeRole(With\w+)?|Get(CallerIdentity|SessionToken|FederationToken|AccessKeyInfo)")
_KUBERNETES_OBJECT = re.compile(r"/api/v1/|/apis/[^/]+/v\d\w*/")
_KUBERNETES_STREAM = re.compile(r"/(pods|services|nodes)/[^/]+/(exec|attach|portforward|proxy)(/|$)")
_STRING = r'"(?:[^"\\]|\\.)*"'
_GRAPHQL_KEYS = {"query", "variables", "operationName", "extensions"}
_GRAPHQL_TOKEN = re.compile(rf'"""(?:\\"""|.)*?"""|{_STRING}|#[^\n\r]*|(\w+|[^\s,])', re.DOTALL)


def only_reads(method: str, url: str, body: str = "") -> bool:
    """Tell whether a request changes nothing. `body` is as much of it as is known, with UNKNOWN_WORD for the rest."""
    method = method.upper()
    if method in _READING_METHODS:
        return True
    address, _, query = url.partition("#")[0].partition("?")
    path = _path(address)
    if (method in _READS and _READS[method].search(path)) or _is_kubernetes_dry_run(method, path, query, body):
        return True
    if method != "POST":
        return False
    if (document := _json(body)) is not None:
        batch = document if isinstance(document, list) else [document]
        return _asks_for_token(path, document) or (bool(batch) and all(map(_is_graphql_query, batch)))
    if path.endswith("/graphql") and _is_graphql_query({"query": body}):
        return True
    form = {name: values[-1] for name, values in parse_qs(f"{query}&{body}").items()}
    return bool(
        _asks_for_token(path, form)
        or _STS_ACTION.fullmatch(form.get("Action", ""))
        or _PROMETHEUS_QUERY.search(path)
        or (_PROMETHEUS_LISTS.search(path) and form.keys() & {"match[]", "start", "end"})
    )


def may_only_read(method: str, url: str, body: str) -> bool:
    """Tell whether a request that is not known to read could turn out to, once its unknown parts are known."""
    address, _, query = url.partition("?")
    if UNKNOWN_WORD in query or re.fullmatch(rf"(\w+://)?({UNKNOWN_WORD}|[:/])+", address):
        return True
    if method.upper() != "POST":
        return False
    document = _json(body)
    if isinstance(document, dict):  # Only an unknown key, or an unknown query, can make it a read.
        body = f"{list(document)} {document.get('query') if document.keys() <= _GRAPHQL_KEYS else ''}"
    return UNKNOWN_WORD in body or UNKNOWN_WORD in _path(address).rpartition("/")[2]


def _path(address: str) -> str:
    """Return what follows the host, which may be an unknown word, and may lack its scheme as it does for curl."""
    return normalised("/" + re.sub(r"^\w+://", "", address).partition("/")[2])


def _json(body: str) -> object:
    """Return the object or the list that the body holds, with null for each unknown value. Else return None."""
    if not body.lstrip().startswith(("{", "[")):
        return None
    if UNKNOWN_WORD in body:
        body = re.sub(f"({_STRING})|{UNKNOWN_WORD}", lambda found: found[1] or "null", body)
    try:
        return json.loads(body, strict=False)
    except (ValueError, RecursionError):
        return None


def _asks_for_token(path: str, fields: object) -> bool:
    """Tell whether this is OAuth's token request. Registering a client names a grant type too, at another path."""
    return isinstance(fields, dict) and "grant_type" in fields and bool(re.search(r"(?i)token[^/]*$|^/$", path))


def _is_kubernetes_dry_run(method: str, path: str, query: str, body: str) -> bool:
    if not _KUBERNETES_OBJECT.search(path) or _KUBERNETES_STREAM.search(path):
        return False
    if method == "DELETE" and body:  # The server then takes its options from the body alone.
        options = _json(body)
        return isinstance(options, dict) and options.get("dryRun") == ["All"]
    return parse_qs(query).get("dryRun") == ["All"]


def _is_graphql_query(request: object) -> bool:
    """Tell whether this is a GraphQL request, and the operation that it would run is no mutation."""
    if not (isinstance(request, dict) and request.keys() <= _GRAPHQL_KEYS and isinstance(request.get("query"), str)):
        return False
    operations = [words for words in _graphql_definitions(request["query"]) if words[0] != "fragment"]
    chosen = [words for words in operations if words[1:2] == [request.get("operationName")]] or operations
    return bool(chosen) and all(words[0] in ("query", "subscription", "{") for words in chosen)


def _graphql_definitions(document: str) -> list[list[str]]:
    """Return the words of each definition up to its opening brace, or nothing if the text is not GraphQL."""
    definitions: list[list[str]] = []
    words: list[str] = []
    braces = parentheses = 0
    for token in filter(None, _GRAPHQL_TOKEN.findall(document)):
        parentheses += {"(": 1, ")": -1}.get(token, 0)
        if parentheses or token == ")":
            continue
        if not re.fullmatch(r"\w+|[{}:.@]", token):
            return []
        if not braces:
            words.append(token)
        braces += {"{": 1, "}": -1}.get(token, 0)
        if token == "}" and not braces:
            definitions.append(words)
            words = []
    return [] if words or parentheses else definitions
