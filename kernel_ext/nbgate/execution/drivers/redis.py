"""redis-py. Every client, pipeline and cluster node writes through one method, whose bytes are read here."""

import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from nbgate.core.tiers import Tier
from nbgate.core.tiers.redis import command_effect, command_name, flagged_as_read
from nbgate.execution.drivers.hooks import at_once, wrap
from nbgate.execution.drivers.judging import Judge, as_text, cell_guard, may_change

_LONGEST_WORD = 40  # Longer ones are values.
_FLAGS, _SUBCOMMANDS = 2, 9  # Places in the answer to COMMAND INFO.
_reads: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # What each connection's server has flagged as a read.
_queueing: WeakSet[Any] = WeakSet()  # Connections after MULTI, on which a question would join the transaction.


def hook(module: Any, judge: Judge) -> None:
    """Judge what a blocking connection is about to send."""

    def send_packed(send: Callable[..., Any], connection: Any, command: Any, *more: Any, **options: Any) -> Any:
        async def ask(*words: str) -> Any:
            connection.send_command(*words)
            return connection.read_response()

        return send(connection, at_once(_judged(connection, command, ask)), *more, **options)

    wrap(getattr(module, "AbstractConnection", module.Connection), "send_packed_command", send_packed)


def hook_asyncio(module: Any, judge: Judge) -> None:
    """Judge what a connection of `redis.asyncio` is about to send."""

    async def send_packed(send: Callable[..., Any], connection: Any, command: Any, *more: Any, **options: Any) -> Any:
        async def ask(*words: str) -> Any:
            await connection.send_command(*words)
            return await connection.read_response()

        return await send(connection, await _judged(connection, command, ask), *more, **options)

    wrap(getattr(module, "AbstractConnection", module.Connection), "send_packed_command", send_packed)


async def _judged(connection: Any, packed: Any, ask: Callable[..., Awaitable[Any]]) -> Any:
    """Return the packed commands if all of them may be sent. Raises Forbidden."""
    guard = cell_guard()
    if guard is None:
        return packed
    chunks = [packed] if isinstance(packed, str | bytes) else list(packed)
    commands = list(_commands(b"".join(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)))
    changing = may_change(guard)
    for words in commands:
        name = command_name(words)
        # A step may send a million commands. Their names are enough to find a denied one.
        effect = command_effect(tuple(name.split() if changing else words), guard.rules)
        is_suspect = effect.tier is Tier.T3 and not changing
        if effect.tier is Tier.DENIED or (is_suspect and not await _server_calls_it_a_read(connection, name, ask)):
            guard.judge([effect])
    for name in map(command_name, commands):
        if name == "multi":
            _queueing.add(connection)
        elif name in ("exec", "discard", "reset"):
            _queueing.discard(connection)
    return chunks


def _commands(data: bytes) -> Iterator[list[str]]:
    """Yield the words of each command. Each is `*COUNT`, then `$LENGTH` and the word for each word, on lines."""
    position = 0
    while position < len(data):
        end = data.find(b"\n", position) + 1 or len(data)
        line, position = data[position:end], end
        words = [] if line.startswith(b"*") else as_text(line).split()  # Redis takes a plain line too.
        for _ in range(int(line[1:]) if line.startswith(b"*") else 0):
            start = data.index(b"\n", position) + 1
            length = int(data[position + 1 : start])
            words.append(as_text(data[start : start + min(length, _LONGEST_WORD)]))
            position = start + length + 2
        if words and words[0].strip():
            yield words


async def _server_calls_it_a_read(connection: Any, name: str, ask: Callable[..., Awaitable[Any]]) -> bool:
    """Ask for a command's flags. Where COMMAND is not permitted or not known, the answer is no."""
    reads = _reads.setdefault(connection, set())
    if name not in reads and connection not in _queueing:
        with contextlib.suppress(sys.modules["redis.exceptions"].ResponseError):
            for entry in filter(None, await ask("COMMAND", "INFO", name.split()[0])):
                for one in (entry, *(entry[_SUBCOMMANDS] if len(entry) > _SUBCOMMANDS else ())):
                    if flagged_as_read([as_text(flag) for flag in one[_FLAGS]]):
                        reads.add(as_text(one[0]).lower().replace("|", " "))
    return name in reads
