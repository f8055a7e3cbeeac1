"""Reads a skill's page, or one of its other files, from the disk as it is now."""

import hashlib
import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from runtime.secrets import Secrets
from runtime.skills.scanning import Skill, as_text, real_path
from runtime.tools import disk
from runtime.tools.contract import BadCall, Workspace
from runtime.tools.credentials.files import is_credential_file
from runtime.tools.process.output import size_limit
from runtime.util import page_parts
from runtime.util.text import storable

PART_CHARS = 15_000
_FILES_LISTED = 50


@dataclass(frozen=True)
class Part:
    text: str
    path: str
    sha256: str  # This is the hash of the whole file.


def read(
    skill: Skill, file: str, offset: int, workspace: Workspace, closed: tuple[Path, ...], secrets: Secrets
) -> Part:
    """This blocks. Offsets count masked characters, so none can land inside a secret. Raises `BadCall`."""
    path = skill.path.parent / file if file else skill.path
    try:
        real = real_path(path, skill.root, closed)
        if is_credential_file(workspace, path):
            raise OSError(0, "It holds credentials, so it can only be read with read_file, which asks first")
        with disk.reading(workspace, real) as opened:
            data = opened.read(workspace.file_bytes + 1)
        if len(data) > workspace.file_bytes:
            raise OSError(0, f"It is larger than {size_limit(workspace.file_bytes)}")
        whole = secrets.mask(as_text(data))
    except OSError as error:
        raise BadCall(f"Cannot read {file or skill.name}: {error.strerror}.") from None
    if offset and offset >= len(whole):
        raise BadCall(f"'offset' is past the end: there are {len(whole)} characters.")
    others = _other_files(skill) if skill.is_folder and not (file or offset) else []
    heading = page_parts.heading(skill.name, str(path), offset, others)
    text = page_parts.PagePart(heading, offset, whole[offset:]).written(PART_CHARS)
    return Part(storable(text), storable(str(real)), hashlib.sha256(data).hexdigest())


def _other_files(skill: Skill) -> list[str]:
    names: list[str] = []
    for folder, inner, files in islice(os.walk(skill.path.parent), _FILES_LISTED):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(files) if not name.startswith("."))
        names += [str(path.relative_to(skill.path.parent)) for path in paths if path != skill.path]
    return names[:_FILES_LISTED] + ["and more"] * (len(names) > _FILES_LISTED)
