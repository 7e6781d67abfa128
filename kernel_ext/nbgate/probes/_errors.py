"""The error by which a probe says that it cannot read."""

import contextlib
from collections.abc import Iterator


class ProbeError(Exception):
    """The state could not be read.

    It is no AssertionError, so a server that is down never counts as the failure that `--before fails` wants.
    """


@contextlib.contextmanager
def reading(what: object, *errors: type[Exception]) -> Iterator[None]:
    """Turn these errors into a ProbeError that names what was being read."""
    try:
        yield
    except ProbeError:
        raise
    except errors as error:
        raise ProbeError(f"Cannot read {what}: {str(error).strip() or type(error).__name__}") from error
