"""Which of AWS's operations only read. The same rule judges the `aws` program, Python's source, and what is sent."""

import re
from collections.abc import Mapping

from nbgate.core.tiers.calls import Call
from nbgate.core.tiers.effect import UNKNOWN_WORD, Effect, Tier
from nbgate.core.tiers.sql import classify_sql

_READS = re.compile(
    r"(describe|get|list|head|batch_(get|describe|check|is)|admin_(get|list)|lookup|search|filter|validate|simulate"
    r"|estimate|preview|check|is|count|scan|query|select|download|generate_presigned|assume_role|decode)(_\w+)?"
    r"|can_paginate|close|(start|stop)_query|start_live_tail|transact_get_items|generate_db_\w*auth_token"
    r"|encrypt|decrypt|verify(_mac)?|generate_(data_key\w*|random)|test_(event_pattern|metric_filter|dns_answer)"
    r"|discover_instances"
)
# Named or sent like reads, but by AWS's reference each makes, takes, sends or uses up something.
_CHANGES = re.compile(
    r"get_(id|open_id_token_for_developer_identity|activity_task|\w+_verification_code|registration_code)"
    r"|check_in_license|download_default_key_pair|preview_portal|confirm_topic_rule_destination"
    r"|validate_(publisher|aws_associations|notify_code_verification)"
)
# Athena, the Data APIs of RDS and Redshift, and DynamoDB's PartiQL.
_TAKE_SQL = ("start_query_execution", "execute_statement")
_SQL_PARAMETERS = ("QueryString", "sql", "Sql", "Statement")
_DRY_RUN = ("DryRun", "dryRun")
_DELIVERY = "DeliveryS3Uri"  # CloudTrail's `start_query` stores its results there.
DECIDING_PARAMETERS = (*_DRY_RUN, "InvocationType", _DELIVERY, *_SQL_PARAMETERS)
_FLAGS = {"--query-string": "QueryString", "--sql": "sql", "--statement": "Statement", "--delivery-s3-uri": _DELIVERY}


def only_reads(method: str, parameters: Mapping[str, object], *, is_get: bool = False) -> bool:
    """Tell whether a client's method changes nothing with these parameters. `is_get` says that it sends GET or HEAD."""
    if any(parameters.get(name) is True for name in _DRY_RUN) or parameters.get("InvocationType") == "DryRun":
        return True
    if is_get or _READS.fullmatch(method):
        return not _CHANGES.fullmatch(method) and _DELIVERY not in parameters
    texts = [str(parameters[name]) for name in _SQL_PARAMETERS if name in parameters]
    return method in _TAKE_SQL and bool(texts) and all(classify_sql(text).tier is Tier.T0 for text in texts)


def command_line(call: Call) -> list[Effect]:
    """Classify `aws SERVICE OPERATION` as the client's method of the same name."""
    service, operation = [*call.arguments.operands, UNKNOWN_WORD, UNKNOWN_WORD][:2]
    parameters = {_FLAGS[flag]: value for flag, value in call.arguments.flags if flag in _FLAGS}
    verb = f"{service} {operation}".replace(UNKNOWN_WORD, "...")
    if only_reads(operation.replace("-", "_"), parameters):
        return [call.effect(Tier.T0, f"{verb} only reads")]
    if UNKNOWN_WORD in operation:
        return [call.effect(Tier.UNKNOWN, "has a verb that is not known yet")]
    return [call.effect(Tier.T3, f"{verb} changes cloud resources", call.places(call.rule.scripts))]
