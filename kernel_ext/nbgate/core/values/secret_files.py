"""The secrets in a file that a grant binds. The approver must still be able to read the rest, above all its code."""

import re
from collections.abc import Iterator

from nbgate.core.values.secret_parts import (
    Part,
    looks_like_a_password,
    names_a_secret,
    secrets_in,
    secrets_of_environment,
)

_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----", re.DOTALL)
_ONLY_LOGINS = re.compile(r"\.?(pgpass|netrc|htpasswd)|credentials|.*\.key")
_SETTINGS = re.compile(r"\.env(\..*)?|.*\.(env|cnf|ini|properties|tfvars)")
# A whole line that gives a name a literal. What a `$`, a brace or a call fills in is code.
_SETTING = re.compile(
    r"""(?m)^[ \t]*(?:export +|- +)?["']?([\w.-]+)["']? *([=:]) *"""
    r"""(?:'([^\s'$`{<(]\S*?)'|"([^\s$`{<(]+?)"|(?!["'])([^\s$`{<(]+?))[,;]? *$"""
)
_LITERAL = r"""([^\s$`{<(\["';,]+)(?=["';,\s]|$)"""
# A name and its value anywhere in a line, as in redis.conf, in nginx's headers, or after curl's -H.
_DIRECTIVE = re.compile(rf"""(?<![\w.-])(?=([\w.-]+):?[ \t]+["']?(?:(?i:bearer|basic|token) )?{_LITERAL})""")
PASSWORD_FLAG = re.compile("--?(?:password|pass|token|api-key)")
_OPTIONS = (
    f" {PASSWORD_FLAG.pattern} ",
    r"""\bcurl\b.{0,300} (?:-u|--user) ["']?[^\s:]+:""",
    r"\b(?:mysql|mariadb)\w*\b.{0,300} -p",
    r"\bredis-cli\b.{0,300} -a ",
    r"""(?:(?i:\bsetuser)|(?m:^user)) .{0,300} ["'\\]?>""",
    r"(?i:\bidentified (?:with \S+ )?by )",
)
_IN_A_COMMAND = re.compile(f"""(?:{"|".join(_OPTIONS)})["']?{_LITERAL}""")
_SIGNS = (
    *("pass", "pw", "psk", "pin", "secret", "token", "key", "auth", "cred", "cookie", "sig"),
    *("://", "@tcp(", "@unix(", ":5432:", ":*:"),
    *("curl", "mysql", "mariadb", "redis-cli", "user ", "\0-p", "identified"),
)
_PGPASS = re.compile(r"(?m)^[\w.*/-]+:(?:5432|\*):[\w*-]+:[\w.@*-]+:([^\s:]{4,})$")
_SECRET_DATA = re.compile(r"(?m)^(?:data|stringData):\n((?:[ \t].*\n?)+)")


def has_a_sign(text: str) -> bool:
    """Tell quickly whether anything in a text may announce a secret. Most texts have no such sign."""
    return any(map(text.lower().__contains__, _SIGNS))


def secrets_in_file(name: str, text: str) -> Iterator[Part]:
    """Yield a file's private keys, a Kubernetes Secret's data, and the values that its own names call secrets."""
    if _ONLY_LOGINS.fullmatch(name):
        yield from secrets_in("key", text)
    if not has_a_sign(text):
        return
    yield from (("password", value) for value in _PGPASS.findall(text) if looks_like_a_password(value, ""))
    for key in _PRIVATE_KEY.findall(text):
        yield from secrets_in("private_key", key)
    for document in re.split(r"(?m)^---", text):
        if re.search(r"(?m)^kind: *Secret\s*$", document):
            yield from (part for data in _SECRET_DATA.findall(document) for part in secrets_in("data", data + "\n"))
    for key, sign, *quoted, bare in _SETTING.findall(text):
        value, may_be_code = "".join([*quoted, bare]), bare and sign == "="
        # Outside a file of settings, `secret: db-login` more likely names one, and `token = argv[1]` fetches one.
        is_evident = "[" not in bare and looks_like_a_password(value, "secret" if may_be_code else key)
        if "://" in value or (names_a_secret(key) and (_SETTINGS.fullmatch(name) or is_evident)):
            yield from secrets_of_environment({key: value})
    for key, value in _DIRECTIVE.findall(text):
        if names_a_secret(key) and looks_like_a_password(value):
            yield from secrets_of_environment({key.strip("-").replace("-", "_"): value})
    yield from passwords_in_commands(text)


def passwords_in_commands(text: str) -> Iterator[Part]:
    """Yield the passwords that the commands in a text are given."""
    yield from (("password", value) for value in _IN_A_COMMAND.findall(text) if looks_like_a_password(value, ""))
