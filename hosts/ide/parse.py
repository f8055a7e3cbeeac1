"""Turns an editor's prompt into text and attachments. It does no I/O."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass

from acp import RequestError, schema

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_COMMAND = re.compile(r"\s*(![A-Za-z]|/[A-Za-z]+(\s|$))")


@dataclass(frozen=True)
class Request:
    text: str
    files: list[tuple[str, bytes]]  # Each file is a name and its content.
    is_command: bool


def refusal(problem: str) -> RequestError:
    """Build an error whose message says everything, because editors do not always show an error's data."""
    return RequestError(RequestError.invalid_params().code, problem)


def read_prompt(blocks: Sequence[Block]) -> Request:
    """Only what was typed is the request. A file's words reach the model as data, never as a command."""
    typed = [
        at
        for at, block in enumerate(blocks)
        if isinstance(block, schema.TextContentBlock) and block.text.strip()
    ]
    text, files, inside, after_text = "", [], False, False
    for at, block in enumerate(blocks):
        if isinstance(block, schema.TextContentBlock):
            text += "\n" * after_text + block.text
        else:
            files.append(_file(block))
            if typed and typed[0] < at < typed[-1]:  # The file is mentioned in the middle of a sentence.
                text, inside = f"{text}[attachment {len(files)}]", True
        after_text = isinstance(block, schema.TextContentBlock)
    is_command = bool(_COMMAND.match(text))
    if is_command and inside:
        raise refusal("A command cannot hold a mention or an attachment. Type the path instead. Nothing ran.")
    return Request(text.strip(), files, is_command)


def _file(block: Block) -> tuple[str, bytes]:
    match block:
        case schema.ImageContentBlock():
            return block.uri or "image", _decoded(block.data)
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
            return resource.uri, resource.text.encode(errors="replace")
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
            return resource.uri, _decoded(resource.blob)
        case schema.ResourceContentBlock():  # Following the link would read outside the sandbox.
            return block.name, f"Only a link was sent, not its content: {block.uri}".encode(errors="replace")
        case _:
            raise refusal("I cannot take audio. I take text, text files and images.")


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise refusal("An attachment is not valid base64. Attach it again.") from None
