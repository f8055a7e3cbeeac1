"""The command line. Each subcommand imports what it needs only when it runs."""

import argparse
import gc
import os
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from bot.imports import importing, skip_httpx_command
from runtime.protocol import StartupError
from runtime.util.large_work import SWITCH_INTERVAL


def main() -> int:
    gc.set_threshold(20_000)  # At the default of 700, the collector runs many times in each turn.
    skip_httpx_command()
    sys.setswitchinterval(SWITCH_INTERVAL)
    args = _parser().parse_args()
    if args.does == "serve:run":  # A reload signal that comes during the imports must not end the process.
        signal.signal(signal.SIGHUP, lambda *_: None)
    module, function = args.does.split(":")
    try:
        with importing():
            command = getattr(import_module(f"bot.cli.{module}"), function)
        code: int = command(args)
        sys.stdout.flush()
    except StartupError as error:
        print(f"sayso: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Otherwise Python reports the broken pipe again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sayso", description="An agent that acts only on your team's say-so."
    )
    parser.add_argument("--version", action="version", version=f"sayso {version('sayso')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        to: "argparse._SubParsersAction[argparse.ArgumentParser]", does: str, text: str
    ) -> argparse.ArgumentParser:
        command = to.add_parser(does.partition(":")[2], help=text, description=text)
        usual = "$SAYSO_CONFIG" if does == "acp:acp" else "$SAYSO_CONFIG or ./config.toml"
        command.add_argument("--config", type=Path, metavar="PATH", help=f"default: {usual}")
        command.set_defaults(does=does)
        return command

    _init_flags(add(commands, "init:init", "set up a bot, step by step"))
    add(commands, "doctor:doctor", "check the model, the runtime and each platform, and name each fix")

    chat = add(commands, "serve:chat", "talk to it in the terminal, as an admin")
    run = add(commands, "serve:run", "serve every configured platform until SIGTERM")
    worker = add(commands, "worker:worker", "run one queue's cleared actions, from this machine's own config")
    worker.add_argument("--queue", metavar="NAME", required=True, help="as in an action's `queue`")
    worker.add_argument("--concurrency", metavar="N", type=int, default=4, help="calls at once; default: 4")
    acp = add(
        commands, "acp:acp", "serve an editor, by the Agent Client Protocol on standard input and output"
    )
    for command, level in ((chat, "warning"), (acp, "warning"), (run, "info"), (worker, "info")):
        command.add_argument("--log-level", choices=["debug", "info", "warning", "error"], default=level)

    login = add(commands, "login:login", "print a link that signs a member in to the console")
    login.add_argument("person", metavar="PERSON", help="a name in [people], or an account")

    policy = commands.add_parser(
        "policy", help="test the policy, on one call or on past ones"
    ).add_subparsers(required=True, metavar="COMMAND")
    test = add(policy, "policy:test", "print allow, ask or deny for a call, and why")
    test.add_argument(
        "--channel", metavar="ID", help="such as slack:C0123; default: one with no table of its own"
    )
    test.add_argument("tool", metavar="TOOL", help="such as shell")
    test.add_argument("text", metavar="TEXT", help="the command or path, quoted as one argument")
    replay = add(policy, "policy:replay", "list the past calls whose verdict another config would change")
    replay.add_argument(
        "file", metavar="FILE", type=Path, help="the config to try; --config finds the records"
    )
    replay.add_argument("--json", action="store_true", help="list every call, as one JSON object a line")
    suggest = add(policy, "policy:suggest", "print allow rules for the calls that people keep approving")
    for command in (replay, suggest):
        command.add_argument(
            "--since", metavar="TIME", help="from this ISO date or time on; UTC unless it says"
        )

    _eval_flags(add(commands, "evals:eval", "compare models on cases, with no tool really running"))

    audit = commands.add_parser("audit", help="export or verify the audit log")
    audits = audit.add_subparsers(required=True, metavar="COMMAND")
    export = add(audits, "audit:export", "write the audit log to standard output")
    export.add_argument("--since", metavar="TIME", help="from this ISO date or time on; UTC unless it says")
    export.add_argument("--until", metavar="TIME", help="up to this time, or through this date")
    export.add_argument("--channel", metavar="ID")
    export.add_argument("--person", metavar="WHO", help="a name in [people], or an account")
    export.add_argument("--changes", action="store_true", help="one record for each write that started")
    export.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
    verify = add(audits, "audit:verify", "check an exported log; needs no database or config")
    verify.add_argument("file", metavar="FILE", type=Path)
    verify.add_argument("--head", metavar="HASH", help="a hash kept elsewhere, which the chain must reach")
    verify.add_argument("--partial", action="store_true", help="allow the gaps of a filtered export")

    db = commands.add_parser("db", help="back up SQLite, copy it to PostgreSQL, or follow up a restore")
    dbs = db.add_subparsers(required=True, metavar="COMMAND")
    backup = add(dbs, "db:backup", "write a consistent copy of the SQLite database, even while the bot runs")
    backup.add_argument("file", metavar="FILE", type=Path, help="it must not exist yet")
    add(dbs, "db:restored", "stop all unfinished work, as a start on a restored backup does by itself")
    copy = add(dbs, "db:copy", "copy a stopped bot's SQLite database into an empty PostgreSQL one")
    copy.add_argument("--from", dest="source", metavar="FILE", help="default: the config's database")
    copy.add_argument(
        "--to", dest="target", metavar="URL", help="default: the config's database; reads PGPASSWORD"
    )
    copy.add_argument("stray", nargs="*", help=argparse.SUPPRESS)
    return parser


def _eval_flags(command: argparse.ArgumentParser) -> None:
    command.usage = (
        "sayso eval PATH... [--model NAME]... [--repeat K] [--json] [--config PATH]\n"
        "       sayso eval record TURN [--config PATH]"
    )
    command.epilog = "`record` prints a real turn as a case. In the chat, !why gives the turn's number."
    command.add_argument(
        "paths", metavar="PATH", nargs="+", help="a case, a folder of cases, or `shipped` for sayso's own"
    )
    command.add_argument(
        "--model",
        metavar="NAME",
        action="append",
        help="PROVIDER:MODEL, the same with @URL, or a .toml file with [model]; default: the config's",
    )
    command.add_argument(
        "--repeat", metavar="K", type=int, default=1, help="attempts at each case; default: 1"
    )
    command.add_argument("--json", action="store_true", help="print JSON instead of a table")


def _init_flags(init: argparse.ArgumentParser) -> None:
    init.epilog = (
        "Unattended, it takes SLACK_BOT_TOKEN and SLACK_APP_TOKEN, TELEGRAM_BOT_TOKEN, and the provider's "
        "usual key, such as ANTHROPIC_API_KEY, from the environment or an existing .env. A server that is "
        "not the provider's own gets only MODEL_API_KEY."
    )
    init.add_argument("--unattended", action="store_true", help="ask nothing; implied by --admin")
    init.add_argument(
        "--admin", metavar="ID", action="append", help="such as slack:U0123ABC; can be repeated"
    )
    init.add_argument("--model", metavar="NAME", help="such as anthropic:claude-sonnet-5-6, or none")
    init.add_argument("--base-url", metavar="URL", help="the model's server, if it is not the provider's")
    init.add_argument("--region", metavar="NAME", help="for a bedrock: or vertex: model")
    init.add_argument("--project", metavar="ID", help="for a vertex: model")
    init.add_argument(
        "--credentials", metavar="FILE", help="for a vertex: model, a service account's key file"
    )
    init.add_argument("--slack-api-url", metavar="URL", help="default: Slack's own")
    init.add_argument("--telegram-api-url", metavar="URL", help="default: Telegram's own")
    init.add_argument("--force", action="store_true", help="replace an existing config and saved tokens")
