"""NBGATE_HOME: the ledger, the runner's key, and nbgate's own copies of executed notebooks."""

import getpass
import json
import logging
import os
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from nbgate import logs
from nbgate.core.errors import BadInput, LedgerError
from nbgate.core.model.records import Brief
from nbgate.core.policy.rules import Policy
from nbgate.core.runbook.build import build_plan
from nbgate.core.runbook.notebook import Notebook, Output, parse_notebook, to_document
from nbgate.core.runbook.plan import Plan
from nbgate.core.values import trees
from nbgate.core.values.masking import Masker
from nbgate.core.wording import Wording
from nbgate.files import write_atomically
from nbgate.ledger.base import Ledger
from nbgate.ledger.moving import open_ledger
from nbgate.ledger.sqlite import postponed_folder
from nbgate.preflight import BY_OPTION_VARIABLE, POLICY_VARIABLE, policies_below, policy_path, read_policy, wording_for
from nbgate.runs import suspension
from nbgate.runs.vault import Vault

_OUTPUTS_FORMAT = 1
_REHEARSAL = "rehearsal"
LEDGER_VARIABLE = "NBGATE_LEDGER"
_log = logging.getLogger(__name__)


def user() -> str:
    """Return the person's name: the one that JupyterHub gives them, else that of the system's user.

    On a hub everyone may be the same system user.
    """
    try:
        return os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


@lru_cache(maxsize=16)  # Every run of a chain, and every seal of each, needs the same plan.
def _parsed_plan(stored: bytes) -> Plan:
    return build_plan(parse_notebook(json.loads(stored)))[0]


class Home:
    """Where a command or a kernel keeps its records, and under which policy.

    This is the one place that finds the policy and the ledger, and it finds them together: the policy from
    `folder`, else from the runbook `near`, and then the ledger that this policy names. Each is read once, at
    first use. `variables` are the environment that counts, if that is another process's.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        near: Path | None = None,
        folder: Path | None = None,
        masker: Masker | None = None,
        variables: Mapping[str, str] = os.environ,
    ) -> None:
        self._near, self._folder, self._throwaway, self.variables = near, folder, False, variables
        state = Path(variables.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        self.path = Path(path or variables.get("NBGATE_HOME") or state / "nbgate").expanduser().absolute()
        given = variables.get("NBGATE_RUNNER_KEY", "")  # A throw-away runner is given the key, or its path.
        self._key_text = given if "PRIVATE KEY" in given else ""
        self._makes_key = not given
        self.key_path = Path(given).absolute() if given and not self._key_text else self.path / "runner_key"
        self.spool_path = self.path / "spool"
        self.masker = Masker() if masker is None else masker
        self.masker.learn_environment(variables)
        logs.mask_with(self.masker)
        self.vault = Vault(lambda: self.ledger, lambda: self.key.private_bytes_raw(), self.masker)

    @classmethod
    def for_rehearsal(cls, path: Path, near: Path) -> "Home":
        """Make a home with a new ledger and key, whatever the environment and the policy name."""
        home = cls(path, near=near)
        home.address, home.key_path = str(home.path / "ledger.sqlite"), home.path / "runner_key"
        home._key_text, home._makes_key, home._throwaway = "", True, True
        with home.ledger.transaction():
            home.ledger.set_mark(_REHEARSAL, "yes")
        return home

    def for_runbook(self, runbook: Path | None, folder: Path | None = None) -> "Home":
        """Return this home with the policy and the ledger of a runbook, both found afresh.

        The key and the masker stay. So does the connection, if the ledger is the same one.
        """
        home = Home(self.path, near=runbook, folder=folder or self.folder, masker=self.masker, variables=self.variables)
        home.key_path, home._key_text, home._makes_key = self.key_path, self._key_text, self._makes_key
        if self._throwaway:
            home.address, home._throwaway = self.address, True
        if "ledger" in vars(self) and home.address == self.address:
            home.ledger = self.ledger
        return home

    @cached_property
    def rehearses(self) -> bool:
        return bool(self.ledger.mark(_REHEARSAL))

    @cached_property
    def folder(self) -> Path:
        """The folder from which the policy is looked for."""
        return self._folder or Path.cwd()

    @cached_property
    def policy_file(self) -> Path | None:
        return policy_path(self._near, self.folder, self.variables)

    @cached_property
    def policy(self) -> Policy:
        return read_policy(self.policy_file)

    @cached_property
    def address(self) -> str:
        """The ledger's URL, or its absolute path."""
        policy = self.policy  # A malformed one refuses everything.
        named = self.variables.get(LEDGER_VARIABLE) or policy.ledger or str(self.path / "ledger.sqlite")
        return named if "://" in named else str(self.folder / named)

    @property
    def has_ledger(self) -> bool:
        """Whether the ledger is there already, as one on a server is taken to be. Opening a file would make it."""
        return "://" in self.address or Path(self.address).exists()

    @property
    def origin(self) -> str:
        """A sentence on which policy is in force, and so on why the ledger is looked for where it is."""
        return f"The policy is {self.policy_file}." if self.policy_file else f"No policy is in or above {self.folder}."

    @property
    def absence(self) -> str:
        """What to say if the ledger is not there."""
        return f"There is no ledger at {self.address}. {self.origin}"

    def existing(self, way_on: str = "open the runbook, or the folder that has its nbgate.toml") -> "Home":
        """Return this home, if its ledger is there. An empty one would mislead. Raises BadInput."""
        if not self.has_ledger:
            raise BadInput(f"{self.absence} Nothing was done.", way_on)
        return self

    @cached_property
    def ledger(self) -> Ledger:
        ledger = open_ledger(self.address)
        _log.debug("ledger %s, policy %s", ledger.name, self.policy_file or "none")
        return ledger

    @cached_property
    def postponed_path(self) -> Path:
        return postponed_folder(self.address)

    def other_ledgers_below(self) -> list[Path]:
        """Return each policy file just below `folder` that names another ledger, unless this one was asked for."""
        if self.variables.get(POLICY_VARIABLE) or self.variables.get(LEDGER_VARIABLE):
            return []
        return [path for path, policy in policies_below(self.folder) if policy.ledger not in ("", self.address)]

    def close(self) -> None:
        """Close the ledger, if it was opened."""
        if "ledger" in vars(self):
            self.ledger.close()

    @cached_property
    def wording(self) -> Wording:
        """How to word a command so that it finds this policy and ledger. Set it if the reader is not in `folder`."""
        return wording_for(self.policy_file, self.folder)

    @property
    def environment(self) -> dict[str, str]:
        """The variables with which a child process finds the same things from another folder."""
        variables = {"NBGATE_HOME": str(self.path), LEDGER_VARIABLE: self.address, **suspension.for_a_runner()}
        if not self._key_text:
            variables["NBGATE_RUNNER_KEY"] = "" if self._makes_key else str(self.key_path)
        if self.policy_file:
            variables[POLICY_VARIABLE] = str(self.policy_file)
            variables[BY_OPTION_VARIABLE] = "yes" if self.wording.config else ""
        return variables

    @property
    def has_key(self) -> bool:
        return bool(self._key_text) or self.key_path.exists()

    @cached_property
    def key(self) -> Ed25519PrivateKey:
        """The runner's key, made on first use."""
        from cryptography.hazmat.primitives import serialization as pem

        try:
            if self._makes_key and not self.key_path.exists():
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                new = Ed25519PrivateKey.generate()
                data = new.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.OpenSSH, pem.NoEncryption())
                try:
                    write_atomically(self.key_path, data, mode=0o600, replace=False)
                    return new
                except FileExistsError:
                    pass  # Another process was first.
            key = pem.load_ssh_private_key(
                (self._key_text + "\n").encode() if self._key_text else self.key_path.read_bytes(), None
            )
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise LedgerError(f"The runner key {self.key_path} cannot be used: {error}.") from None
        if not isinstance(key, Ed25519PrivateKey):
            raise LedgerError(f"The runner key {self.key_path} is not an Ed25519 key.")
        return key

    def copy_path(self, run: str, runbook: str) -> Path:
        """Return the path of nbgate's own copy of an executed notebook."""
        return self.path / "runs" / run / f"{runbook}.ipynb"

    def unknown_runs_warning(self) -> str:
        """Return a warning if runs have left files here that the ledger does not know, else ""."""
        left = {path.stem for folder in (self.path / "runs", self.spool_path) for path in folder.glob("R-*")}
        if not (unknown := left and left.difference(self.ledger.all_runs())):
            return ""
        return (
            f"{self.path} has files of runs that this ledger does not know ({len(unknown)}, such as {min(unknown)}). "
            "Unless they used another ledger, this one was lost or replaced, and its locks and freezes with it."
        )

    def scratch_path(self, root: str) -> Path:
        """Return a chain's scratch folder. Linked runs share it, so that a rollback finds what a step put there."""
        return self.path.resolve() / "runs" / root / "scratch"

    def put_notebook(self, notebook: Notebook) -> str:
        return self.vault.put(json.dumps(to_document(notebook)).encode())

    def plan(self, name: str) -> Plan:
        """Return the plan of a stored notebook. It is shared: do not change it."""
        return _parsed_plan(self.vault.get(name))

    def parameters(self, brief: Brief) -> dict[str, Any]:
        """Return the values with which a run opened."""
        return {one.name: trees.decode(self.vault.exact(one.blob)) for one in brief.parameters}

    def put_outputs(self, outputs: list[Output]) -> str:
        return self.vault.put(json.dumps({"version": _OUTPUTS_FORMAT, "outputs": outputs}).encode()) if outputs else ""

    def outputs(self, name: str) -> list[Output]:
        return list(json.loads(self.vault.get(name))["outputs"]) if name else []
