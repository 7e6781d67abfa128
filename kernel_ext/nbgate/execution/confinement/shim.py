"""The program that stands in for a client on PATH: `python -IS shim.py NAME ARGUMENT...`.

It asks the kernel's broker what to do, and does that. It is started for each call, so it imports next to nothing.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

BROKER = "NBGATE_BROKER"  # Holds the cell's number and the socket's path.
PROGRAM = "NBGATE_PROGRAM"  # Holds the real program's path, if the caller has named it.
MARK = ".shims"  # A folder of shims has this file.
RENUMBER = "--renumber"  # In the place of NAME, when the kernel runs a call outside.
MOST_STREAMS = 250  # As many as one message can carry.
REFUSED = 126
_POOLER = b"unsupported startup parameter"


def _environment() -> dict[str, str]:
    """Return the caller's variables. Python adds LC_CTYPE to its own."""
    try:
        with open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            return dict(os.fsdecode(one).split("=", 1) for one in file.read().split(b"\0") if b"=" in one)
    except OSError:
        return dict(os.environ)


def _streams() -> list[int]:
    """Return the descriptors that the real program would inherit, such as that of `flock 9` or of `<(...)`."""
    found = []
    for number in map(int, os.listdir("/dev/fd") if os.access("/dev/fd", os.R_OK) else "012"):  # noqa: PTH208
        try:
            if os.get_inheritable(number):
                found.append(number)
        except OSError:
            continue
    return sorted(found)[:MOST_STREAMS]


def _renumber(pairs: str) -> None:
    """Give the descriptors that came by way of the kernel their own numbers again. A pair is `now:wanted`."""
    numbers = [[int(one) for one in pair.split(":")] for pair in pairs.split(",")]
    spare = max(map(max, numbers)) + 1
    for offset, (now, _) in enumerate(numbers):
        os.dup2(now, spare + offset, inheritable=False)
        os.close(now)
    for offset, (_, wanted) in enumerate(numbers):
        os.dup2(spare + offset, wanted)


def ask(address: str, request: tuple[object, ...], numbers: tuple[int, ...] = ()) -> dict[str, object]:
    """Send the request with these descriptors, and return the answer."""
    connection, data = _socket.socket(_socket.AF_UNIX), marshal.dumps(request)  # type: ignore[arg-type]
    connection.connect(address)
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in numbers)
    connection.sendmsg([len(data).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)] if streams else [])
    connection.sendall(data)
    answer: dict[str, object] = marshal.loads(b"".join(iter(lambda: connection.recv(65536), b"")))
    connection.close()
    return answer


def _end_with_this_process(pid: int) -> int:
    """Start a copy of this process that kills the program, should this one be killed. Returns the copy's id."""
    reader, writer = os.pipe()
    if not (copy := os.fork()):
        try:
            os.close(writer)
            os.read(reader, 1)
            os.kill(pid, _signal.SIGKILL)
        finally:
            os._exit(0)
    return copy


def _meets_a_pooler(path: str, argv: list[str], variables: dict[str, str]) -> bool:
    """Run the program, and end as it does, unless a pooler has refused its start-up options."""
    reader, writer = os.pipe()
    pid = os.posix_spawn(path, argv, variables, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 2)])
    os.close(writer)
    watcher = _end_with_this_process(pid)
    first = b""
    while not first.endswith(b"\n") and (more := os.read(reader, 65536)):
        first += more
    refused = first.startswith(b"psql:") and _POOLER in first
    while first:
        if not refused:
            sys.stderr.buffer.write(first)
            sys.stderr.flush()
        first = os.read(reader, 65536)
    os.kill(watcher, _signal.SIGKILL)
    os.waitpid(watcher, 0)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if not refused:
        sys.exit(status if status >= 0 else 128 - status)
    return True


def without_shims(variables: dict[str, str]) -> dict[str, str]:
    """Return the variables with the folder of shims taken off the search paths."""
    plain = dict(variables)
    for search in variables.keys() & {"PATH", "PYTHONPATH"}:
        if others := [one for one in plain.pop(search).split(":") if not os.access(f"{one}/{MARK}", os.F_OK)]:
            plain[search] = ":".join(others)
    return plain


def _find(name: str, variables: dict[str, str]) -> str:
    """Return the path of the real program, or ""."""
    folders = without_shims(variables).get("PATH", os.defpath).split(":")
    paths = [variables.pop(PROGRAM, ""), *(f"{one or '.'}/{name}" for one in folders)]
    return next((one for one in paths if os.access(one, os.X_OK) and not os.path.isdir(one)), "")  # noqa: PTH112


def main(name: str, *arguments: str) -> int:
    """Run the real program, or return the status to end with."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, and the program would inherit that.
        _signal.signal(number, _signal.SIG_DFL)
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    for number in range(3):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    if name == RENUMBER:
        _renumber(arguments[0])
        os.execve(arguments[1], arguments[2:], _environment())
    variables, argv = _environment(), [name, *arguments]
    if not (path := _find(name, variables)):
        print(f"{name}: command not found", file=sys.stderr)
        return 127
    if BROKER not in variables:  # A step was given the shim's path.
        os.execve(path, argv, variables)
    cell, _, address = variables[BROKER].partition(":")
    try:
        numbers = tuple(_streams())
        answer = ask(address, (cell, path, numbers, argv, os.getcwd(), variables), numbers)  # noqa: PTH109
    except (OSError, EOFError) as error:
        answer = {"refused": f"{name} did not run, since the kernel that would judge it does not answer: {error}"}
    match answer:
        case {"status": int(status)}:
            return status
        case {"argv": list(argv), "variables": dict(variables), "input": str(spooled), "without": without}:
            if spooled:
                os.dup2(os.open(spooled, os.O_RDONLY), 0)
                os.unlink(spooled)  # noqa: PTH108
            if isinstance(without, dict) and _meets_a_pooler(path, argv, variables):
                variables = without
            os.execve(path, argv, variables)
    print(f"nbgate: {answer['refused']}", file=sys.stderr)
    return REFUSED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
