"""`sayso audit export` and `sayso audit verify`."""

import itertools
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from bot import audit_csv
from runtime.audit import chain
from runtime.protocol import StartupError

Entry = dict[str, Any]


def verify(args: Namespace) -> int:
    head = args.head.strip().lower() if args.head is not None else None
    try:
        with args.file.open(encoding="utf-8-sig") as lines:
            found = chain.verify(lines, head, partial=args.partial)
    except chain.Broken as error:
        print(f"FAILED: {error}.")
        return 1
    except (OSError, UnicodeError) as error:
        raise StartupError(f"cannot read {args.file} as UTF-8 text: {error}") from None
    gaps = (
        f" {found.seq - found.entries} earlier or in between are absent." if found.seq > found.entries else ""
    )
    print(f"OK: {found.entries} entries.{gaps} Head: {found.head}")
    return 0


def export(args: Namespace) -> int:
    # These are imported here, so that `verify` needs only the standard library.
    from bot.cli.shared_options import channel_flag, loaded_config, person_flag
    from runtime.service import subcommands
    from runtime.store.subcommand_access import require

    with loaded_config(args) as config:
        channel, names = channel_flag(args), person_flag(args, config)
        wanted = _filter(_time(args.since, "--since"), _time(args.until, "--until"), channel, names)
        require(config.database, "Pass the bot's own --config.")
        lines = subcommands.audit_lines(config.database)
        _write((line for line in lines if wanted(json.loads(line))), args.format)
    return 0


def _write(lines: Iterable[str], form: str) -> None:
    if form == "csv":
        rows = itertools.chain([audit_csv.header()], map(audit_csv.row, map(json.loads, lines)))
        sys.stdout.buffer.writelines(row.encode(errors="replace") for row in rows)
    else:
        sys.stdout.writelines(f"{line}\n" for line in lines)


def _time(text: str | None, flag: str) -> datetime | None:
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise StartupError(f"{flag}: write {text!r} like 2026-03-01 or 2026-03-01T14:00+01:00.") from None
    if flag == "--until" and len(text) <= len("2026-03-01"):
        time += timedelta(days=1, microseconds=-1)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _filter(
    since: datetime | None, until: datetime | None, channel: str | None, names: set[str] | None
) -> Callable[[Entry], bool]:
    def wanted(entry: Entry) -> bool:
        at = datetime.fromisoformat(entry["at"])
        people = [
            *(entry[key] for key in ("requester", "by", "voter") if key in entry),
            *entry.get("votes", ()),
        ]
        return (
            (since or at) <= at <= (until or at)
            and channel in (None, entry["channel"])
            and (
                names is None
                or any(name.casefold() in names for who in people for name in (who["person"], who["account"]))
            )
        )

    return wanted
