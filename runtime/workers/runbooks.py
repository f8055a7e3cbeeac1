"""A worker runs actions as its own config defines them, and saves no output on its disk."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from runtime.tools.actions.programs import code_paths, spellings
from runtime.tools.actions.tool import DEFINITION, Runbook
from runtime.tools.contract import Args, Preview, Result, Workspace
from runtime.tools.process.command import result_of
from runtime.tools.process.launch import run_process
from runtime.tools.process.output import Excerpt
from runtime.tools.waiting import in_thread
from runtime.tools.workspace.fingerprints import LOG

_HASHED = 1 << 28  # A file with more bytes than this is fingerprinted by its size alone.


class WorkerRunbook(Runbook):
    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        """Fingerprint the action and its files.

        One worker may preview what another runs, so no fingerprint depends on a folder, an inode or a time.
        """
        witnesses, search = {DEFINITION: self._definition("")}, self._env(workspace, "")["PATH"]
        for words in self._argvs(args).values():
            files = await in_thread(_named_files, words, self._folder, search, workspace.hidden)
            witnesses |= {self._secrets.mask(name): digest for name, digest in files.items()}
        return Preview(self.shown(args), witnesses)

    async def _run(
        self,
        phase: str,
        args: Args,
        workspace: Workspace,
        call_id: str,
        progress: Callable[[str], None] | None = None,
    ) -> tuple[int | None, Result]:
        excerpt, timeout = Excerpt(self._secrets), self.timeout(workspace)

        def feed(data: bytes, *, last: bool = False) -> None:
            if (safe := excerpt.feed(data, last=last)) and progress:
                progress(safe)

        words, env = self._argvs(args)[phase], self._env(workspace, call_id)
        code = await run_process(
            words, cwd=self._folder, env=env, timeout=timeout, grace=self._grace(workspace), feed=feed
        )
        feed(b"", last=True)
        return code, result_of(code, excerpt.text("It ran on a worker, which keeps no copy."), timeout)


def _named_files(words: Sequence[str], home: Path, search: str, hidden: Sequence[Path]) -> dict[str, str]:
    named = [home / word for word in spellings(words[1:]) if not LOG.search(word)]
    digests = {}
    for path in [*code_paths(words, home, search), *named]:
        with suppress(OSError):
            if path.is_file() and (real := path.resolve()) not in hidden:
                found = real.stat()
                name = os.fsencode(path.relative_to(home) if path.is_relative_to(home) else path)
                digest = _digest(real, found.st_size, found.st_ino, found.st_ctime_ns)
                digests[name.decode(errors="backslashreplace")] = digest
    return digests


@lru_cache(1024)
def _digest(path: Path, size: int, *version: int) -> str:
    if size <= _HASHED:
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return f"{size} bytes"
