"""The verdict on a cell that ran to its end, while a test or a thread of it had failed."""

import ast
import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator

from nbgate.core.runbook.headers import CHANGING, TESTING, Header
from nbgate.execution.patching import patched
from nbgate.execution.swallowed import Attempt, Failures, is_failed_test
from nbgate.execution.unread import Work, was_to_test

_LET_IT_FAIL = (
    "Let the error end the cell. To try again until it passes, write the test once and add `--within 60s` to the "
    "cell's first line. If it may fail, keep the outcome in a variable and assert on that. A shell line that "
    "may fail can end in `|| true`."
)
_READ_IT = "For parallel work, use a ThreadPoolExecutor and call `.result()` on each future, or await each task."


class SwallowedTest(AssertionError):
    """A test failed, and the cell went on as if it had not."""


class UnreadError(Exception):
    """Work that a cell started beside itself has failed or not ended, and the cell did not look."""


class QuietFailures:
    """Watches one run of a check or a step. `describe` words an error."""

    def __init__(self, header: Header, describe: Callable[[BaseException], str]) -> None:
        self._is_check, self._is_step, self._describe = header.role in TESTING, header.role in CHANGING, describe
        self.failures, self._work, self._unfinished = Failures(), Work(), False
        self.doubt = ""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with (
            patched(Attempt, failures=self.failures if self._is_check else None),
            self._work.watching() if self._is_check or self._is_step else contextlib.nullcontext(),
        ):
            yield

    async def wait(self) -> None:
        """Let the tests that a check has left running come to an end."""
        if self._is_check:
            self._unfinished = not await self._work.wait_for_tests()
        elif self._is_step and self._work.has_tasks:
            await asyncio.sleep(0)  # A task that was never awaited has not even begun.

    def of_a_check(
        self, cells: list[ast.Module], earlier: Iterable[ast.Module], value: object, *, strict: bool
    ) -> Exception | None:
        """Return the error for a check's first test that failed unnoticed, or whose outcome nobody knows.

        Without `strict`, a failure that may have been best effort is only a `doubt`.
        """
        if not self._is_check:
            return None
        by_value = type(value).__name__.startswith("bool")
        for found in self.failures.swallowed(cells, earlier, by_value=by_value):
            if strict or found.is_certain:
                advice = f"{_LET_IT_FAIL} {_READ_IT}" if found.how.startswith("a thread") else _LET_IT_FAIL
                text = f"This test did not pass, and the cell went on: {found.how}. {advice}"
                return self._error(SwallowedTest, found.error, text)
            kind = type(found.error).__name__  # Its text may hold a command line that the cell chose not to print.
            self.doubt = self.doubt or f"{found.how} ({kind}) and the cell went on, which fails it in version 2"
        for where, error in self._work.unread():
            if not self.failures.has_seen(error) and (is_failed_test(error) or was_to_test(error)):
                return self._error(SwallowedTest, error, f"This failed in {where} whose result nobody read. {_READ_IT}")
        if self._unfinished:
            return UnreadError(
                f"a thread or a task that tests something was still running at the cell's end. {_READ_IT}"
            )
        return None

    def of_a_step(self, *, fails: bool) -> Exception | None:
        """Return the error for a step's first thread that failed unnoticed. Without `fails` it is only printed."""
        unread = self._work.unread() if self._is_step else []
        if not unread:
            return None
        where, cause = unread[0]
        error = self._error(UnreadError, cause, f"This failed in {where} whose result nobody read. {_READ_IT}")
        if fails:
            return error
        print(f"nbgate: {error}", file=sys.stderr)
        return None

    def _error(self, kind: type[Exception], cause: BaseException, text: str) -> Exception:
        return kind(f"{self._describe(cause)}\n{text}").with_traceback(cause.__traceback__)
