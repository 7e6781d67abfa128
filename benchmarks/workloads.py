"""The same step bodies as a runbook, as a plain notebook and as a playbook."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import Cost, cost_of
from support import books
from support.world import World

_SETUP = 'from pathlib import Path\nstate = Path("state.txt")'
_LEAN_PAPERMILL = "import sys; sys.modules['rfc3987_syntax'] = None; import papermill.cli; papermill.cli.papermill()"


@dataclass
class Workload:
    world: World
    steps: int
    shell: bool = False

    def __post_init__(self) -> None:
        gated, plain = ["%load_ext nbgate", books.CONTRACT, _SETUP, "%%snapshot state\nstate.read_text()"], [_SETUP]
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
        cost = cost_of(self.world.start(*command))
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
        """Without the one import that the `nbgate` command skips."""
        return self._timed(sys.executable, "-c", _LEAN_PAPERMILL, "plain.ipynb", "plain-out.ipynb")

    def ansible(self, program: str, python: str) -> Cost:
        return self._timed(program, "-i", "localhost,", "-e", f"ansible_python_interpreter={python}", "playbook.yml")
