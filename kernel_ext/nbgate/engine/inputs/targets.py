"""The ambient target: where a program goes when its command line does not say.

It is read from the environment and from the program's own settings. No program is started, and no server is asked.
"""

import configparser
import hashlib
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbgate.core.code.commands import Command
from nbgate.core.tiers import UNKNOWN_WORD
from nbgate.execution.patching import environment_with
from nbgate.files import read_text

Options = dict[str, str]


@dataclass(frozen=True)
class Family:
    """Programs and libraries that find their target in the same way. The lists are regular expressions."""

    name: str
    programs: str
    modules: str
    variables: str
    settings: Callable[[Options], Iterable[str]] = lambda _: ()
    options: tuple[str, ...] = ()  # Those that choose among the settings.


def _path(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def _text(path: Path) -> str:
    return read_text(path) if path.is_file() else ""


def _section(path: Path, name: str, keys: Sequence[str]) -> list[str]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(_text(path))
    return [f"{key} {parser.get(name, key)}" for key in keys if parser.has_option(name, key)]


def _postgres(_: Options) -> list[str]:
    path = _path("PGSERVICEFILE", "~/.pg_service.conf")
    service = os.environ.get("PGSERVICE")
    return _section(path, service, ("host", "hostaddr", "port", "dbname")) if service else []


def _kubernetes(options: Options) -> Iterator[str]:
    import yaml

    paths = options.get("--kubeconfig") or os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [yaml.safe_load(_text(Path(path).expanduser())) or {} for path in paths.split(os.pathsep) if path]

    def entry(kind: str, name: object) -> Any:
        """Return the first entry of this name, which is the one that counts."""
        listed = (one for file in files for one in file.get(f"{kind}s") or ())
        return next((one.get(kind) or {} for one in listed if one.get("name") == name), {})

    named = [options.get("--context"), options.get("--kube-context"), *(file.get("current-context") for file in files)]
    if name := next(filter(None, named), None):
        context = entry("context", name)
        yield f"context {name}"
        yield f"server {entry('cluster', context.get('cluster')).get('server', 'not known')}"
        yield f"default namespace {context.get('namespace', 'default')}"
    elif host := os.environ.get("KUBERNETES_SERVICE_HOST"):
        yield f"the cluster that this runs in, at {host}"


def _aws(options: Options) -> list[str]:
    named = options.get("--profile") or os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE")
    section = f"profile {named}" if named and named != "default" else "default"
    keys = ("region", "sso_account_id", "role_arn", "endpoint_url")
    return _section(_path("AWS_CONFIG_FILE", "~/.aws/config"), section, keys)


def _google(options: Options) -> list[str]:
    folder = _path("CLOUDSDK_CONFIG", "~/.config/gcloud")
    named = options.get("--configuration") or os.environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME")
    path = folder / "configurations" / f"config_{named or _text(folder / 'active_config').strip() or 'default'}"
    return [*_section(path, "core", ("project",)), *_section(path, "compute", ("region", "zone"))]


def _azure(_: Options) -> list[str]:
    profile = json.loads(_text(_path("AZURE_CONFIG_DIR", "~/.azure") / "azureProfile.json") or "{}")
    return [f"subscription {one['name']} ({one['id']})" for one in profile.get("subscriptions", ()) if one["isDefault"]]


def _docker(options: Options) -> Iterator[str]:
    folder = _path("DOCKER_CONFIG", "~/.docker")
    name = options.get("--context") or os.environ.get("DOCKER_CONTEXT")
    if not (name or os.environ.get("DOCKER_HOST")):
        name = json.loads(_text(folder / "config.json") or "{}").get("currentContext")
    if name and name != "default":
        yield f"context {name}"
        if meta := _text(folder / "contexts" / "meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"):
            yield f"host {json.loads(meta)['Endpoints']['docker']['Host']}"


def _terraform(options: Options) -> list[str]:
    data = Path(options.get("-chdir", "")) / os.environ.get("TF_DATA_DIR", ".terraform")
    return [f"workspace {os.environ.get('TF_WORKSPACE') or _text(data / 'environment').strip() or 'default'}"]


_AWS = "AWS_(DEFAULT_)?(PROFILE|REGION)|AWS_ENDPOINT_URL.*|AWS_ROLE_ARN"
_GOOGLE = "CLOUDSDK_(CORE_PROJECT|COMPUTE_REGION|COMPUTE_ZONE)|GOOGLE_(CLOUD_)?(PROJECT|REGION|ZONE)"
_AZURE = "(AZURE|ARM)_(SUBSCRIPTION|TENANT)_ID|AZURE_DEFAULTS_(GROUP|LOCATION)"
FAMILIES = (
    Family(
        "PostgreSQL",
        r"psql|pg_(dump|dumpall|restore|basebackup|repack)|(create|drop)(db|user)|(vacuum|reindex|cluster)db|pgbench",
        "psycopg2?|asyncpg|sqlalchemy",
        "PG(HOST|HOSTADDR|PORT|DATABASE|USER|SERVICE|OPTIONS|CLUSTER)",
        _postgres,
    ),
    Family("MySQL", r"mysql(admin|import|dump)?|mariadb(-admin|-import)?", "", "MYSQL_(HOST|TCP_PORT|UNIX_PORT)"),
    Family(
        "Kubernetes",
        "kubectl|oc|helm|helmfile|flux|istioctl|velero",
        "kubernetes",
        "HELM_(KUBECONTEXT|KUBEAPISERVER|NAMESPACE)",
        _kubernetes,
        ("--kubeconfig", "--context", "--kube-context"),
    ),
    Family("AWS", "aws|eksctl|sam|cdk", "boto3|botocore", _AWS, _aws, ("--profile",)),
    Family("Google Cloud", "gcloud|gsutil|bq", "google|googleapiclient", _GOOGLE, _google, ("--configuration",)),
    Family("Azure", "az", "azure", _AZURE, _azure),
    Family(
        "Docker",
        "(docker|podman)(-compose)?",
        "docker",
        "(DOCKER|CONTAINER)_HOST|CONTAINER_CONNECTION|COMPOSE_(PROJECT_NAME|FILE)",
        _docker,
        ("--context",),
    ),
    Family(
        "Terraform",
        "terraform|tofu|terragrunt",
        "",
        f"TF_VAR_.*|TF_CLI_ARGS.*|TF_CLOUD_(ORGANIZATION|HOSTNAME)|{_AWS}|{_GOOGLE}|{_AZURE}",
        _terraform,
        ("-chdir",),
    ),
    Family("Vault", "vault|bao", "hvac", "(VAULT|BAO)_(ADDR|NAMESPACE)"),
    Family("Consul and Nomad", "consul|nomad", "", "CONSUL_(HTTP_ADDR|NAMESPACE)|NOMAD_(ADDR|NAMESPACE|REGION)"),
    Family("etcd", "etcdctl", "", "ETCDCTL_ENDPOINTS"),
    Family("Ansible", "ansible(-playbook)?", "", "ANSIBLE_(INVENTORY|REMOTE_USER)"),
    Family("GitHub", "gh", "", "GH_(REPO|HOST)"),
)
# A program that nbgate does not know may be a client of any of those.
_ANY = "|".join([*(one.variables for one in FAMILIES), "DATABASE_URL|REDIS_URL|TF_WORKSPACE"])
# These say where the settings are, or choose among them. Their values are paths, or show in the settings.
_STEERING = re.compile(
    "KUBECONFIG|PGSERVICEFILE|AWS_CONFIG_FILE|CLOUDSDK_(CONFIG|ACTIVE_CONFIG_NAME)|AZURE_CONFIG_DIR"
    "|DOCKER_(CONFIG|CONTEXT)|TF_(WORKSPACE|DATA_DIR)"
)
_PROGRAMS = re.compile("|".join(f"(?P<n{number}>{one.programs})" for number, one in enumerate(FAMILIES)))


@dataclass(frozen=True)
class Target:
    """A family, with the options and the variables by which one command chooses among its settings."""

    family: Family
    choices: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        chosen = ", ".join(f"{key}={value}" for key, value in self.choices)
        return f"{self.family.name} ({chosen})" if chosen else self.family.name

    @property
    def is_chosen_later(self) -> bool:
        """Whether a choice is known only when the step runs."""
        return any(re.search(rf"[${{]|{UNKNOWN_WORD}", value) for _, value in self.choices)

    def read(self) -> tuple[list[str], dict[str, str]]:
        """Return what its settings say now, and those of its environment variables that are set."""
        options = {key: value for key, value in self.choices if key.startswith("-")}
        with environment_with({key: value for key, value in self.choices if key not in options}):
            variables = {one: os.environ[one] for one in sorted(os.environ) if re.fullmatch(self.family.variables, one)}
            try:
                return list(self.family.settings(options)), variables
            except Exception:  # The file is not ours, and may have any shape. Its text may hold a key.
                return ["its settings cannot be read"], variables


OTHERS = Target(Family("Other programs", "", "", _ANY))


def of_command(command: Command) -> tuple[str, Target] | None:
    """Return the first program among a command's words that has a target, with that target."""
    programs = (word.rpartition("/")[2] for word in command.words)
    found = next(filter(None, map(_PROGRAMS.fullmatch, programs)), None)
    if found is None or found.lastgroup is None:
        return None
    family, chosen = FAMILIES[int(found.lastgroup[1:])], {}
    for word, following in itertools.pairwise([*command.words, ""]):
        option, equals, value = word.partition("=")
        if option in family.options:
            chosen[option] = value if equals else following
    if command.folder and "-chdir" in family.options:
        chosen["-chdir"] = str(Path(command.folder, chosen.get("-chdir", "")))
    for name, value in command.variables.items():
        if (re.fullmatch(family.variables, name) or _STEERING.fullmatch(name)) and not name.startswith("TF_VAR_"):
            chosen[name] = value
    return found[0], Target(family, tuple(sorted(chosen.items())))


def chooses_a_target(variable: str) -> bool:
    """Tell whether an environment variable says where some program goes."""
    return bool(re.fullmatch(_ANY, variable) or _STEERING.fullmatch(variable))


def of_modules(modules: Iterable[str]) -> list[Target]:
    """Return the targets that these top-level modules go to."""
    return [Target(one) for module in sorted(modules) for one in FAMILIES if re.fullmatch(one.modules, module)]
