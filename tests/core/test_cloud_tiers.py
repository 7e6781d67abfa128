"""What the rules for clouds, containers and Git say beyond a line's tier. No line here is ever run."""

import ast
import hashlib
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


@pytest.mark.parametrize(
    "script",
    [
        "terragrunt --log-level debug destroy",
        "terragrunt --log-level info destroy",
        "oc --loglevel 4 delete project web",
        "mysqladmin --protocol tcp drop shop",
    ],
)
def test_knowing_a_flags_value_denies_nothing_more_in_version_1(script):
    assert gravest(script).tier is Tier.DENIED
    assert gravest(script, replace(RULES, denies_twins=False)).tier in (Tier.UNKNOWN, Tier.T3)


def test_a_list_of_words_serves_every_file():
    command = {"command": [{"program": "appctl", "verb": "**=@groups list|show", "tier": "T0"}]}
    rules = Rules.parse(command, {"words": {"groups": "queue\nworker"}})
    lines = (["appctl", "queue", "worker", "list"], ["appctl", "queue", "purge", "list"])
    assert [classify_argv(line, rules)[0].tier for line in lines] == [Tier.T0, Tier.UNKNOWN]
    with pytest.raises(BadInput, match=r"no list of words named groups\. Did you mean group"):
        Rules.parse(command, {"words": {"group": "queue"}})


@pytest.mark.parametrize(
    ("entry", "script"),
    [
        ({"flags": "-delete"}, "find /data -name x -delete"),
        ({"operands": "/data*"}, "find /data -delete"),
        ({"verb": "config", "flags": "--global"}, "git -C app config set --global a.b c"),
        ({"verb": "** delete", "operands": "*prod*"}, "az vm delete --ids dev1 prod1"),
        ({"verb": "rds-data *", "operands": "*users*"}, 'aws --region r rds-data execute-statement --sql "drop users"'),
        ({"flags": "--privileged"}, "docker run --rm tools --privileged"),
        ({"verb": "prod1 $"}, "ssh prod1 uptime"),
        ({"verb": "del", "fold": True, "operands": "Orders*"}, "redis-cli DEL Orders:1"),
        ({"verb": "restart"}, "systemctl --root /mnt restart app"),  # Only today's syntax knows that value.
    ],
)
@pytest.mark.parametrize("denies_twins", [False, True])
def test_the_built_in_syntax_cannot_weaken_a_policys_entry(entry, script, denies_twins):
    rules, entry = replace(RULES, denies_twins=denies_twins), {"program": script.split()[0], **entry}
    assert gravest(script, rules.extended([{**entry, "tier": "denied", "name": "ours"}])).rule == "ours"
    assert gravest(script, rules.extended([{**entry, "tier": "T3", "why": "is ours"}])).why.endswith("is ours")


@pytest.mark.parametrize(
    ("entry", "script"),
    [
        ({"flags": "-i"}, "sudo grep -i a b"),
        ({"operands": "prod*"}, "ssh web1 cat prod.log"),
        ({"verb": "get", "operands": "prod*"}, "kubectl get pods -n prod"),
    ],
)
def test_a_policys_denial_does_not_reach_values_and_wrapped_commands(entry, script):
    rules = RULES.extended([{"program": script.split()[0], "tier": "denied", "name": "ours", **entry}])
    assert gravest(script, rules).tier is Tier.T0


def test_a_policys_read_must_hold_under_both_syntaxes():
    find = {"program": "find", "without": "-delete", "tier": "T0"}
    rules = RULES.extended([find, {"program": "git", "verb": "submodule", "flags": "-q", "tier": "T0"}])
    lines = ("find /data -exec ./check {} +", "find /data -delete", "git submodule foreach git push -q")
    assert [gravest(line, rules).tier for line in lines] == [Tier.T0, Tier.T3, Tier.T3]


def test_the_first_releases_syntax_is_never_changed():
    syntax = tomllib.loads((files("nbgate.rules") / "first_syntax.toml").read_text("utf-8"))
    assert hashlib.sha256(repr(syntax).encode()).hexdigest()[:16] == "86bb83d5cb2e6c63"


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("terragrunt apply --backend-bootstrap plan.bin", "plan.bin"),
        ("terragrunt apply --backend-bootstrap -var-file p.tfvars", "p.tfvars"),
        ("terragrunt plan --backend-bootstrap -var-file p.tfvars", "p.tfvars"),
        ("curl -w '%output{f}' -d @b.json https://x", "b.json"),
        ("mysql --loose-init-command=x db < x.sql", "x.sql"),
        ("mysql --register-factor=2 db < x.sql", "x.sql"),
        ("clickhouse-client -n --password 'a b' < x.sql", "x.sql"),
        ("sqlite3 -init x.sql a.db -Ax", "x.sql"),
        ("kubectl apply -f a.yaml --dry-run=$mode", "a.yaml"),
        ("podman-compose -f c.yaml up --down-project", "c.yaml"),
        ("patch --dry-run -o new -i x.diff", "x.diff"),
    ],
)
def test_a_flag_that_makes_a_command_graver_keeps_its_files_bound(script, path):
    effects = classify_shell(script, RULES)
    assert max(effect.tier for effect in effects) >= Tier.UNKNOWN
    assert path in {one for effect in effects for one in effect.scripts}
