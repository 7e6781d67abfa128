"""The same step bodies as a runbook, as a plain notebook and as a playbook."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import Cost, cost_of
from support import books, newest
from support.team import Team
from support.world import World

_SETUP = 'from pathlib import Path\nstate = Path("state.txt")'
_LEAN = "import sys; sys.modules['rfc3987_syntax'] = None; import papermill.cli; papermill.cli.papermill()"
LEAN_PAPERMILL = (sys.executable, "-c", _LEAN)  # Without the one import that the `nbgate` command skips.


class SignedWorld(World):
    """Under a team policy, so that each request and each approval is an SSH signature."""

    def __init__(self, root: Path, policy: str = "") -> None:
        super().__init__(root)
        self.team = Team(self, policy)
        self.env["NBGATE_KEY"] = str(self.team.folder / "asker")

    def timed(self, *command: object, **options: object) -> Callable[[], Cost]:
        return lambda: cost_of(self.start(*command, **options))

    def approving(self, request: str) -> tuple[object, ...]:
        return "nbgate", "approve", request, "--yes", *self.team.key("first")

    def approve(self, request: str) -> None:
        self.timed(*self.approving(request))()


@dataclass
class Workload:
    world: SignedWorld
    steps: int
    shell: bool = False

    def __post_init__(self) -> None:
        gated, plain = ["%load_ext nbgate", newest.CONTRACT, _SETUP, "%%snapshot state\nstate.read_text()"], [_SETUP]
        tasks = []
        for number in range(1, self.steps + 1):
            change, proof = f"echo {number} > state.txt", f"grep -qx {number} state.txt"
            tasks += [{"shell": change}, {"command": proof}]
            body, verify = f'state.write_text("{number}\\n")', f'assert state.read_text() == "{number}\\n"'
            body, verify = (f"!{change}", f"!{proof}") if self.shell else (body, verify)
            plain += [body, verify]
            gated += [f"%%step s{number} --changes state\n{body}", f"%%verify s{number}\n{verify}"]
            gated += [f'%%rollback s{number}\nstate.write_text(baseline["state"])']
        self.world.save(gated)
        books.save(self.world.folder / "plain.ipynb", plain)
        playbook = [{"hosts": "all", "connection": "local", "gather_facts": False, "tasks": tasks}]
        (self.world.folder / "playbook.yml").write_text(json.dumps(playbook))

    @property
    def _state(self) -> Path:
        return self.world.folder / "state.txt"

    def _timed(self, *command: object) -> Cost:
        self._state.write_text("0\n")
        cost = self.world.timed(*command)()
        if self._state.read_text() != f"{self.steps}\n":
            raise SystemExit(f"{command} did not do the work.")
        return cost

    def plan(self) -> str:
        self._state.write_text("0\n")
        return str(self.world.cli("plan", self.world.runbook.name, "--json").json["request"])

    def nbgate(self) -> Cost:
        """The approval is given beforehand, as a person's time is no part of either tool's."""
        self.world.approve(self.plan())
        return self._timed("nbgate", "run", self.world.runbook.name, "-o", "out.ipynb")

    def papermill(self) -> Cost:
        return self._timed("papermill", "plain.ipynb", "plain-out.ipynb")

    def lean_papermill(self) -> Cost:
        return self._timed(*LEAN_PAPERMILL, "plain.ipynb", "plain-out.ipynb")

    def ansible(self) -> Cost:
        python = f"ansible_python_interpreter={sys.executable}"
        return self._timed("ansible-playbook", "-i", "localhost,", "-e", python, "playbook.yml")
