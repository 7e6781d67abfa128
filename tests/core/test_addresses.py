import pytest

from nbgate.core.values.addresses import address_in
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
    ],
)
def test_a_secret_s_address_holds_no_part_of_its_login(secret, address):
    assert address_in(secret) == address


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
