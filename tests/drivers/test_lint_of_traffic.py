"""What lint makes of Python's requests and statements, with the variables of earlier cells. Model-labelled."""

import pytest

from nbgate.core.runbook.lint import lint
from nbgate.files import read_notebook, to_python
from nbgate.rules import builtin_rules
from support import books

ABOVE = """import os, sqlite3, tempfile, urllib.request, http.client, contextlib
import aiohttp, boto3, httpx, kubernetes, pandas, psycopg, pyodbc, requests, sqlalchemy, urllib3
API = os.environ["API"]
GRAPHQL, TOKEN = f"{API}/graphql", API + "/oauth/token"
QUERY: str = "query { orders { id } }"
MUTATION = "mutation { purge }"
payload = {"query": QUERY, "variables": {"n": workers}}
session, client = requests.Session(), httpx.Client(base_url=API)
aws = boto3.client("athena")
db, odbc = psycopg.connect(""), pyodbc.connect("")
cur = db.cursor()
memory = sqlite3.connect(":memory:")
work = sqlite3.connect(scratch / "work.db")
real = sqlite3.connect("shop.db")
frame = pandas.DataFrame()"""
# Each case is one cell, or several with | between them.
READS = [
    "requests.post(GRAPHQL, json=payload)",
    "requests.post(API, data=json.dumps({'query': QUERY}))",
    "session.post(GRAPHQL, json=dict(query=f'{{ order(id: {workers}) {{ id }} }}'))",
    "client.post('graphql', json=payload)",
    "requests.request('POST', TOKEN)",
    "requests.post(f'{API}/as/token.oauth2', data={'grant_type': 'client_credentials'})",
    "requests.post(f'{API}/api/v1/query', data={'query': 'up'})",
    "requests.patch(f'{API}/apis/apps/v1/namespaces/a/deployments/b', params={'dryRun': 'All'}, json={})",
    "urllib.request.urlopen(urllib.request.Request(GRAPHQL, json.dumps(payload).encode()))",
    "http.client.HTTPConnection(API).request('POST', '/logs/_search', '{}')",
    "urls = {'search': f'{API}/logs/_search'}|requests.post(urls['search'], json={})",
    "def orders(): return requests.post(GRAPHQL, json=payload)|orders()",
    "kubernetes.client.AuthorizationV1Api().create_self_subject_access_review({})",
    "SQL = 'SELECT 1'|aws.start_query_execution(QueryString=SQL)",
    "memory.execute('CREATE TABLE t (a)'); frame.to_sql('t', memory)",
    "rows = work.cursor()|rows.execute('DELETE FROM t'); frame.to_sql('t', con=work)",
    "PLACE = 'file:a?mode=memory'|c = sqlite3.connect(PLACE, uri=True)|c.execute('DELETE FROM t')",
    "with tempfile.TemporaryDirectory() as d, contextlib.closing(sqlite3.connect(f'{d}/a')) as c:\n"
    "    c.execute('DELETE FROM t')",
    "engine = sqlalchemy.create_engine(f'sqlite:///{scratch}/a.db')|frame.to_sql('t', engine)",
    "def connect(): return sqlite3.connect(':memory:')|c = connect()|c.execute('DELETE FROM t')",
    "db.execute('CREATE TEMP TABLE t (a int)')|for n in range(3): cur.execute('INSERT INTO t VALUES (1)')",
    "def make(): db.execute('CREATE TEMP TABLE t (a int)')|make(); db.execute('DELETE FROM t')",
]
UNDECIDED = [
    "requests.post(API, json={})",
    "def ask(query): return requests.post(GRAPHQL, json={'query': query})|ask(QUERY)",
    "def ask(QUERY): return session.post(GRAPHQL, json={'query': QUERY})|ask(MUTATION)",
    "payload['query'] = MUTATION|requests.post(GRAPHQL, json=payload)",
    "same = payload; same.update(query=MUTATION)|requests.post(GRAPHQL, json=payload)",
    "if workers: text = MUTATION\nelse: text = QUERY|requests.post(GRAPHQL, json={'query': text})",
    "for _ in range(2):\n    requests.post(GRAPHQL, json={'query': QUERY})\n    QUERY = MUTATION",
    "c = sqlite3.connect(os.environ['DB'])|c.execute('DELETE FROM t')",
    "db.execute(f'CREATE TEMP TABLE t_{workers} (a int)')|db.execute('DELETE FROM t_8')",
    "def fill(to): to.execute('CREATE TEMP TABLE t (a int)')|fill(db); db.execute('DELETE FROM t')",
    "aws.start_query_execution(QueryString=read())",
]
CHANGES = [
    "requests.post(GRAPHQL, json={'query': MUTATION})",
    "QUERY = MUTATION|requests.post(GRAPHQL, json={'query': QUERY})",
    "requests.post(f'{API}/orders', json={'id': workers})",
    "session.delete(f'{API}/orders/{workers}')",
    "aiohttp.ClientSession().post(API, json=read())",
    "real.execute('DELETE FROM t')",
    "real, memory = memory, real|memory.execute('DELETE FROM t')",
    "memory = sqlite3.connect('shop.db')|memory.execute('DELETE FROM t')",
    "def purge(memory): memory.execute('DELETE FROM t')|purge(real)",
    "c = sqlite3.connect(scratch / '..' / 'a.db')|c.execute('DELETE FROM t')",
    "db.execute('CREATE TEMP TABLE t (a int)')|db.execute('DELETE FROM orders')",
    "db.execute('CREATE TEMP TABLE t (a int)')|odbc.execute('DELETE FROM t')",
    "db.execute('CREATE TEMP TABLE t (a int)'); db.execute('DROP TABLE t')|db.execute('DROP TABLE t')",
    "frame.to_sql('t', sqlalchemy.create_engine(os.environ['URL']))",
    "!python -c 'import requests, sys; requests.post(sys.argv[1])' x",
]


@pytest.mark.parametrize("case", [*READS, *UNDECIDED, *CHANGES])
def test_lint_blocks_only_what_it_must(case, tmp_path):
    found = []
    for version in (1, 2):
        cells = [*books.head(version=version), ABOVE, *case.split("|"), *books.FIRST]
        _, findings = lint(read_notebook(books.save(tmp_path / "a.ipynb", cells)), to_python, builtin_rules())
        found.append([one.blocking for one in findings if "this cell is read-only" in one.message])
    assert found == ([[], []] if case in READS else [[True], [case in CHANGES]])
