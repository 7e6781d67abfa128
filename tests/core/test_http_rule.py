"""Which HTTP requests only read. The cases are model-labelled."""

import json

import pytest

from nbgate.core.tiers.http import only_reads

PODS = "/api/v1/namespaces/shop/pods"


def graphql(query, **more):
    return "POST", "/graphql", json.dumps({"query": query, **more})


READS = [
    ("get", "/orders", ""),
    ("LIST", "/v1/secret/metadata", ""),
    ("POST", "/logs-*/_search?size=0", '{"query": {"match_all": {}}}'),
    ("POST", "/_search/scroll", "{}"),
    ("DELETE", "/_search/scroll", "{}"),
    ("POST", "/logs/_explain/7", "{}"),
    ("POST", "/_sql?format=txt", '{"query": "SELECT 1"}'),
    ("POST", "/prometheus/api/v1/query", "query=up"),
    ("POST", "/api/v1/query_range", ""),
    ("POST", "/api/v1/series", "match%5B%5D=up"),
    ("POST", "/loki/api/v1/query_range", "query=x"),
    ("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "{}"),
    ("POST", "/apis/authentication.k8s.io/v1/tokenreviews", "{}"),
    ("PATCH", "/apis/apps/v1/namespaces/shop/deployments/web?dryRun=All&fieldManager=me", "{}"),
    ("DELETE", f"{PODS}/web?dryRun=All", ""),
    ("DELETE", f"{PODS}/web", '{"dryRun": ["All"]}'),
    ("POST", "/oauth/token", ""),
    ("POST", "/tenant/oauth2/v2.0/token", ""),
    ("POST", "/realms/ops/protocol/openid-connect/token", ""),
    ("POST", "/as/token.oauth2", "grant_type=client_credentials&scope=read"),
    ("POST", "/api/token/", '{"grant_type": "password"}'),
    ("POST", "/api/v1/auth/login", "{}"),
    ("POST", "/v1/auth/approle/login", "{}"),
    ("PUT", "/v1/auth/userpass/login/ada", "{}"),
    ("POST", "/", "Action=GetCallerIdentity&Version=2011-06-15"),
    ("POST", "/v2/entries:list", "{}"),
    graphql("{ viewer { login } }"),
    graphql('query Q($n: In = {a: 1}) { mutation(text: "} mutation {") { ...F } } fragment F on T { id }'),
    graphql("# mutation\nquery { a }", variables={"mutation": 1}),
    graphql("query A { a } mutation B { b }", operationName="A"),
    ("POST", "/api", '[{"query": "{ a }"}, {"query": "query { b }"}]'),
    ("POST", "/graphql", "query { a }"),
    ("POST", "/graphql", '{"query": "{ user(id: __unknown__) { id } }", "variables": __unknown__}'),
]
CHANGES = [
    ("POST", "/orders", ""),
    ("PURGE", "/page", ""),
    ("POST", "/logs/_delete_by_query", "{}"),
    ("POST", "/logs/_update_by_query?next=/_search", "{}"),
    ("POST", "/_search/../logs/_close", ""),
    ("PUT", "/logs/_search", ""),
    ("DELETE", "/logs#/_pit", ""),
    ("POST", "/api/v1/series", '{"series": []}'),
    ("POST", "/api/v1/labels", "name=bug"),
    ("POST", "/api/v1/query", '{"sql": "DELETE FROM orders"}'),
    ("POST", "/api/v1/admin/tsdb/delete_series", "match[]=up"),
    ("POST", "/loki/api/v1/push", "{}"),
    ("POST", "/orders?dryRun=All", ""),
    ("POST", f"{PODS}?dryRun=", "{}"),
    ("POST", f"{PODS}/web/exec?dryRun=All&command=reboot", ""),
    ("DELETE", f"{PODS}/web?dryRun=All", '{"gracePeriodSeconds": 0}'),
    ("POST", "/users/7/token", ""),
    ("POST", "/oauth/token/revoke", "token=x"),
    ("POST", "/oauth/clients", '{"grant_type": "password"}'),
    ("DELETE", "/v3/auth/tokens", ""),
    ("POST", "/v1/auth/token/create", "{}"),
    ("POST", "/v1/secret/data/login", "{}"),
    ("POST", "/v1/secret/data/auth/db/login", "{}"),
    ("POST", "/v1/auth/userpass/users/login", "{}"),
    ("POST", "/", "Action=TerminateInstances"),
    graphql("mutation { purge }"),
    graphql("# query\n mutation Purge($id: ID) { purge(id: $id) }"),
    graphql("query A { a } mutation B { b }"),
    graphql("query A { a } mutation B { b }", operationName="B"),
    graphql("__unknown__"),
    graphql("{ a } __unknown__"),
    graphql("DELETE FROM orders"),
    graphql('{app="shop"}'),
    graphql("{ a }", name="a saved search"),
    ("POST", "/graphql", '[{"query": "{ a }"}, {"query": "mutation { b }"}]'),
    ("POST", "/graphql", '{"extensions": {"persistedQuery": {}}}'),
    ("POST", "/graphql", "[]"),
    ("POST", "/graphql", "[" * 5000),
    ("POST", "/graphql", ""),
]


@pytest.mark.parametrize("host", ["https://login:8443", "shop.example", "__unknown__", ""])
def test_requests_are_told_apart_however_the_host_is_written(host):
    assert [case for case in READS if not only_reads(case[0], host + case[1], case[2])] == []
    assert [case for case in CHANGES if only_reads(case[0], host + case[1], case[2])] == []
