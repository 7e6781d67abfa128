"""The Python functions and methods that are known to change something."""

import re


def _qualified(module: str, names: str) -> list[str]:
    """Return `module.name` for each of the space-separated names."""
    return [f"{module}.{name}" for name in names.split()]


def _any_of(patterns: str) -> re.Pattern[str]:
    """Compile space-separated patterns into one that matches any of them."""
    return re.compile("|".join(patterns.split()))


IN_MEMORY = "<memory>"  # Marks the origin of a database that ends with the kernel.
AWS_CLIENT = "boto3.<client>"  # The origin of a client itself, as opposed to what its calls return.
RUNNERS = {"exec", "eval", "builtins.exec", "builtins.eval"}

PROCESSES = {
    *_qualified("subprocess", "run call check_call check_output Popen getoutput getstatusoutput"),
    *_qualified("os", "system popen"),
    *_qualified("asyncio", "create_subprocess_shell create_subprocess_exec"),
    *_qualified("pexpect", "run spawn"),
    *_qualified("nbgate.probes", "command command_json"),
}
HELPERS = re.compile(
    r"(?i)_?((run|exec|execute|call|ssh|remote|shell)(_\w+)?|sh|bash|cmd|system|sudo|local|\w+_(cmd|command)|runcmd)"
)
SIGNALS = {*_qualified("os", "kill killpg"), *_qualified("psutil.Process", "kill terminate suspend send_signal")}

OPENERS = {
    "open",
    "io.open",
    "zipfile.ZipFile",
    *(f"{name}.open" for name in ("builtins", "codecs", "gzip", "bz2", "lzma", "tarfile")),
}
# The positions of the arguments that are written.
FILE_FUNCTIONS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(_qualified("os", "remove unlink rmdir removedirs mkdir makedirs chmod chown truncate utime"), (0,)),
    **dict.fromkeys(
        _qualified("shutil", "rmtree chown make_archive") + _qualified("numpy", "save savez savetxt"), (0,)
    ),
    **dict.fromkeys(
        _qualified("shutil", "copy copy2 copyfile copytree unpack_archive") + _qualified("os", "link symlink"), (1,)
    ),
    **dict.fromkeys(["shutil.move", *_qualified("os", "rename renames replace")], (0, 1)),
    **dict.fromkeys(["urllib.request.urlretrieve", "joblib.dump"], (1,)),
    "pandas.ExcelWriter": (0,),
}
PATH_METHODS = {"write_text", "write_bytes", "unlink", "mkdir", "rmdir", "touch", "symlink_to", "hardlink_to"}
EXPORTS = {"to_csv", "to_json", "to_parquet", "to_excel", "to_pickle", "to_feather", "to_hdf", "to_html", "to_markdown"}
EXPORTS |= {"write_csv", "write_parquet", "savefig"}

SQL_PROBE = "nbgate.probes.sql"  # Its first argument is the connection.
SQL_METHODS = {
    "execute",
    "executemany",
    "executescript",
    "exec_driver_sql",
    "sql",
    "query",
    "read_sql",
    "read_sql_query",
}

# Tells SQL from a DataFrame's query("cluster == 'a'").
SQL_SHAPE = re.compile(
    r"(?is)\b((insert|merge)\s+into|delete\s+from|update\s+\S+\s+set|(create|drop|alter|truncate)\s+(?!in\b)\w+\s+\S)"
)

HTTP = re.compile(r"(requests|httpx|aiohttp|urllib3|urllib\.request|http\.client)\.")
# Kubernetes's client creates these only to ask a question, or for a token.
KUBERNETES_QUESTIONS = re.compile(r"create_(\w+_review|namespaced_service_account_token)")
HTTP_OWNERS = re.compile(r"(?i)(^|[._])(session|sess|http|client|api)$")
LOCAL_LIBRARIES = re.compile(r"(str|list|dict|set|re|numpy|asyncio|ssl|collections|queue|itertools|json|os)\.")

# Distinctive enough to count whatever they are called on.
SDK_METHODS = _any_of(r"""
    to_sql to_gbq sendmail chat_postMessage
    (create|delete|patch|replace)_(collection_)?(namespaced|cluster)_\w+ (create|delete|patch)_namespace patch_node
    (put|delete|copy)_objects? (create|delete)_bucket put_bucket_\w+ upload_(file|fileobj|blob|from_\w+) delete_blobs?
    (run|start|stop|reboot|terminate)_instances (create|delete|modify|reboot)_db_\w+ (put|delete|update)_item
    change_resource_record_sets set_desired_capacity (create|update|delete)_stack (put|delete)_parameter
    (insert|update|delete|replace)_(one|many) find_one_and_\w+ bulk_write drop_(database|collection)
    begin_(create|update|delete|restart|start|deallocate|power_off)\w*
    flushall flushdb config_set hset hdel [lr]push setex (delete|update)_by_query
""")
_CLOUD_OWNERS = _any_of(r"""
    ^(boto3|botocore|kubernetes|google\.cloud|googleapiclient|azure)\.
    (^|\.)(s3|ec2|rds|iam|sqs|sns|ecs|ssm)(_client)?$
""")
_CLOUD_PREFIXES = _any_of("""
    create delete put update patch replace modify terminate start stop reboot restart attach detach upload send
    register deregister associate disassociate authorize revoke enable disable restore tag untag purge cancel
    insert set add remove reset run load_table
""")
_CLOUD_VERBS = _any_of(rf"""
    ({_CLOUD_PREFIXES.pattern})_(?!query$|stream_logger|default|multi_region_)\w+
    delete create put patch terminate stop start reboot publish invoke
""")
_REDIS_VERBS = _any_of("""
    m?set(nx)? delete p?expire(at)? persist rename (incr|decr|hincr)(by)? [lrs]pop [szx]add [lsz]rem ltrim hmset
    publish bgsave save shutdown replicaof slaveof client_kill
""")
# Verbs that count on an object from the library, or on one with the customary name.
SDKS = (
    (_CLOUD_OWNERS, _CLOUD_VERBS),
    (
        re.compile(r"^docker\.|\bcontainers?$"),
        re.compile(r"run|create|start|stop|restart|kill|pause|unpause|prune|pull|push|build"),
    ),
    (re.compile(r"^docker\."), re.compile(r"remove\w*|exec_run|scale|tag")),
    (
        re.compile(r"^(redis|valkey)\.(?!.*\.(info|hgetall|keys|smembers|lrange)\b)|(^|\.)redis_(client|conn)$"),
        _REDIS_VERBS,
    ),
    (re.compile(r"^(pymongo|motor)\."), re.compile(r"drop|drop_index(es)?|create_(index|indexes|collection)")),
    (
        re.compile(r"^(elasticsearch|opensearchpy)\."),
        re.compile(r"index|create|delete\w*|put_\w+|bulk|reindex|update_aliases"),
    ),
    (re.compile(r"^psutil\.Process"), re.compile(r"kill|terminate|suspend|send_signal")),
    (re.compile(r"sftp"), re.compile(r"put|remove|unlink|rename|mkdir|rmdir|chmod")),
    (re.compile(r"metadata$"), re.compile(r"create_all|drop_all")),
)
DENIED = {
    "flushall": "redis-flush",
    "flushdb": "redis-flush",
    "drop_database": "drop-database",
    "delete_namespace": "namespace-delete",
}
