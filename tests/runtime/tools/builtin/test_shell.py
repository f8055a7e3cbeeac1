import os
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.policy.contract import Policy, Rule
from runtime.policy.judge import judge
from runtime.secrets import Secrets
from runtime.tools.builtin.shell import Shell
from runtime.tools.contract import Result
from runtime.tools.process.output import Excerpt


async def test_results_say_how_the_command_ended(contained):
    bench = contained()
    assert await bench.sh("pwd") == Result(True, f"{bench.folder}\n")
    assert await bench.sh("cat") == Result(True, "(no output)")
    assert await bench.sh("echo a; echo b >&2; exit 2") == Result(False, "a\nb\n[exit 2]", "exit 2")
    assert await bench.sh("kill -TERM $$") == Result(False, "(no output)\n[exit 143]", "exit 143")
    assert await bench.sh("yes | head -1") == Result(True, "y\n")
    assert await bench.sh(r"printf 'a\0b\377'") == Result(True, "a\ufffdb\ufffd")


async def test_the_longest_command_runs(contained):
    assert (await contained().sh("echo ok #".ljust(131_071, "x"))).text == "ok\n"


async def test_only_listed_variables_reach_a_command(contained, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "unlisted-1")
    bench = contained(env=["REGION"], environ={"KEY": "unlisted-2", "HOME": "/unlisted", "REGION": "eu"})
    text = (await bench.sh("env")).text
    assert "unlisted" not in text
    assert {"REGION=eu", "TERM=dumb", "PAGER=cat", "SAYSO_CALL_ID=call-1"} <= set(text.splitlines())


async def test_home_is_empty_at_every_call(contained):
    bench = contained()
    assert await bench.sh("echo x > ~/.gitconfig") == Result(True, "(no output)")
    assert await bench.sh("ls -A ~") == Result(True, "(no output)")


async def test_long_output_is_cut_and_saved_masked_where_both_tools_reach_it(contained):
    bench = contained()
    result = await bench.sh(f"seq 1 20000; echo {bench.secret}; seq 1 20000")
    assert len(result.text) <= 16_000 and result.changed == ()
    assert result.text.startswith("1\n2\n") and result.text.endswith("20000\n")
    saved = re.search(r"characters cut\. The whole output is in (\S+)\]", result.text)[1]
    numbers = "".join(f"{n}\n" for n in range(1, 20001))
    assert (bench.folder / saved).read_text() == f"{numbers}[secret]\n{numbers}"
    assert (await bench.sh(f"sed -n 20001p {saved}")).text == "[secret]\n"
    assert (await bench.run("read_file", path=saved, offset=len(numbers))).text.startswith("[secret]")


async def test_saved_output_stops_at_the_file_limit(make):
    bench = make(limits={"file_mb": 1})
    text = (await bench.sh("seq 1 3000000")).text
    assert len(text) <= 16_000 and text.endswith("3000000\n") and "The first 1,048,576 bytes" in text
    assert (bench.folder / ".sayso/output/call-1.txt").stat().st_size == 1 << 20


@pytest.mark.parametrize("link", [".sayso", ".sayso/output", ".sayso/output/call-1.txt"])
async def test_output_is_never_saved_through_a_link(bench, home, link):
    (home / "elsewhere").mkdir()
    target = home / "elsewhere" / ("new" if link.endswith("txt") else "")
    result = await bench.sh(f"mkdir -p $(dirname {link}); ln -s {target} {link}; seq 1 9000")
    assert "could not be saved" in result.text
    assert os.listdir(home / "elsewhere") == []


async def test_a_secret_split_across_reads_is_masked(bench):
    result = await bench.sh(f"printf {bench.secret[:9]}; sleep 0.1; printf {bench.secret[9:]}")
    assert result.text == "[secret]"


@given(st.integers(9_980, 10_010), st.integers(5_580, 5_610), st.lists(st.integers(9_970, 10_050)))
def test_no_cut_and_no_slicing_shows_part_of_a_secret(before, after, cuts):
    secret = "QQQQ-ÖÖÖÖ-QQQQ"
    data = f"{'.' * before}{secret}{'.' * 50}{secret}{'.' * after}".encode()
    excerpt, edges = Excerpt(Secrets({"token": secret})), [0, *sorted(cuts), len(data)]
    whole = "".join(excerpt.feed(data[a:b]) for a, b in pairwise(edges))
    whole += excerpt.feed(b"", last=True)
    assert whole == data.decode().replace(secret, "[secret]")
    assert not set("QÖ") & set(excerpt.text(""))


async def test_changed_lists_what_was_created_changed_and_removed(bench):
    for name in ("same", "edited", "dir/gone"):
        bench.put(name, "a")
    result = await bench.sh("echo b > new; printf b > edited; touch -r same edited; rm -r dir; cat same")
    assert result.changed == ("dir/gone", "edited", "new")


async def test_a_folder_replaced_by_a_link_is_not_entered(bench, home):
    bench.folder.symlink_to(home)
    result = await bench.sh("touch here")
    assert (result.ok, result.note, (home / "here").exists()) == (False, "could not start", False)


def test_an_allowed_read_may_be_saved_only_as_a_new_data_file_in_the_folder(contained, tmp_path_factory):
    bench = contained()
    (bench.folder / "out").mkdir(parents=True)
    (bench.folder / "old.txt").touch()
    (bench.folder / "away").symlink_to(tmp_path_factory.mktemp("away"))
    (bench.folder / "link.txt").symlink_to("Makefile")
    rules = (Rule(id="r", effect="deny", tool="*_file", match="kept*"),)

    def effect(line, mode="ask"):
        subject = Shell(Secrets({})).subject({"command": line}, bench.workspace)
        return judge(subject, Policy(mode, rules, ("unix",))).effect

    saved = ("> a.txt", ">>a.log", "> ./a.json 2>&1", "> 'out/a.csv' 2> b.err", f"> {bench.folder}/a.yaml")
    assert {effect(f"ls | sort {redirect}") for redirect in saved} == {"allow"}
    names = [
        "old.txt",
        "link.txt",
        "away/a.txt",
        "../a.txt",
        "/tmp/a.txt",
        "~/a.txt",
        "$a.txt",
        "*.txt",
        "kept.txt",
    ]
    names += ["Makefile", "a.sh", ".a.json", ".git/a.txt", "out/a.yaml", "package.json", "requirements.txt"]
    lines = [f"ls > {name}" for name in names]
    lines += ["cd out; ls > a.txt", "echo a > a.txt", "rm a > a.txt", "> a.txt", "ls > a.txt > old.txt"]
    assert [line for line in lines if effect(line) != "ask"] == []
    assert effect("ls > a.txt", "read-only") == "deny"
