import base64
import json

import pandas as pd
import pytest

from nbgate.core.values import trees, withholding
from nbgate.core.values.masking import Masker
from nbgate.core.values.secret_parts import names_a_secret, secrets_in, secrets_of_environment

SECRET_NAMES = """password PGPASSWORD MYSQL_PWD db_pwd new_password apiKey OPENAI_API_KEY CI_JOB_TOKEN GITHUB_TOKEN
    AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE client_secret private_key REDISCLI_AUTH requirepass DB_PASS passphrase
    VAULT_SECRET_ID DB_PASSWORD_PROD token2 Authorization client-key-data passwords tokens credentials pin
    DB_PASSWORD_READONLY_USER API_TOKEN_STAGING_ENV AZURE_STORAGE_KEY AccountKey AUTH_TOKEN"""
OTHER_NAMES = """PWD OLDPWD TOKEN_FILE PGPASSFILE TOKENIZERS_PARALLELISM SSH_AUTH_SOCK AWS_ACCESS_KEY_ID token_uri key
    max_tokens use_token password_min_length secret_name passed bypass author primary_key password_encryption
    GIT_ASKPASS private_key_id host token_expires_at PasswordAuthentication _ keys AUTH_IMAGE AUTH_COMMIT VERSION_PIN
    IMAGE_PULL_SECRET SECRET_ID TOKEN_REFRESH_URL"""


def test_a_name_says_whether_it_holds_a_secret():
    assert [name for name in SECRET_NAMES.split() if not names_a_secret(name)] == []
    assert [name for name in OTHER_NAMES.split() if names_a_secret(name)] == []


@pytest.mark.parametrize(
    "value",
    [
        *({name: "xK3vq9Zt"} for name in SECRET_NAMES.split()),
        ["https://app:xK3vq9Zt@db"],
        ["sv=1&sig=xK3vq9Zt"],
        ["app:xK3vq9Zt@tcp(db)/shop?tls=true"],
        [b"PASSWORD=xK3vq9Zt"],
        ("set -e\nmysql -u app -pxK3vq9Zt",),
    ],
    ids=str,
)
def test_the_quick_search_of_a_whole_value_overlooks_no_named_secret(value):
    assert "xK3vq9Zt" in [secret for _, secret in withholding.named_secrets("rows", trees.encode(value))]


@pytest.mark.parametrize(
    "value",
    [
        "CREATE USER app@'%' IDENTIFIED BY 'xK3vq9Zt';\n",
        "ALTER USER app IDENTIFIED WITH caching_sha2_password BY 'xK3vq9Zt';\n",
        'redis-cli ACL SETUSER app on ">xK3vq9Zt" +ping\n',
        "port 6379\nuser app on >xK3vq9Zt ~* +@all\n",
        ["masteruser", "", "masterauth", "xK3vq9Zt", "requirepass", "", "maxmemory-policy", "allkeys-lru"],
        "requirepass\nxK3vq9Zt\n",
        [["maxmemory", "0"], ["password", "xK3vq9Zt"]],
        ["primaryauth", "xK3vq9Zt"],
        "db1:5432:shop:app:xK3vq9Zt\n",
        ["appctl", "--port", 8080, "-password", "xK3vq9Zt"],
        "name\nmymaster\nauth-pass\nxK3vq9Zt\n",
        [b"requirepass", b"xK3vq9Zt"],
    ],
)
def test_a_password_is_evident_as_databases_spell_it(value):
    assert {secret for _, secret in withholding.evident_secrets("", trees.encode(value))} == {"xK3vq9Zt"}


def test_a_passphrase_is_evident_and_the_name_of_a_secret_is_not():
    value = {"password": "correct-horse-battery-staple", "dsn": "pg://u:Tiger42_Moon77@h", "secret": "payments-db-v2"}
    found = {secret for _, secret in withholding.evident_secrets("", value)}
    assert found == {"correct-horse-battery-staple", "Tiger42_Moon77"}


def test_a_name_that_merely_follows_the_word_password_is_no_secret():
    values = (
        {"password": None, "session_timeout_in_seconds": 3},
        ["password", "password_reset_sent_at"],
        ["api-token", "default-token-x7k2p"],
    )
    assert [withholding.evident_secrets("", value) for value in values] == [[], [], []]
    assert withholding.evident_secrets("", ["requirepass", "XkQvmZtRwpLbNsYe"]) == [("password", "XkQvmZtRwpLbNsYe")]


@pytest.mark.parametrize(
    "value",
    [
        "kubectl get secret tls2024 -n prod",
        "db1:5432:orders:app:primary\n",
        ["gcloud", "secrets", "versions", "access", "--secret", "db-login"],
        ["helm", "upgrade", "--pass-credentials", "web01"],
    ],
)
def test_a_command_s_names_and_an_inventory_are_no_secrets(value):
    assert list(withholding.named_secrets("value", value)) == []


def test_the_pieces_into_which_a_parser_may_cut_a_url_s_password_are_secrets():
    found = {secret for _, secret in secrets_in("url", "redis://:Yb7Kq2Lm9Xw/Nc8Vd3Hs6Ju@cache:6379/0")}
    assert found == {"Yb7Kq2Lm9Xw/Nc8Vd3Hs6Ju", "Yb7Kq2Lm9Xw", "Nc8Vd3Hs6Ju"}


def test_code_that_looks_a_password_up_stays_readable():
    source = """connect(password=os.environ["DB_LOGIN"])\nconnect("host=db password=xK3vq9Zt")"""
    assert withholding.without_secret_literals(source) == source.replace("xK3vq9Zt", "<withheld>")


ORDINARY = {
    "host": "localhost",
    "port": 5432,
    "type": "service_account",
    "user": "postgres",
    "replica": "db01.internal.example.com:5432",
    "region": "eu-central-1",
    "token_uri": "https://oauth2.googleapis.com/token",
    "client_email": "deploy@my-project.iam.gserviceaccount.com",
    "sslmode": "verify-full",
    "since": "2024-05-01T10:00:00Z",
    "data": "/var/lib/postgresql/16/main",
    "use_password": "always",
    "auth": "none",
    "proxy_auth": "basic",
    "memory": "512Mi",
    "on": True,
}
CASES = [
    (ORDINARY, []),
    (json.dumps(ORDINARY, indent=1), []),
    ("".join(f"{key}: {value}\n" for key, value in ORDINARY.items()), []),
    ({**ORDINARY, "password": "admin"}, ["admin"]),
    (json.dumps({"db": {"password": "admin", "pin": 1234, "other": "Xk29fjq0"}}), ["admin", "1234", "Xk29fjq0"]),
    ({"alice": "hunter22", 7: "correct-horse-battery-staple"}, ["hunter22", "correct-horse-battery-staple"]),
    ({"passwords": {"alice": "swordfish", "type": "plain"}}, ["swordfish"]),
    ([{"name": "DB_PASSWORD", "value": "admin"}, {"name": "MODE", "value": "primary"}], ["admin"]),
    ([("password", "admin"), ("host", "localhost")], ["admin"]),
    ({"password": base64.b64encode(b"swordfish").decode()}, ["c3dvcmRmaXNo", "swordfish"]),
    ({"Authorization": "Bearer abcdefgh"}, ["Bearer abcdefgh", "abcdefgh"]),
    ({"url": "postgresql://app:p%40ss@db.example.com:5432/app"}, ["p%40ss", "p@ss"]),
    ({"url": "https://hooks.example.com/services/Xk29fjq0Lm"}, ["Xk29fjq0Lm"]),
    (b"# The app\nexport DB_PASSWORD='a b c'\nHOST=localhost\nSALT=Xk29fjq0 # old\n", ["a b c", "Xk29fjq0"]),
    ("[client]\nuser = root\npassword = admin\n", ["admin"]),
    ("db:\n  host: localhost\n  password: admin\n  more:\n    - Xk29fjq0\n", ["admin", "Xk29fjq0"]),
    (b"\0a\nb\xff", ["\0a\nb\udcff"]),
    ("port 6379\nrequirepass admin\n", ["admin"]),
    ("localhost:5432:app:app:admin\n*:*:*:root:toor\n", ["admin", "toor"]),
    ("machine example.com\nlogin me password admin\n", ["admin"]),
    ("<server>\n<id>central</id><password>admin</password>\n</server>", ["admin"]),
    (pd.DataFrame({"user": ["alice", "bobby"], "password": ["admin", "toor"]}), ["admin", "toor"]),
    (pd.DataFrame({"user": ["alice"] * 1000, "password": ["admin"] * 1000}), ["admin"]),
    (pd.Series(["admin"], name="password"), ["admin"]),
]


@pytest.mark.parametrize(("value", "expected"), CASES, ids=range(len(CASES)))
def test_the_secrets_in_a_value_are_found_and_its_ordinary_words_are_left(value, expected):
    found = {secret for _, secret in secrets_in("conf", trees.encode(value))}
    assert found - {"Xk29fjq0 # old"} == set(expected)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("PGPASSWORD", "postgres", ["postgres"]),
        ("DATABASE_URL", "postgres://app:admin@localhost/app", ["admin"]),
        ("REDIS_URL", "redis://:admin@localhost:6379/0", ["admin"]),
        ("REMOTE", "https://ghp_Xk29fjq0Lm@example.com/a.git", ["ghp_Xk29fjq0Lm"]),
        ("DSN", "host=localhost password='a b c' dbname=app", ["a b c"]),
        ("ODBC", "Server=db;Uid=app;PWD={ad;min};", ["ad;min"]),
        ("JDBC", "jdbc:postgresql://db/app?user=app&password=admin", ["admin"]),
        ("GO_DSN", "app:admin@tcp(db:3306)/app", ["admin"]),
        ("AWS_SECRET_ACCESS_KEY", "/Xk29fjq0Lm/8sJq2", ["/Xk29fjq0Lm/8sJq2"]),
        ("REMOTE", "ssh://git@example.com:22/a.git", []),
        ("REGISTRY", "https://example.com:8443/@scope/name", []),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/tmp/gha-creds-8f3a9c1d.json", []),
        ("TOKEN_FILE", "/run/Xk29fjq0", []),
        ("PWD", "/home/me", []),
        ("TOKENIZERS_PARALLELISM", "false", []),
        ("SEND_TOKEN", "false", []),
        ("BUILD", "Xk29fjq0Lm", []),
    ],
)
def test_the_secrets_of_the_environment(name, value, expected):
    assert {secret for _, secret in secrets_of_environment({name: value})} == set(expected)


@pytest.mark.parametrize("name", ["cfg", "creds"])
@pytest.mark.parametrize(
    "value", ["db1:5432:app:app:swordfish", ["user: app", "password: swordfish"], "AccountName=a;AccountKey=swordfish"]
)
def test_a_single_line_is_taken_apart_whatever_its_snapshot_is_called(name, value):
    assert "swordfish" in [secret for _, secret in secrets_in(name, value)]


def test_a_cloud_s_host_name_and_a_service_s_version_are_no_secrets():
    assert list(secrets_in("db", {"host": "orders.c9akciq32xyz.eu-west-1.rds.test", "auth": "v2.14.3"})) == []


@pytest.mark.parametrize(
    ("secret", "spelt"),
    [("Old/Kq 2+Xv5", "Old%2FKq 2+Xv5"), ("Old/Kq&2+Xv5", "Old%2FKq&2+Xv5"), ("Tr0ub&Zk8!v", r"Tr0ub\&Zk8\!v")],
    ids=["SQLAlchemy", "httpx", "printf %q"],
)
def test_a_secret_is_masked_where_only_some_of_its_signs_are_escaped(secret, spelt):
    masker = Masker()
    masker.declare("pw", secret)
    assert masker.mask(f"ops:{spelt}@db") == "ops:<secret pw>@db"


def test_a_token_is_withheld_wherever_its_dashes_fall_and_a_long_name_is_not():
    names = "payments-api-7d9f8b6c5d-x2k4p AmazonEC2ContainerRegistryReadOnly idx_orders_2024_customerId"
    assert withholding.without_random_words(names) == names
    assert withholding.without_random_words("NU7ewsyzTN4_v89a8hLngJWm") == "<withheld: 24 characters>"
