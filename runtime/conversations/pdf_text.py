"""Extracts a PDF's text in a child process, whose time and memory are limited.

A small PDF can take a parser minutes or gigabytes, and a thread could be neither stopped nor capped.
The child runs this same file, which therefore imports nothing from sayso.
"""

import asyncio
import io
import json
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

SECONDS = 30
_MEMORY_BYTES = 512 * 2**20
_MOST_PAGES, _ENOUGH_CHARS = 200, 200_000


@dataclass(frozen=True)
class PdfText:
    text: str = ""
    pages: int = 0
    pages_read: int = 0
    pages_without_text: int = 0
    problem: str = ""  # If nothing could be read, this says why.


async def read_pdf(data: bytes) -> PdfText:
    pipe = asyncio.subprocess.PIPE
    # The child parses a stranger's file, so it gets none of the bot's secrets.
    env = {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", __file__, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL, env=env
    )
    try:
        async with asyncio.timeout(SECONDS):
            output, _ = await child.communicate(data)
    except TimeoutError:
        return PdfText(problem=f"reading it took more than {SECONDS} s")
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if child.returncode:
        return PdfText(problem="the PDF is damaged, or too complex to read")
    return PdfText(**json.loads(output))


def _extract(data: bytes) -> PdfText:
    from pypdf import PdfReader  # Only the child needs this slow import.

    reader = PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        return PdfText(problem="the PDF needs a password")
    text, number, empty = "", 0, 0
    for number, page in enumerate(reader.pages[:_MOST_PAGES], 1):
        notes = [line for each in page.annotations or () for line in _annotation(each.get_object())]
        words = page.extract_text().strip()
        empty += not words
        text += "\n".join([f"[Page {number}]", words or "[This page has no text.]", *notes, ""])
        if len(text) > _ENOUGH_CHARS:
            break
    if empty == number:
        return PdfText(problem="the PDF holds no text, as with a scan. Send its pages as images")
    return PdfText(text.rstrip(), len(reader.pages), number, empty)


def _annotation(entry: Any) -> Iterator[str]:
    """Links, comments and what is typed into a form are not part of a page's text."""
    with suppress(KeyError, TypeError):
        yield f"[link: {entry['/A']['/URI']}]"
    with suppress(KeyError, TypeError):
        if entry["/Subtype"] != "/Link" and entry["/Contents"]:
            yield f"[comment: {entry['/Contents']}]"
    with suppress(KeyError, TypeError):
        field = entry if "/T" in entry else entry["/Parent"]
        yield f"[form field {field['/T']}: {field['/V']}]"


if __name__ == "__main__":
    # The CPU limit ends the child even if the bot is killed first. macOS refuses the memory limit.
    for limit, most in ((resource.RLIMIT_CPU, SECONDS), (resource.RLIMIT_AS, _MEMORY_BYTES)):
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (most, most))
    print(json.dumps(asdict(_extract(sys.stdin.buffer.read()))))
