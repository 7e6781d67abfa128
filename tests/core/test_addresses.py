import pytest

from nbgate.core.values.addresses import address_in, beyond_the_address
from nbgate.core.values.secret_files import secrets_in_file


@pytest.mark.parametrize(
    ("secret", "address"),
    [
        ("postgresql://app:Zq/8?1@db1:5432/shop", "host db1:5432, database shop"),
        ("postgresql://app:Zq81@db1/shop?options=-csearch_path%3Deu", "host db1, database shop, search_path eu"),
        ("postgresql://db1/shop?user=app@srv&password=Tr0ub@dor-Zq81", "host db1, database shop"),
        ("postgresql://app:12;x=Zq81@db1/shop", ""),
        ("mongodb://app:Zq81@a:1,b:2/shop", "host a:1,b:2, database shop"),
        ("jdbc:sqlserver://db1:1433;databaseName=shop;password=Zq81", "host db1:1433, databaseName shop"),
        ("jdbc:db2://h:50000/shop:user=a;password=Zq81;", "host h:50000, database shop"),
        ("redis://cache:6379,password=Zq81", "host cache:6379"),
        ("redis://:Zq81@cache/0?db=3", "host cache, database 0, db 3"),
        ("https://bot:aB3dEZq81/fG7h@git.test/repo.git", "host git.test"),
        ("slack://T00AAA/B00BBB/Zq81", ""),
        ("host=db1 dbname=postgres password=postgres", "host db1, dbname postgres"),
        ('{"endpoint": "https://hooks.test/services/Zq81?sig=Zq81", "port": 1}', "host hooks.test, port 1"),
        ('{"passwords": {"database": "Zq81"}, "api_keys": {"server": "Zq81"}}', ""),
        ("Zq81x7Kp", ""),
        ("https://hooks.test/a/b@Zq81x7Kp", "host hooks.test"),
        ("postgresql://app:Zq@81x;a=bc@db1/shop", ""),
        ("host=db1 password='a b,db=Zq81' dbname=shop", "host db1, dbname shop"),
        ("postgres://postgres:postgres@postgres-eu/shop", "host postgres-eu, database shop"),
        ('{"host": "db1", "password": {"db": "Zq81"}, "credentials": {"server": "Zq81"}}', "host db1"),
        ("pover://u:x@Zq81x7Kp", ""),
        ("nats://app:Zq81@bus:4222", "host bus:4222"),
        ("redis+socket:///run/redis.sock", ""),
    ],
)
def test_a_secret_s_address_holds_no_part_of_its_login(secret, address):
    assert address_in(secret) == address


@pytest.mark.parametrize(
    "template",
    [
        "postgres://postgres:postgres@postgres-PLACE:5432/app",
        "postgresql://USER:PASSWORD@/app?host=/cloudsql/acme:eu:PLACE",
        "postgresql://db1/app?user=USER&password=PASSWORD&service=PLACE",
        "snowflake://USER:PASSWORD@acme/db?warehouse=PLACE",
        "trino://USER:PASSWORD@lake/PLACE",
        "sqlite:////srv/PLACE.db",
        "s3://PLACE/backups",
        "https://USER:PASSWORD@PLACE.test/hooks/PASSWORD",
        r"Server=db1\PLACE;Database=app;User ID=USER;Password=PASSWORD",
        "Server=PLACE;User Id=USER;Password=a&PASSWORD",
        "postgresql://USER:8412/PASSWORD@PLACE/app",
        "DB_HOST=db1\nDATABASE_URL=postgres://USER:PASSWORD@PLACE/app",
        "region=PLACE\naws_access_key_id=USER\naws_secret_access_key=PASSWORD",
        "mssql+pyodbc:///?odbc_connect=Server%3DPLACE%3BUID%3DUSER%3BPWD%3DPASSWORD",
        "AccountName=PLACE;AccountKey=PASSWORD==",
        "host=/var/run/PLACE dbname=app user=USER password='PASSWORD'",
        '{"credentials": {"host": "PLACE", "user": "USER", "password": "PASSWORD"}, "lease_id": "PASSWORD"}',
        '{"hosts": ["db1", "PLACE"], "password": "PASSWORD"}',
        '{"subscription_id": "PLACE", "client_secret": "PASSWORD"}',
    ],
)
def test_whatever_its_form_another_place_is_noticed_and_another_login_is_not(template):
    def bound(place, user, password):
        secret = template.replace("PLACE", place).replace("USER", user).replace("PASSWORD", password)
        assert password not in address_in(secret)
        return address_in(secret), beyond_the_address(secret)

    assert bound("blue", "ann", "Zq81x7Kp") == bound("blue", "bob", "Yw52m3Lr") != bound("green", "bob", "Yw52m3Lr")


@pytest.mark.parametrize(
    ("name", "line", "password"),
    [
        ("values.yaml", "password: Tiger42_Moon77", "Tiger42_Moon77"),
        ("values.yaml", "password: correct-horse-battery-staple", "correct-horse-battery-staple"),
        ("values.yaml", "password: Admin@123", "Admin@123"),
        ("deploy.sh", "DB_PASSWORD='Xk2[9d$q(0z'", "Xk2[9d$q(0z"),
        ("db.env", "DB_PASSWORD=Xk2[9dLq0z", "Xk2[9dLq0z"),
        ("values.yaml", "password: Xk2'9dLq0z", "Xk2'9dLq0z"),
        ("db.env", r'DB_PASSWORD="Xk2\"9dLq0z"', r"Xk2\"9dLq0z"),
        ("db.env", "API_KEY_SECURE=Zq81x7Kp", "Zq81x7Kp"),
    ],
)
def test_a_password_is_one_though_it_is_made_of_words_or_has_signs(name, line, password):
    assert {secret for _, secret in secrets_in_file(name, line + "\n")} == {password}


@pytest.mark.parametrize(
    "line",
    [
        "kubectl delete secret payments-db-credentials-prod",
        "gcloud auth activate-service-account",
        "token = sys.argv[1]",
        "password = legacy_password_hash_v2",
        "existingSecret: payments-postgresql-credentials",
        "token_created: 1767225600",
    ],
)
def test_code_and_the_names_of_secrets_stay_readable_in_a_file(line):
    assert list(secrets_in_file("a.txt", line + "\n")) == []
