"""A sitting in which `%nbgate` commands work too."""

from nbgate.engine.outside import Incoming
from nbgate.kernel.commands import Commands
from support.engine import Sitting


class Typist(Sitting):
    def _command(self, source):
        conductor = self.host.conductor
        commands = Commands(conductor, self.host.operator)
        handled = conductor.handle(
            Incoming(source), lambda: commands.run(source.removeprefix("%nbgate"), leftover=False)
        )
        return self._runner.run(handled)

    def answer(self, source):
        """Run a command, and return what it shows."""
        assert (failed := self._command(source)) is None, failed.output
        return " ".join(word for one in self.host.display.cells[-1] for word in one["data"]["text/plain"].split())

    def refusal(self, source):
        return self._command(source).output["evalue"]
