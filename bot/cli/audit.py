"""`sayso audit export` and `sayso audit verify`."""

import itertools
import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import TypeVar

from bot import audit_csv
from runtime.audit import chain
from runtime.protocol import StartupError

T = TypeVar("T")

# Anyone can label a file as filtered, so a label alone must not earn the exit code of a whole log.
_NOT_THE_WHOLE_LOG = 3
_FILTERS = ("since", "until", "channel", "person")
_ABOUT_FILTERED = """\
FILTERED: this file says that it was exported with {filters}.
Each of its {found.entries} entries matches its own hash, and they are in order.
{absent} entries before or among them are absent, so it cannot show that none was removed, or that these
belong to the real log. For that, verify a full export and look for these hashes in it."""
_ABOUT_CHANGES = """\
NOT A LOG: this file says that it is a list of changes, which sums up the log and proves nothing by itself.
Verify a full export. Each change names the entry that started it there, by `seq` and `entry_hash`."""
_ABOUT_EMPTY = """\
EMPTY: this file holds no entries, so it proves nothing. An export is empty if its filters match nothing.
If you gave no filter, the export failed or the file was emptied."""
_ABOUT_CSV = "NOT A LOG: this is a CSV export, which cannot be verified. Export again without --format csv."


def verify(args: Namespace) -> int:
    head = args.head.strip().lower() if args.head is not None else None
    if head is not None and not re.fullmatch("[0-9a-f]{64}", head):
        raise StartupError("--head: give an entry's whole hash, which has 64 hexadecimal digits.")
    try:
        with args.file.open(encoding="utf-8-sig") as file:
            first = file.readline()
            headers = audit_csv.header(), audit_csv.changes_header()
            if first.strip() in (header.strip("\ufeff\r\n") for header in headers):
                print(_ABOUT_CSV)
                return _NOT_THE_WHOLE_LOG
            lines = itertools.chain([first], file)
            found = chain.verify(lines, head, partial=args.partial, labelled=True)
    except chain.Empty:
        print(_ABOUT_EMPTY)
        return _NOT_THE_WHOLE_LOG
    except chain.Broken as error:
        print(f"FAILED: {error}.")
        return 1
    except chain.ListOfChanges:
        print(_ABOUT_CHANGES)
        return _NOT_THE_WHOLE_LOG
    except (OSError, UnicodeError) as error:
        raise StartupError(f"cannot read {args.file} as UTF-8 text: {error}") from None
    absent = found.seq - found.entries
    if absent and not args.partial:
        print(_ABOUT_FILTERED.format(filters=json.dumps(found.filters), found=found, absent=absent))
        return _NOT_THE_WHOLE_LOG
    gaps = f" {absent} earlier or in between are absent." if absent else ""
    print(f"OK: {found.entries} entries.{gaps} Head: {found.head}")
    if found.filters:
        print(
            f"It says that it was exported with {json.dumps(found.filters)}, so it may not be the whole log."
        )
    return 0


def export(args: Namespace) -> int:
    # These are imported here, so that `verify` needs only the standard library.
    from bot.cli.shared_options import channel_flag, loaded_config, person_flag, time_flag
    from runtime.audit.reader import Filter
    from runtime.service import subcommands
    from runtime.store.subcommand_access import require

    with loaded_config(args) as config:
        since, until = time_flag(args.since, "--since"), time_flag(args.until, "--until")
        if since and until and since > until:
            raise StartupError("--since is later than --until.")
        wanted = Filter(since, until, channel_flag(args), person_flag(args, config))
        require(config.database, "Pass the bot's own --config.")
        changes = _noting_if_empty(subcommands.audit_changes(config.database, wanted))
        lines = _noting_if_empty(subcommands.audit_lines(config.database, wanted))
        if args.format == "csv" and args.changes:
            _write_csv(audit_csv.changes_header(), map(audit_csv.change_row, changes))
        elif args.format == "csv":
            _write_csv(audit_csv.header(), map(audit_csv.row, map(json.loads, lines)))
        else:
            texts = map(chain.canonical, changes) if args.changes else _labelled(lines, args)
            sys.stdout.writelines(f"{text}\n" for text in texts)
    return 0


def _noting_if_empty(records: Iterable[T]) -> Iterator[T]:
    """A misspelt name or channel would otherwise look like proof that nothing was done."""
    record = None
    for record in records:
        yield record
    if record is None:
        print("sayso: nothing matches, so the export is empty. Check any filters.", file=sys.stderr)


def _write_csv(header: str, rows: Iterable[str]) -> None:
    sys.stdout.buffer.writelines(row.encode(errors="replace") for row in itertools.chain([header], rows))


def _labelled(lines: Iterator[str], args: Namespace) -> Iterator[str]:
    """Add the filters to the first entry. A line of their own would break programs that expect entries."""
    filters = {name: value for name in _FILTERS if (value := getattr(args, name)) is not None}
    if filters and (first := next(lines, None)):
        yield chain.canonical(json.loads(first) | {chain.LABEL: filters})
    yield from lines
