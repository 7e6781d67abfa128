"""A `%nbgate` command that a button runs. No cell shows it, and it is in no record."""

from typing import Any

import msgspec
from ipykernel.connect import get_connection_file
from jupyter_client.asynchronous.client import AsyncKernelClient

from nbgate.runs.launch import REPLY_KEY, ErrorReport


async def run(source: str) -> ErrorReport | None:
    """Run a command in this kernel, and return its error as it is worded for the page, or None.

    It goes in by the kernel's own socket, as the extension's does. So it waits for its turn, and so do later cells.
    """
    client = AsyncKernelClient(connection_file=get_connection_file())
    client.load_connection_file()
    try:
        client.execute(source, silent=True, store_history=False, allow_stdin=True, stop_on_error=False)
        reply: dict[str, Any] = (await client.get_shell_msg())["content"]
    finally:
        client.context.destroy(linger=0)
    if reply["status"] == "ok":
        return None
    code = msgspec.convert(reply[REPLY_KEY], ErrorReport).code if REPLY_KEY in reply else ""
    text = reply.get("evalue") or "The kernel cancelled it, together with the cells behind one that failed. Try again."
    return ErrorReport(reply.get("ename", ""), text, code)
