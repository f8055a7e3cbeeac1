"""A provider's prompt cache. It matches whole blocks, and its entries never expire."""

from itertools import accumulate

from tests.fakes.model_wire.signatures import digest

MOST_MARKS = 4
LOOK_BACK = 20


class PromptCache:
    def __init__(self):
        self._prefixes = set()

    def automatic(self, request, least, unit):
        """Reads the longest beginning that an earlier request had too, rounded down to `unit` tokens."""
        prefixes = _prefixes(request)
        found = max((size for prefix, size in prefixes if prefix in self._prefixes), default=0)
        request.cached = found // unit * unit if found >= least else 0
        self._prefixes.update(prefix for prefix, _ in prefixes)

    def by_marks(self, request, least):
        """Writes only at a mark, and reads only what was written at a mark or shortly before one."""
        prefixes = _prefixes(request)
        near = [each for mark in request.marks for each in prefixes[max(0, mark + 1 - LOOK_BACK) : mark + 1]]
        request.cached = max((size for prefix, size in near if prefix in self._prefixes), default=0)
        written = dict(prefixes[mark] for mark in request.marks if prefixes[mark][1] >= least)
        request.cache_written = max([request.cached, *written.values()]) - request.cached
        self._prefixes.update(written)


def _prefixes(request):
    """For each block, a digest of all that leads up to its end, and the number of tokens in that."""
    contents, sizes = zip(*request.blocks, strict=True)
    _, *digests = accumulate(contents, lambda *pair: digest(pair), initial=request.model)
    return list(zip(digests, sizes, strict=True))
