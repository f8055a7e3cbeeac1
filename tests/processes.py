"""Finding what a command left running."""

from contextlib import suppress
from pathlib import Path


def sleeping(marker):
    """The ids of the processes that run `sleep MARKER`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(f"sleep\0{marker}".encode()):
                found.append(process.name)
    return found
