"""The readers for HTTP clients. Each works out the request that its arguments make, and `http` judges that."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote_plus, urlencode

from nbgate.core.tiers import http
from nbgate.core.tiers.calls import Call
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier, joined
from nbgate.core.tiers.rules import read_arguments

_CURL_DATA = ("-d", "--data", "--data-ascii", "--data-binary", "--json")  # These read `@file`.
_METHOD_OVERRIDE = re.compile(r"x-(?:http-)?method(?:-override)?:\s*(\w+)", re.IGNORECASE)
_RAW_PROTOCOLS = ("telnet://", "gopher://", "gophers://", "dict://")  # They send any text to any server.
_HTTPIE_ITEM = re.compile(r"(.*?)(:=@|=@|==|:=|=|@|:|;)(.*)", re.DOTALL)


def _request_effect(call: Call, method: str, urls: Sequence[str], body: str, files: Sequence[str] = ()) -> Effect:
    """Return the effect of sending one request to each URL. `files` are where its body comes from."""
    method = method.upper()
    if UNKNOWN_WORD in method.lower():
        return call.effect(Tier.UNKNOWN, "uses a method that is not known yet")
    if all(http.only_reads(method, url, body) for url in urls or [""]):
        return call.reads()
    return call.effect(Tier.T3, f"sends a {method} request", files)


def _overridden(method: str, headers: Sequence[str]) -> str:
    """Return the method that the server acts on, which a header may replace."""
    overrides = [found[1] for header in headers if (found := _METHOD_OVERRIDE.match(header))]
    return (overrides or [method])[-1]


def _content(call: Call, path: str) -> str:
    """Return what a file holds, which is known only for standard input."""
    return call.stdin.text if path == "-" and call.stdin and call.stdin.text is not None else UNKNOWN_WORD


def curl(call: Call) -> list[Effect]:
    """Classify each of curl's requests. `--next` starts another, with options of its own."""
    parts: list[list[str]] = [[]]
    for word in call.words:
        if word in ("--next", "-:"):
            parts.append([])
        else:
            parts[-1].append(re.sub(r"^--expand-", "--", word))
    if call.arguments.has("--expand-*"):
        parts = [[re.sub(r"\{\{[\w:]+\}\}", UNKNOWN_WORD, word) for word in part] for part in parts]
    return [_curl_request(replace(call, arguments=read_arguments(part, [call.rule]))) for part in parts]


def _curl_request(call: Call) -> Effect:
    given = call.arguments
    if given.has("-T", "--upload-file"):
        implied = "PUT"
    elif given.has("-d", "-F", "--data*", "--form", "--form-string", "--json") and not given.surely_has("-G", "--get"):
        implied = "POST"
    else:
        implied = "GET"
    method = _overridden((given.values("-X", "--request") or [implied])[-1], given.values("-H", "--header")).upper()
    urls = call.operands + given.values("--url")
    files = [body[1:] for body in given.values(*_CURL_DATA) if body.startswith("@")]
    effect = _request_effect(call, method, urls, _curl_body(call), files)
    if configs := given.values("-K", "--config"):
        effect = call.effect(Tier.UNKNOWN if method == "GET" else Tier.T3, "takes its request from a file", configs)
    elif effect.tier is Tier.T0 and (given.has("-Q", "--quote") or any(u.startswith(_RAW_PROTOCOLS) for u in urls)):
        effect = call.effect(Tier.UNKNOWN, "sends commands of its own to the server")
    saved = given.values("-o", "--output")
    if given.has("-O", "--remote-name", "--remote-name-all"):
        saved += [url.partition("?")[0].rpartition("/")[2] or UNKNOWN_WORD for url in urls]
    folder = joined(call.folder, "".join(given.values("--output-dir")[-1:])) or call.folder
    return effect.writing(joined(folder, path) for path in saved)


def _curl_body(call: Call) -> str:
    pieces = []
    for name, value in call.arguments.flags:
        text = value or ""
        if name in _CURL_DATA and text.startswith("@"):
            pieces.append(_content(call, text[1:]))
        elif name in (*_CURL_DATA, "--data-raw"):
            pieces.append(text)
        elif name in ("--data-urlencode", "-F", "--form", "--form-string"):
            key, equals, content = text.partition("=")
            pieces.append(f"{key}={quote_plus(content, errors='replace')}" if equals else UNKNOWN_WORD)
    return ("" if call.arguments.has("--json") else "&").join(pieces)


def wget(call: Call) -> list[Effect]:
    """Classify wget's request, with the files that it saves."""
    given = call.arguments
    files = given.values("--post-file", "--body-file")
    method = (given.values("--method") or ["POST" if given.has("--post-data", "--post-file") else "GET"])[-1]
    body = UNKNOWN_WORD if files else "".join(given.values("--post-data", "--body-data")[-1:])
    effect = _request_effect(call, _overridden(method, given.values("--header")), call.operands, body)
    if effect.tier is Tier.T0 and re.search("post|method", " ".join(given.values("-e", "--execute")), re.IGNORECASE):
        effect = call.effect(Tier.UNKNOWN, "takes its request from a setting")
    saved = given.values("-O", "--output-document")[-1:]
    if not saved and not given.surely_has("--spider"):
        saved = given.values("-P", "--directory-prefix")[-1:] or ["."]
    return [effect.writing(joined(call.folder, path) for path in saved)]


def httpie(call: Call) -> list[Effect]:
    """Classify `http [METHOD] URL [ITEM ...]`. Without a method, data makes it a POST."""
    given, words, method = call.arguments, call.operands, ""
    items_follow = len(words) > 1 and bool(re.match(r"[\w-]+(=|:=|:(?!//|\d))", words[1]))
    if len(words) > 1 and (words[0].isalpha() or (words[0] == UNKNOWN_WORD and not items_follow)):
        method, words = words[0], words[1:]
    fields: dict[str, object] = {}
    for item in words[1:]:
        found = _HTTPIE_ITEM.fullmatch(item)
        if not found:
            fields[item] = UNKNOWN_WORD
        elif found[2] not in ("==", ":", ";"):
            fields[found[1]] = found[3] if found[2] == "=" else UNKNOWN_WORD
    body = "".join(given.values("--raw"))
    if fields:
        body = urlencode(fields, errors="replace") if given.has("-f", "--form") else json.dumps(fields)
    elif call.stdin and not given.has("-I", "--ignore-stdin"):
        body = body or _content(call, "-")
    effect = _request_effect(call, _overridden(method or ("POST" if body else "GET"), words[1:]), words[:1], body)
    saved = given.values("-o", "--output") or ([UNKNOWN_WORD] if given.has("-d", "--download") else [])
    return [(call.reads() if given.surely_has("--offline") else effect).writing(joined(call.folder, p) for p in saved)]


def gh_api(call: Call) -> list[Effect]:
    """Classify `gh api`. Fields make it a POST, and for GraphQL all but two of them are variables."""
    given, endpoint = call.arguments, "".join(call.operands[:1])
    fields: dict[str, object] = {}
    for name, value in given.flags:
        if name in ("-f", "--raw-field", "-F", "--field"):
            key, _, text = (value or "").partition("=")
            fields[key] = _content(call, text[1:]) if name in ("-F", "--field") and text.startswith("@") else text
    inputs = given.values("--input")
    method = (given.values("-X", "--method") or ["POST" if fields or inputs else "GET"])[-1]
    if endpoint.strip("/") == "graphql":
        fields = {key: value for key, value in fields.items() if key in ("query", "operationName")}
    url = endpoint if "://" in endpoint else f"https://api.github.com/{endpoint.lstrip('/')}"
    return [_request_effect(call, method, [url], _content(call, inputs[-1]) if inputs else json.dumps(fields))]
