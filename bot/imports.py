"""Makes the large imports of a start quicker and smaller."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector away from what is imported here, which lives as long as the process."""
    modules_before = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules_before:
            gc.freeze()
        gc.enable()


def skip_httpx_command() -> None:
    """httpx imports its own command line, with rich, click and pygments, unless that import fails."""
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
