"""`sayso policy test` gives one call's verdict. `replay` and `suggest` learn from past calls."""

import asyncio
import json
from argparse import Namespace

from bot import policy_reports, wiring
from bot.cli.serve import terminal_user
from bot.cli.shared_options import channel_flag, loaded_config, time_flag
from bot.config.policy_only import load_policy
from runtime.records import suggestions
from runtime.records.replay import Replayed
from runtime.records.replay import replay as replay_calls
from runtime.service import subcommands
from runtime.store.subcommand_access import opened_to_read, require

_NO_RECORDS = "Pass the bot's own --config."


def test(args: Namespace) -> int:
    with loaded_config(args) as config:
        channel = channel_flag(args) or ""
        servers = asyncio.run(wiring.listed_servers(config)) if "__" in args.tool else None
        app_context = wiring.app_context_of(config, ["terminal"], terminal_user().account, servers)
        verdict = subcommands.test_policy(config.database, app_context, channel, args.tool, args.text)
    print(f"{verdict.effect} because {verdict.why}")
    return 0


def replay(args: Namespace) -> int:
    with loaded_config(args) as config:
        since = time_flag(args.since, "--since")
        require(config.database, _NO_RECORDS)
    settings = load_policy(args.file.expanduser(), config)
    with opened_to_read(config.database) as engine:
        each = _print_as_json if args.json else None
        report = replay_calls(engine, settings, since, each=each, mask=config.secrets.mask)
    if not args.json:
        print(config.secrets.own.mask("\n".join(policy_reports.replay_lines(report))))
    return 1 if report.denials_overridden else 0


def _print_as_json(call: Replayed) -> None:
    print(json.dumps(vars(call)))


def suggest(args: Namespace) -> int:
    with loaded_config(args) as config:
        since = time_flag(args.since, "--since")
        require(config.database, _NO_RECORDS)
        with opened_to_read(config.database) as engine:
            found, left_out = suggestions.suggest(engine, config.settings, config.secrets.mask, since)
    text = config.file.read_text(encoding="utf-8-sig") if config.file else ""
    print("\n".join(policy_reports.suggestion_lines(found, left_out, text)))
    return 0
