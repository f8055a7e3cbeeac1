"""Asks questions at a terminal. The end of input raises `EOFError`."""

import getpass
from collections.abc import Callable, Sequence


def tell(text: str) -> None:
    # The text may hold a name from a chat, so control characters are removed.
    print(f"  {''.join(c if c.isprintable() else ' ' for c in text)}", flush=True)


def choose(question: str, options: Sequence[str], default: int = 0) -> int:
    """Return the position of the option that is picked, by its number or its first word."""
    print(f"\n{question}")
    for number, option in enumerate(options, 1):
        print(f"  {number} {option}")
    while True:
        answer = input(f"Choose [{default + 1}]: ").strip().rstrip(".)").lower() or str(default + 1)
        for number, option in enumerate(options, 1):
            if answer in (str(number), option.lower(), option.lower().split()[0].rstrip(":,")):
                return number - 1
        tell(f"Type a number from 1 to {len(options)}.")


def confirm(question: str, default: bool) -> bool:
    while True:
        answer = input(f"{question} [{'Y/n' if default else 'y/N'}] ").strip().lower()
        if answer in ("", "y", "yes", "n", "no"):
            return answer.startswith("y") if answer else default
        tell("Type y or n.")


def line(label: str, default: str, clean: Callable[[str], str]) -> str:
    while True:
        answer = input(f"{label} [{default}]: " if default else f"{label}: ").strip() or default
        try:
            if answer:
                return clean(answer)
        except ValueError as error:
            tell(f"That will not do: {error}.")


def optional_line(label: str, on_enter: str) -> str:
    return input(f"{label} (Enter {on_enter}): ").strip()


def secret(label: str, variable: str, on_enter: str) -> str:
    """Ask for a secret. If a whole .env line or a quoted value is pasted, return just the value."""
    pasted = getpass.getpass(f"{label} (hidden{f'; Enter {on_enter}' if on_enter else ''}): ")
    return pasted.strip().removeprefix("export ").removeprefix(f"{variable}=").strip("\"'`")
