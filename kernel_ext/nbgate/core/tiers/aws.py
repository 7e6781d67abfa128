"""Which of boto3's calls only read. The same rule judges Python's source, and what is really sent."""

import re
from collections.abc import Mapping

from nbgate.core.tiers.effect import Tier
from nbgate.core.tiers.sql import classify_sql

_READS = re.compile(
    r"(describe|get|list|head|batch_(get|describe|check)|admin_(get|list)|lookup|search|filter|validate|simulate"
    r"|estimate|preview|check|scan|query|select|download|generate_presigned|assume_role|decode|verify_mac)(_\w+)?"
    r"|can_paginate|close|(start|stop)_query|transact_get_items|generate_db_auth_token|encrypt|decrypt|verify"
    r"|generate_(data_key\w*|random)|test_(event_pattern|metric_filter|dns_answer)|discover_instances"
)
# Athena, the Data APIs of RDS and Redshift, and DynamoDB's PartiQL.
_TAKE_SQL = ("start_query_execution", "execute_statement")
_SQL_PARAMETERS = ("QueryString", "sql", "Sql", "Statement")
DECIDING_PARAMETERS = ("DryRun", "InvocationType", *_SQL_PARAMETERS)


def only_reads(method: str, parameters: Mapping[str, object]) -> bool:
    """Tell whether a client's method changes nothing, when it is called with these parameters."""
    if _READS.fullmatch(method) or parameters.get("DryRun") is True or parameters.get("InvocationType") == "DryRun":
        return True
    texts = [str(parameters[name]) for name in _SQL_PARAMETERS if name in parameters]
    return method in _TAKE_SQL and bool(texts) and all(classify_sql(text).tier is Tier.T0 for text in texts)
