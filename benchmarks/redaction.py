"""Measures masking by shape: planted secrets found, false hits in real output, and speed.

Usage: python -m benchmarks.redaction FOLDER
FOLDER holds one folder of real output for each program. docs/benchmarks.md says where ours came from.
"""

import random
import sys
import time
from collections import Counter
from pathlib import Path

from runtime.secrets import Secrets
from runtime.tools.process.output import Excerpt
from tests.fakes.credentials import planted

ROUNDS = 20


def streamed(secrets: Secrets, text: str, size: int) -> str:
    """Mask the text as a command's output is masked: cleaned, and in reads of `size` bytes."""
    excerpt, data = Excerpt(secrets), text.encode()
    pieces = [excerpt.feed(data[at : at + size]) for at in range(0, len(data), size)]
    return "".join(pieces) + excerpt.feed(b"", last=True)


def main(folder: Path) -> None:
    secrets, rng = Secrets({"token": "one-of-the-bots-own-tokens"}), random.Random(1)
    secrets.mask("The first use compiles the patterns.")
    lines: list[str] = []
    for program in sorted(folder.iterdir()):
        texts = [path.read_text(errors="replace") for path in sorted(program.rglob("*")) if path.is_file()]
        megabytes = sum(len(text.encode()) for text in texts) / 1e6
        began = time.process_time()
        for text in texts:
            streamed(secrets, text, 1 << 16)
        speed = megabytes / (time.process_time() - began)
        hits = Counter(
            f"{text[max(0, start - 40) : start].rpartition(chr(10))[2].strip()} «{text[start:end][:60]}»"
            for text in texts
            for start, end, _ in secrets.find(text)
        )
        print(
            f"{program.name}: {len(texts)} files, {megabytes:.2f} MB, {speed:.1f} MB/s, {hits.total()} hits"
        )
        for hit, count in hits.most_common():
            print(f"  {count:4} {hit!r}")
        lines += (line for text in texts for line in text.splitlines() if len(line) < 200)

    missed, total = Counter[str](), 0
    for _ in range(ROUNDS):
        for name, text, value in planted(rng):
            at = rng.randrange(len(lines))
            around = "\n".join([*lines[max(0, at - 5) : at], text, *lines[at : at + 5]])
            shown = streamed(secrets, around, rng.randrange(1, 200))
            total += 1
            missed[name] += any(line in shown for line in value.splitlines())
    print(f"planted: {total - missed.total()} of {total} found. Missed: {dict(+missed)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
