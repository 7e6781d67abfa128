"""redis-py against a real Redis."""

import pytest
import redis

from nbgate.core.model.records import Role
from support.servers import redis_server

pytestmark = pytest.mark.service

WRITES = [
    "r.set('k', 'hunter2')",
    "r.execute_command('del', 'k')",
    "r.execute_command(b'GETDEL', 'k')",
    "r.getex('k', ex=5)",
    "r.sort('numbers', store='sorted')",
    "r.execute_command('CONFIG SET', 'maxmemory-samples', 9)",
    "r.execute_command('REPLICAOF', 'NO', 'ONE')",
    "r.eval(\"return redis.call('del', 'k')\", 0)",
    "r.publish('orders', 'purge')",
    "r.client_kill_filter(_type='replica')",
    "r.slowlog_reset()",
    "r.acl_log_reset()",
    "r.set('--scan', '-h')",
    "r.acl_setuser('intruder')",
    "r.execute_command('NO.SUCH', 'k')",
    "r.pipeline().get('k').delete('k').execute()",
    "r.pipeline(transaction=False).get('k').set('x' * 9000, 'y' * 9000).execute()",
    "r.transaction(lambda pipe: (pipe.get('k'), pipe.multi(), pipe.delete('k')), 'k')",
    "await later.delete('k')",
    "await later.pipeline().get('k').incr('n').execute()",
]
READS = [
    "assert r.get('k') == b'v' and list(r.scan_iter('k')) and r.sort('numbers') == [b'1']",
    "r.info(), r.config_get('port'), r.client_list(), r.slowlog_get(), r.memory_usage('k'), r.object('encoding', 'k')",
    "r.acl_log(), r.get('--pipe'), r.lrange('numbers', 0, -1), r.mget('flushall', '')",
    "assert r.pipeline().get('k').ttl('k').execute() == [b'v', -1]",
    "assert r.get('\\r\\n*2\\r\\n$3\\r\\nDEL\\r\\n$1\\r\\nk') is None",
    "with r.pubsub() as news: news.subscribe('orders'); assert news.get_message(timeout=9)",
    "assert await later.pipeline().get('k').execute() == [b'v']",
]
SENT = {"set", "del", "getdel", "getex", "sort", "config|set", "replicaof", "eval", "publish", "client|kill", "incrby"}


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as number:
        yield number


@pytest.fixture(params=[2, 3], ids=["RESP2", "RESP3"])
def server(request, cells, port):
    with redis.Redis("127.0.0.1", port) as client:
        client.flushall()
        client.set("k", "v")
        client.rpush("numbers", 1)
        client.execute_command("ACL", "SETUSER", "default", "+@all")
        client.config_resetstat()
        options = f"host='127.0.0.1', port={port}, protocol={request.param}, max_connections=2"
        cells.read(f"import redis, redis.asyncio\nr, later = redis.Redis({options}), redis.asyncio.Redis({options})")
        yield client
        cells.read("r.close(); await later.aclose()")


def received(server):
    return {name.removeprefix("cmdstat_") for name in server.info("commandstats")}


@pytest.mark.parametrize("may_ask", [True, False])
def test_writes_are_refused_and_reads_pass(cells, server, may_ask):
    if not may_ask:
        server.execute_command("ACL", "SETUSER", "default", "-command")
    assert "hunter2" not in "".join(map(cells.refused, WRITES))
    assert (received(server) & SENT, server.acl_users()) == (set(), ["default"])
    for body in READS:
        cells.read(body)
    assert cells.step("r.delete('k'), await later.incr('n')") == (1, 1)


def test_the_server_s_flags_decide_what_the_rules_do_not_know(cells, server, monkeypatch):
    monkeypatch.setattr(cells.evaluator.guard, "rules", type(cells.evaluator.guard.rules)())
    assert cells.read("r.get('k'), await later.strlen('k'), r.object('encoding', 'k')") == (b"v", 1, b"embstr")
    assert "command|info" in received(server)
    server.execute_command("ACL", "SETUSER", "default", "-command")
    cells.refused("r.llen('numbers')")
    assert "llen" not in received(server)


def test_a_step_is_refused_only_what_is_denied(cells, server):
    for body in ("r.execute_command('flushall')", "await later.pipeline().set('a', 1).flushdb().execute()"):
        assert "redis-flush" in cells.refused(body, Role.STEP)
    assert sorted(server.keys()) == [b"k", b"numbers"]
