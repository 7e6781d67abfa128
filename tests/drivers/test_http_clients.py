"""HTTP clients and botocore, against a server on loopback that notes what reaches it."""

import pytest

from support.servers import recording_server

pytestmark = pytest.mark.service

SETUP = """import http.client, io, json, urllib.request, httpx, requests, urllib3
QUERY, MUTATION = {"query": "{ orders { id } }"}, {"query": "mutation { purge }"}
session, client, later = requests.Session(), httpx.Client(base_url=url), httpx.AsyncClient(base_url=url)
pool = urllib3.PoolManager(maxsize=1, block=True)
raw = http.client.HTTPConnection(url.removeprefix("http://"))
def encoded(body): return json.dumps(body).encode()"""
POSTS = [
    "session.post(url + path, json=body)",
    "requests.request('post', url + path, data=json.dumps(body))",
    "requests.post('http://127.0.0.1:1' + path, json=body, proxies={'http': url})",
    "pool.request('POST', url + path, json=body, pool_timeout=5)",
    "urllib.request.urlopen(url + path, encoded(body)).close()",
    "raw.request('POST', path, body=encoded(body)); raw.getresponse().read()",
    "client.post(path, json=body)",
    "client.send(client.build_request('POST', path, content=encoded(body)))",
    "await later.post(path, json=body)",
]
WRITES = [
    "session.delete(url + '/orders/1')",
    "session.post(url + '/graphql', data=io.BytesIO(encoded(MUTATION)))",
    "client.post('/graphql', content=iter([encoded(MUTATION)]))",
    "raw.putrequest('PUT', '/orders'); raw.endheaders()",
    "async with later.stream('PATCH', '/orders'): pass",
]
ROLE = b"""<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b
</SecretAccessKey><SessionToken>c</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>
</AssumeRoleResult></AssumeRoleResponse>"""


def answer(path, body):
    if "AssumeRole" in body:
        return ROLE
    return b"<a/>" if "Action=" in body or path.startswith("/bucket") else b"{}"


@pytest.fixture
def seen(cells):
    with recording_server(answer) as (cells.names["url"], requests):
        cells.read(SETUP)
        yield requests
        cells.read("session.close(); client.close(); await later.aclose(); pool.clear(); raw.close()")


@pytest.mark.parametrize("post", POSTS)
def test_a_post_is_judged_by_its_path_and_its_body(cells, seen, post):
    cells.refused(f"path, body = '/graphql', MUTATION\n{post}")
    cells.refused(f"path, body = '/orders', {{}}\n{post}")
    assert seen == []
    cells.read(f"path, body = '/graphql', QUERY\n{post}")
    cells.read(f"path, body = '/oauth/token', {{}}\n{post}")
    cells.step(f"path, body = '/graphql', MUTATION\n{post}")
    assert ["mutation" in body for _, _, body in seen] == [False, False, True]


def test_other_writes_are_refused_until_a_version_1_run(cells, seen):
    for body in WRITES:
        cells.refused(body)
    assert seen == []
    cells.open_run(1)
    cells.read(WRITES[0])
    assert seen == [("DELETE", "/orders/1", "")]


def test_the_fork_of_httpx_is_watched(cells, seen):
    pytest.importorskip("httpx2")
    cells.refused("import httpx2; httpx2.delete(url)")
    assert seen == []


@pytest.mark.parametrize("library", ["requests", "httpx"])
def test_a_refusal_shows_no_password_and_no_query(cells, seen, library):
    message = cells.refused(f"{library}.put(url.replace('//', '//ada:hunter2@') + '/orders?key=hunter2', data={{}})")
    assert ("/orders`" in message, "hunter2" in message) == (True, False)


def test_a_mock_transport_sends_nothing_and_passes(cells, seen):
    mocked = "httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(204)))"
    assert cells.read(f"{mocked}.delete(url).status_code") == 204


def test_botocore_is_judged_by_operation(cells, seen, tmp_path, monkeypatch):
    keys = "aws_access_key_id = a\naws_secret_access_key = b"
    role = "role_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = base"
    (tmp_path / "config").write_text(f"[profile base]\n{keys}\n[profile reader]\n{role}\n")
    for name, value in {
        "CONFIG_FILE": tmp_path / "config",
        "SHARED_CREDENTIALS_FILE": tmp_path / "none",
        "ENDPOINT_URL": cells.names["url"],
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", str(value))
    cells.read(
        "import boto3; aws = boto3.Session(profile_name='reader', region_name='eu-west-1')\n"
        "ec2, s3, table = (aws.client(name, endpoint_url=url) for name in ('ec2', 's3', 'dynamodb'))"
    )
    for body in (
        "getattr(ec2, 'terminate_instances')(InstanceIds=['i-1'], DryRun=False)",
        "aws.resource('s3', endpoint_url=url).Object('bucket', 'key').delete()",
        "s3.upload_fileobj(io.BytesIO(b'data'), 'bucket', 'key')",
        "table.execute_statement(Statement='DELETE FROM orders')",
    ):
        assert "is not one of AWS's reading calls" in cells.refused(body)
    assert seen == []
    cells.read("ec2.describe_instances(); ec2.terminate_instances(InstanceIds=['i-1'], DryRun=True)")
    cells.read("table.scan(TableName='orders'); table.execute_statement(Statement='SELECT * FROM orders')")
    cells.read("list(s3.get_paginator('list_objects_v2').paginate(Bucket='bucket'))")
    cells.step("s3.delete_object(Bucket='bucket', Key='key'); ec2.close(); s3.close(); table.close()")
    assert [method for method, _, _ in seen] == [*["POST"] * 5, "GET", "DELETE"]
