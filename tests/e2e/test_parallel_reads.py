from runtime.turns.next_step import MOST_READS_AT_ONCE
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.promises import check_audit
from tests.stage import rule

LOOK = 'echo "$1" >> work/count; until [ -e "work/$1" ]; do sleep 0.05; done; echo "saw $1"'


def look(name):
    return "look", {"name": name}


async def propose(s, *calls):
    command = ["sh", "-c", LOOK, "sh", "{name}"]
    s.config["actions"] = {"look": {"command": command, "params": {"name": {}}, "risk": "read"}}
    s.model.on("go", Reply(calls=calls), Reply("Finished."))
    await s.start()
    await s.ask("go")


def states(s):
    return [state for (state,) in s.query("select state from call order by position")]


async def test_reads_overlap_keep_their_order_and_never_pass_a_prompt_or_a_write(telegram):
    s = telegram
    s.config["policy"] |= {"mode": "auto", "rules": [rule("ask", "name=d", "look")]}
    write = ("shell", {"command": "echo write >> count; touch e"})
    await propose(s, *map(look, "abcd"), write, look("e"))
    await until(lambda: sorted(s.lines()) == ["a", "b", "c"])
    assert states(s) == ["started"] * 3 + ["proposed"] * 3
    for name in "dcba":
        (s.work / name).touch()
    await s.answer(await s.prompt(), 1)
    await s.sees("Finished.")
    await s.idle()
    results = s.model.requests[-1].results
    assert [result.split()[:2] for result in results[:4]] == [["saw", name] for name in "abcd"]
    assert s.lines()[3:] == ["d", "write", "e"]
    check_audit(s.audit())


async def test_only_so_many_run_at_once_and_a_stop_ends_them_all(each):
    s = each
    await propose(s, *(look(f"n{number}") for number in range(MOST_READS_AT_ONCE + 2)))
    await until(lambda: len(s.lines()) == MOST_READS_AT_ONCE)
    await s.say("!stop")
    await s.sees("Stopped by Ana")
    await s.idle()
    assert states(s) == ["stopped"] * MOST_READS_AT_ONCE + ["refused"] * 2
    assert len(s.lines()) == MOST_READS_AT_ONCE
    check_audit(s.audit())
