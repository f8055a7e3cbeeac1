"""Runs bash's tree-sitter grammar with a limit on its work.

On some malformed lines, the grammar's time grows with the square of the length. It is therefore given the
line in small pieces. They can be counted, and other threads can run between them.
"""

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

# The grammar's last step cannot be interrupted, and its time grows with the square of the number of pipes.
MAX_PIPES = 1_000
_PIECE = 64
# A real script needs each piece about four times, so the longest command needs a fifth of this.
MOST_PIECES = 40_000
_BASH = Language(tree_sitter_bash.language())


def parse(source: bytes) -> Node | None:
    """Return None if it would take too much work. Take a node's text from `source`, and not from the node."""
    left = MOST_PIECES

    def piece(at: int, _: object) -> bytes:
        nonlocal left
        left -= 1
        return source[at : at + _PIECE] if left > 0 else b""

    if source.count(b"|") > MAX_PIPES:
        return None
    root = Parser(_BASH).parse(piece).root_node
    return root if left > 0 else None
