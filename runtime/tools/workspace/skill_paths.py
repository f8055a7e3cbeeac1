"""Decides which configured skill paths can be kept from being written, and resolves their links."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from runtime.tools.reach import steps_to


def resolve(
    paths: Iterable[Path], is_folder: Callable[[Path], bool], is_writable: Callable[[Path], bool]
) -> tuple[dict[Path, Path], dict[Path, str]]:
    """Return where each usable path leads, and why each of the others is left out."""
    usable, problems = {}, {}
    for path in paths:
        real = Path(os.path.realpath(path))
        link = next((step for step in steps_to(path) if os.path.islink(step) and is_writable(step)), None)
        if link:
            problems[path] = f"{path} is left out: Tools can replace the link {link}. Name where it leads."
        elif is_folder(real):
            problems[path] = f"{path} is left out: It is a workspace. Keep skills in a folder of their own."
        else:
            usable[path] = real
    return usable, problems
