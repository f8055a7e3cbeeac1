"""Writes what `sayso policy replay` and `sayso policy suggest` print. Recorded text is always quoted."""

import json
import tomllib
from collections.abc import Iterator, Sequence

from bot.config.ids import channel_id
from bot.config.raw_config import quoted
from runtime.records.replay import Group, Report
from runtime.records.suggestions import LEAST_APPROVALS, LeftOut, Suggestion
from runtime.util.text import counted, printable

_MOST_LEFT_OUT = 50


def replay_lines(report: Report) -> Iterator[str]:
    for group in report.changed:
        first = group.first
        alarm = "DENIED, BUT WOULD RUN UNASKED: " if first.overrides_denial else ""
        yield f"{alarm}{first.was} -> {first.now} in {first.channel}: {_calls(group)}"
        yield f"  because {printable(first.why)}"
        yield from _examples(group)
    for group in report.not_judged:
        yield f"Not judged: {_calls(group)}"
        yield f"  because {group.first.why}."
        yield from _examples(group)
    changed, skipped = (
        sum(group.count for group in groups) for groups in (report.changed, report.not_judged)
    )
    yield f"Judged {counted(report.judged, 'call')}: {changed:,} would change. Not judged: {skipped:,}."
    if report.with_secrets:
        yield f"In {counted(report.with_secrets, 'call')}, a plain word stood for each masked secret."
    if report.denials_not_judged:
        yield f"{counted(report.denials_not_judged, 'denied call')} could not be judged. Check by hand."
    if report.denials_overridden:
        yield f"FAILED: {counted(report.denials_overridden, 'call')} that people denied would run unasked."


def _calls(group: Group) -> str:
    answers = [
        f"{group.answers[answer]:,} {answer}" for answer in ("approved", "denied") if group.answers[answer]
    ]
    return counted(group.count, "call") + (f" ({', '.join(answers)})" if answers else "")


def _examples(group: Group) -> Iterator[str]:
    examples = sorted(group.examples.values(), key=lambda example: -example[1])
    for call, count in examples:
        when = f"{'last ' if count > 1 else ''}on {call.at[:10]}, entry {call.seq}"
        yield f"  {count:>5,} x {printable(call.tool)} {quoted(call.text)} ({when})"
    if rest := group.count - sum(count for _, count in examples):
        yield f"  and {rest:,} more, which --json lists"
    yield ""


def suggestion_lines(
    found: Sequence[Suggestion], left_out: Sequence[LeftOut], config_text: str
) -> Iterator[str]:
    """The lines are valid TOML, also at the end of `config_text`."""
    if found:
        saved = counted(sum(each.prompts_saved for each in found), "prompt")
        yield f"# These rules would have saved {saved}. To use one, add it to the end of the config."
    else:
        yield f"# No rule to suggest. One needs a call with {LEAST_APPROVALS} approvals and no denial."
    # A second table for a channel, with its id spelt another way, would not load.
    written = {channel_id(name): name for name in tomllib.loads(config_text).get("channels", {})}
    for each in found:
        saved = counted(each.prompts_saved, "prompt")
        yield f"\n# Approved {each.approvals:,} times. It would have saved {saved}."
        keys = each.rule.model_dump(exclude_defaults=True)
        heading = f"[[channels.{json.dumps(written.get(each.channel, each.channel))}.rules]]"
        # The config would take ${NAME} for a variable.
        pairs = [f"{key} = {quoted(text)}".replace("${", "$${") for key, text in keys.items()]
        try:
            tomllib.loads(f"{config_text}\n{heading}")
        except tomllib.TOMLDecodeError:
            yield f"# The config has the rules of {quoted(each.channel)} in a list, so add this one there:"
            yield f"# {{ {', '.join(pairs)} }},"
        else:
            yield from (heading, *pairs)
    if left_out:
        yield "\n# These were approved often, but get no rule:"
    for call in left_out[:_MOST_LEFT_OUT]:
        what = f"{call.tool} {quoted(call.text[:200])} in {call.channel}"
        yield f"# {printable(what)}, approved {call.approvals:,} times: {call.why}."
    if len(left_out) > _MOST_LEFT_OUT:
        yield f"# There are {len(left_out) - _MOST_LEFT_OUT:,} more."
