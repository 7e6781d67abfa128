"""What the rules for clouds, containers and Git say beyond a line's tier. No line here is ever run."""

import ast
import tomllib
from dataclasses import replace
from importlib.resources import files

import pytest

from nbgate.core.errors import BadInput
from nbgate.core.tiers import Rules, Tier, aws, classify_argv, classify_python, classify_shell
from nbgate.rules import builtin_rules

RULES = builtin_rules()


def gravest(script, rules=RULES):
    return max(classify_shell(script, rules), key=lambda effect: effect.tier)


def python_tier(code):
    return max((effect.tier for effect in classify_python(ast.parse(code), RULES)), default=Tier.T0)


@pytest.mark.parametrize(
    ("service", "method", "tier"),
    [
        ("stepfunctions", "get_activity_task", Tier.T3),
        ("license-manager", "check_in_license", Tier.T3),
        ("cognito-identity", "get_id", Tier.T3),
        ("cognito-idp", "get_user_attribute_verification_code", Tier.T3),
        ("lightsail", "download_default_key_pair", Tier.T3),
        ("apigatewayv2", "preview_portal", Tier.T3),
        ("verifiedpermissions", "batch_is_authorized", Tier.T0),
        ("swf", "count_open_workflow_executions", Tier.T0),
        ("kms", "generate_data_key", Tier.T0),
        ("logs", "stop_query", Tier.T0),
    ],
)
def test_the_aws_program_and_boto3_agree(service, method, tier):
    assert gravest(f"aws {service} {method.replace('_', '-')}").tier == tier
    assert python_tier(f"boto3.client({service!r}).{method}()") == tier


def test_a_parameter_can_decide_a_boto3_call():
    assert aws.only_reads("create_component", {"dryRun": True})
    assert not aws.only_reads("create_component", {"dryRun": False})
    assert aws.only_reads("start_query", {"QueryStatement": "q"})
    assert not aws.only_reads("start_query", {"QueryStatement": "q", "DeliveryS3Uri": "s3://a"})


def test_an_operation_that_is_sent_as_a_get_reads_unless_it_is_known_to_change():
    methods = ("retrieve_environment_info", "confirm_topic_rule_destination", "get_registration_code")
    assert [aws.only_reads(method, {}, is_get=True) for method in methods] == [True, False, False]


def test_no_changing_verb_of_gcloud_is_listed_as_a_group():
    verbs = tomllib.loads((files("nbgate.rules") / "cloud.toml").read_text("utf-8"))["words"]["cloud-changes"].split()
    tiers = {classify_argv(["gcloud", "compute", verb.replace("*", "tags"), "list"], RULES)[0].tier for verb in verbs}
    assert tiers == {Tier.T3}


def test_an_aws_change_names_its_operation_and_its_template():
    effect = gravest("aws cloudformation deploy --template-file stack.yaml")
    assert (effect.why, effect.scripts) == ("aws cloudformation deploy changes cloud resources", ("stack.yaml",))


@pytest.mark.parametrize(
    "script",
    [
        "git lfs push origin main",
        "git submodule foreach git push",
        "gsutil cp gs://a/b notes.txt gs://c",
        "aws s3 cp s3://a/b --content-type text/plain s3://c/d",
    ],
)
def test_a_change_elsewhere_is_not_taken_for_a_local_one(script):
    effect = gravest(script)
    assert (effect.tier, effect.local, effect.only_writes) == (Tier.T3, False, False)


@pytest.mark.parametrize("script", ["terragrunt --log-level debug destroy", "oc --loglevel 4 delete project web"])
def test_knowing_a_flags_value_denies_nothing_more_in_version_1(script):
    assert gravest(script, replace(RULES, denies_twins=False)).tier in (Tier.UNKNOWN, Tier.T3)


def test_a_list_of_words_serves_every_file():
    command = {"command": [{"program": "appctl", "verb": "**=@groups list|show", "tier": "T0"}]}
    rules = Rules.parse(command, {"words": {"groups": "queue\nworker"}})
    lines = (["appctl", "queue", "worker", "list"], ["appctl", "queue", "purge", "list"])
    assert [classify_argv(line, rules)[0].tier for line in lines] == [Tier.T0, Tier.UNKNOWN]
    with pytest.raises(BadInput, match=r"no list of words named groups\. Did you mean group"):
        Rules.parse(command, {"words": {"group": "queue"}})
