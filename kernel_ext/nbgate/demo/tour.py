"""The terminal demo. Every command that it prints, it really runs."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, TextIO
from urllib.request import ProxyHandler, build_opener

import click

from nbgate.core.errors import Exit, NbgateError
from nbgate.headless.outlet import takes_colour


class Declined(Exception):
    """The person at the terminal did not approve."""


class Tour:
    """One change to the demo service, from plan to rollback. With `asks`, the person at the terminal approves."""

    def __init__(self, folder: Path, runbook: Path, url: str, *, asks: bool) -> None:
        self.folder, self.url, self.asks = folder, url, asks
        self.change = [runbook.name, "-p", "url", url]
        self.part = 0

    def narrate(self, text: str) -> None:
        """Print the heading of the tour's next part."""
        self.part += 1
        click.secho(f"\n== {self.part}. {text}", bold=True, color=takes_colour(sys.stdout))

    def nbgate(self, *arguments: str, expect: Exit = Exit.OK, quiet: bool = False) -> dict[str, Any]:
        """Print and run an nbgate command, check its exit code, and return its JSON answer if it has one.

        `quiet` keeps back a card that the next command is going to show.
        """
        as_json = "--json" in arguments
        click.secho(f"$ nbgate {shlex.join(arguments)}", fg="cyan", color=takes_colour(sys.stdout))
        sys.stdout.flush()
        stderr: int | TextIO | None = None
        if quiet:
            stderr = subprocess.PIPE
        elif not self.asks:
            stderr = sys.stdout
        done = subprocess.run(
            [sys.executable, "-m", "nbgate", *arguments],
            cwd=self.folder,
            stdin=None if self.asks and not as_json else subprocess.DEVNULL,
            stdout=subprocess.PIPE if as_json else None,
            stderr=stderr,
            text=True,
        )
        if arguments[0] == "approve" and self.asks and done.returncode == Exit.REFUSED:
            raise Declined
        if done.returncode != expect:
            raise NbgateError(f"The demo expected exit {expect:d} and got {done.returncode}.\n{done.stderr or ''}")
        answer: dict[str, Any] = json.loads(done.stdout) if as_json else {}
        if quiet:
            click.echo(f"exit {done.returncode}, {answer['status']}: {answer['reason']}")
        return answer

    def approve(self, answer: dict[str, Any]) -> None:
        options = [] if self.asks else ["--yes"]
        self.nbgate("approve", answer["request"], *options)

    def show_first_order(self) -> None:
        with build_opener(ProxyHandler({})).open(f"{self.url}/orders", timeout=10) as response:
            click.echo(f"GET {self.url}/orders starts with {json.dumps(json.load(response)[0])}")

    def go(self) -> None:
        """Run the whole tour. Raises Declined."""
        self.narrate(f"An order service is running from {self.folder}. The change gives its orders a currency.")
        self.show_first_order()
        self.narrate("Plan the change. That runs only the read-only cells, and files a request.")
        planned = self.nbgate("plan", *self.change, "--json", quiet=True)
        self.narrate("Read the card and approve it.")
        self.approve(planned)

        self.narrate("Before it runs, someone else edits the service's configuration.")
        config = self.folder / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"log_level": "debug"}, indent=2))
        click.echo("config.json: log_level is now debug")
        drifted = self.nbgate("run", *self.change, "-o", "applied.ipynb", "--json", expect=Exit.STOPPED, quiet=True)
        self.narrate("That is drift, so nothing ran. The new request ends with the difference.")
        self.approve(drifted)

        self.narrate("Run it. Each step is verified over HTTP and held to its footprint.")
        applied = self.nbgate("run", *self.change, "-o", "applied.ipynb", "--json")
        self.show_first_order()
        self.narrate("Check the evidence, as an auditor would.")
        self.nbgate("verify", "applied.ipynb", "--require-done")

        self.narrate("Roll it back, in a fresh kernel and under a grant of its own.")
        undo = ("rollback", applied["run"], "-o", "rolled-back.ipynb", "--json")
        self.approve(self.nbgate(*undo, expect=Exit.WAITING, quiet=True))
        self.nbgate(*undo)
        self.show_first_order()
        self.nbgate("verify", "rolled-back.ipynb", "--require-done")
        self.narrate("Done. The executed notebooks are:")
        click.echo(f"{self.folder / 'applied.ipynb'}\n{self.folder / 'rolled-back.ipynb'}")
