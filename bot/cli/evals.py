"""`sayso eval` runs cases against models, and `sayso eval record` prints a real turn as a case."""

import asyncio
import json
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from bot import logs, wiring
from bot.cli.shared_options import loaded_config
from bot.config import Config
from bot.evals import case_files, model_choice, report
from runtime.app_context import AppContext, Servers
from runtime.evals import recording, running
from runtime.evals.cases import DEFAULT_CHANNEL, Case
from runtime.model.client_pool import ModelPool
from runtime.protocol import StartupError
from runtime.settings import ModelSettings

MOST_REPEATS = 100
Tables = Mapping[str, Mapping[Path, ModelSettings]]  # For each column of the report, each case's model.


def eval(args: Namespace) -> int:
    if args.paths[0] == "record":
        return _record(args)
    if not 1 <= args.repeat <= MOST_REPEATS:
        raise StartupError(f"--repeat: write a number from 1 to {MOST_REPEATS}.")
    with loaded_config(args) as config:
        logs.configure("error", config.secrets, structured=False)
        cases = case_files.read_cases(args.paths)
        tables = _tables(config, cases, args.model or [])
        attempts = asyncio.run(_run(config, cases, tables, args.repeat))
    if args.json:
        print(json.dumps(report.as_json(attempts, args.repeat, config.secrets.mask), indent=2))
    else:
        console = Console() if sys.stdout.isatty() else Console(width=1000)
        report.show(console, attempts, args.repeat, config.secrets.mask)
    every = (attempt for by_case in attempts.values() for each in by_case.values() for attempt in each)
    return 0 if all(attempt.passed for attempt in every) else 1


def _record(args: Namespace) -> int:
    if len(args.paths) != 2 or not args.paths[1].isdecimal() or args.model or args.json:
        raise StartupError("write `sayso eval record TURN`, with the number that !why gives in the chat.")
    with loaded_config(args) as config:
        case = recording.record(config.database, _app_context(config), int(args.paths[1][:20]))
    sys.stdout.buffer.write(case.encode())
    return 0


def _app_context(config: Config, servers: Servers | None = None) -> AppContext:
    config = replace(config, settings=running.for_cases(config.settings))
    return wiring.app_context_of(config, [], servers=servers, runs_tools=False)


def _tables(config: Config, cases: Mapping[Path, Case], options: Sequence[str]) -> Tables:
    usual = {file: config.settings.model_for(case.channel) for file, case in cases.items()}
    if options:
        chosen = {option: model_choice.choose(config, option) for option in options}
        return {
            option: {file: model_choice.as_table(endpoint, table) for file, table in usual.items()}
            for option, endpoint in chosen.items()
        }
    own = {file: model_choice.as_table(table, table) for file, table in usual.items() if table}
    if len(own) < len(cases):
        raise StartupError("no model is set up. Give --model NAME, or add [model] to the config.")
    return {", ".join(dict.fromkeys(table.name for table in own.values())): own}


async def _run(config: Config, cases: Mapping[Path, Case], tables: Tables, repeat: int) -> report.Attempts:
    names, errors = case_files.names_of(cases), Console(stderr=True, markup=False, highlight=False)
    app_context = _app_context(config, await wiring.listed_servers(config))
    _warn(errors, app_context, cases)
    case_files.check_tools(cases, app_context.tools)
    attempts: dict[str, dict[str, list[running.Attempt]]] = {
        model: {name: [] for name in names.values()} for model in tables
    }
    todo = [(model, file) for model in tables for file in cases for _ in range(repeat)]
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    progress = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    async with _opened(config, tables) as models:
        with running.case_runner(app_context, models) as runner, progress:
            bar = progress.add_task("", total=len(todo))
            for number, (model, file) in enumerate(todo, 1):
                progress.update(bar, description=f"{names[file]} with {model}", completed=number - 1)
                attempts[model][names[file]].append(
                    attempt := await runner.run(cases[file], tables[model][file])
                )
                if not errors.is_terminal:  # A log gets a line where a terminal has the bar.
                    verdict = "pass" if attempt.passed else f"FAIL ({attempt.reasons[0].layer})"
                    print(f"{number}/{len(todo)} {names[file]} with {model}: {verdict}", file=sys.stderr)
    return attempts


@asynccontextmanager
async def _opened(config: Config, tables: Tables) -> AsyncIterator[ModelPool]:
    """Open every model first, so that a fault in the last one wastes no tokens on the others."""
    models = ModelPool(config.environ)
    try:
        for name, by_case in tables.items():
            for table in by_case.values():
                try:
                    models.client(table)
                except StartupError as error:
                    raise StartupError(f"{name}: {error}") from None
        yield models
    finally:
        await models.close()


def _warn(errors: Console, app_context: AppContext, cases: Mapping[Path, Case]) -> None:
    tables, servers = app_context.settings.channels, app_context.servers
    for channel in sorted({case.channel for case in cases.values()} - {DEFAULT_CHANNEL, *tables}):
        if tables:
            errors.print(f"{channel} has no table in the config, so its cases run under [policy].")
    for name in app_context.settings.mcp:
        if servers and not any(servers.server_of(tool) == name for tool in servers.tools()):
            errors.print(f"MCP server {name} listed no tools, so the model is offered none of them.")
