"""Runs the command that prints a group's members. Like an action, it runs outside the sandbox."""

import asyncio
import os
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

from runtime.app_context import AppContext
from runtime.protocol import Unavailable
from runtime.settings import GroupSettings
from runtime.tools.process.launch import pipe_to, run_process
from runtime.util.tasks import first_of
from runtime.util.text import decode_text

_MOST_BYTES = 256_000  # This limits standard output and standard error, each.
_STOP_GRACE = timedelta(seconds=1)


async def printed_lines(app: AppContext, group: GroupSettings) -> list[str]:
    """Raises `Unavailable`. When this ends or is cancelled, all that the command started has ended too."""
    output, errors, too_much = bytearray(), bytearray(), asyncio.Event()
    own = {name: value.get_secret_value() for name, value in group.env.items()}
    code: int | None = None

    def keep(kept: bytearray, data: bytes) -> None:
        if len(kept) + len(data) > _MOST_BYTES:
            too_much.set()
        else:
            kept += data

    async def run() -> None:
        nonlocal code
        with ExitStack() as stack:
            no_input = stack.enter_context(open(os.devnull, "rb"))
            code = await run_process(
                group.command or (),
                cwd=app.config_folder,
                # This PATH leaves out the folders that tools can write.
                env={"PATH": app.workspaces.of("").env["PATH"], "HOME": os.path.expanduser("~"), **own},
                timeout=timedelta.max,
                grace=_STOP_GRACE,
                feed=partial(keep, errors),
                stdio=(no_input.fileno(), stack.enter_context(pipe_to(partial(keep, output), stack))),
            )

    try:
        await first_of(run(), too_much.wait())
    except OSError as error:
        raise Unavailable(f"its command could not start: {error.strerror}") from None
    if too_much.is_set():
        raise Unavailable(f"its command printed more than {_MOST_BYTES // 1000} KB")
    if code != 0:
        last_line = app.secrets.mask(decode_text(bytes(errors))).strip().splitlines()[-1:]
        raise Unavailable(": ".join([f"its command exited with code {code}", *last_line]))
    return decode_text(bytes(output)).splitlines()
