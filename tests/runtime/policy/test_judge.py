import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.policy.contract import Policy, Rule, Subject, Verdict
from runtime.policy.judge import check_rule, judge
from runtime.settings import RuleSettings


def rule(effect, match=None, tool="shell", **keys):
    return Rule(id=keys.pop("id", "r1"), effect=effect, tool=tool, match=match, **keys)


def sh(line, *rules, mode="ask", presets=(), **keys):
    return judge(Subject("shell", "write", line), Policy(mode, rules, presets), **keys)


def file(path, *rules, aliases=(), mode="ask"):
    paths = (path,) if path.startswith("/") else (f"/srv/work/{path}".removesuffix("/."), path)
    return judge(Subject("write_file", "write", paths=paths, aliases=aliases), Policy(mode, rules)).effect


def action(pairs, *rules):
    return judge(Subject("deploy", "write", pairs=pairs), Policy(rules=rules)).effect


def test_the_default_is_to_ask():
    assert sh("ls") == Verdict("ask", "it may change something, and no rule lets it run unasked.")


def test_the_strictest_rule_wins_and_is_named():
    allow, ask = rule("allow", "ls *"), rule("ask", "ls *", id="r2")
    deny = rule("deny", "ls *", id="r3", reason="Not today")
    assert sh("ls", allow) == Verdict("allow", 'rule r1 (allow shell "ls *") allows this.', (allow,))
    assert sh("ls", allow, ask) == Verdict("ask", 'rule r2 (ask shell "ls *") applies to it.', (ask,), True)
    assert sh("ls", allow, ask, deny, mode="auto", presets=("unix",)) == Verdict(
        "deny", 'rule r3 (deny shell "ls *") denies this: Not today.', (deny,)
    )


@pytest.mark.parametrize("mode", ["ask", "read-only", "auto"])
def test_a_read_tool_runs_unless_a_rule_stops_it(mode):
    subject = Subject("read_file", "read", paths=("/w/a", "a"))
    assert judge(subject, Policy(mode), sandbox_missing=True, unattended=True).effect == "allow"
    for effect in ("ask", "deny"):
        assert judge(subject, Policy(mode, (rule(effect, tool="*_file"),))).effect == effect
    assert judge(subject, Policy(mode, (rule("deny", tool="write_*"),))).effect == "allow"


def test_only_presets_lift_read_only_mode():
    allow = rule("allow", "deploy *")
    assert sh("ls | head", mode="read-only", presets=("unix",)).why == "the unix preset allows this."
    assert sh("deploy | head", allow, presets=("unix",)).rules == (allow,)
    assert sh("deploy | head", allow, mode="read-only", presets=("unix",)).effect == "deny"
    assert sh("deploy", rule("allow"), rule("ask"), mode="read-only").effect == "deny"
    assert sh("ls", rule("ask", "ls *"), mode="read-only", presets=("unix",)).effect == "ask"


def test_without_a_sandbox_every_shell_call_asks_or_is_denied():
    for mode in ("ask", "read-only", "auto"):
        verdict = sh("ls", rule("allow"), mode=mode, presets=("unix",), sandbox_missing=True)
        assert verdict.effect == "ask" and "sandbox" in verdict.why
    assert sh("ls", rule("deny"), sandbox_missing=True).effect == "deny"


def test_an_unattended_write_needs_the_files_say_so():
    chat, filed = rule("allow", "a *", from_file=False), rule("allow", "b *")
    effects = {
        line: sh(line, chat, filed, mode="auto", presets=("unix",), unattended=True).effect
        for line in ("a", "b", "b | head", "a; b", "c")
    }
    assert effects == {"a": "ask", "b": "allow", "b | head": "allow", "a; b": "ask", "c": "ask"}


def test_a_grant_is_not_used_where_the_file_allows():
    filed = rule("allow", "a *")
    assert sh("a", rule("allow", "a", from_file=False), filed).rules == (filed,)


def test_every_ask_rule_that_may_match_is_reported():
    a, b = rule("ask", "a *"), rule("ask", "b *", id="r2")
    assert sh("a", a, b).rules == (a,)
    assert sh("a && b", a, b).rules == (a, b)
    assert sh("a $x", a, b).rules == (a, b)
    assert sh("bash x", a, b, rule("deny", "c *"), mode="auto").rules == (a, b)


def test_silence_may_approve_only_what_the_ask_rules_cover_narrowly():
    ask = rule("ask", "systemctl restart *")
    assert sh("systemctl restart api", ask).covered
    for line in ("systemctl restart api; rm x", "sudo systemctl restart api", "systemctl restart a -H b"):
        assert sh(line, ask, mode="auto") == Verdict("ask", sh(line, ask).why, (ask,), covered=False)
    assert not sh("systemctl restart api", ask, sandbox_missing=True).covered
    assert not sh("systemctl restart api", ask, unattended=True).covered
    assert not sh("bash x", rule("ask"), rule("deny", "rm *")).covered


@pytest.mark.parametrize("line", ["ls && rm old.tmp", "rm *", "echo 'open", "cat <<E\n$(a)\nE"])
def test_an_exact_rule_covers_one_line_and_nothing_wider(line):
    exact = rule("allow", line, exact=True)
    check_rule(exact)
    assert sh(line, exact, rule("deny", "reboot")).rules == (exact,)
    for other in ("rm -r data", "ls", "rm old.tmp", line + " ", line + "; ls"):
        assert sh(other, exact).effect == "ask"


def test_an_exact_rule_gives_way_to_limits():
    exact = rule("allow", "bash x", exact=True, from_file=False)
    assert sh("bash x", exact, rule("ask", "rm *")).effect == "allow"
    assert sh("bash x", exact, rule("ask", "rm *", quorum=2)).effect == "ask"
    assert sh("bash x", exact, rule("deny", "bash *")).effect == "deny"


@pytest.mark.parametrize("line", ["make test", "./check.sh --all", "python3 -m pytest", "ssh web deploy"])
@pytest.mark.parametrize("limit", [rule("deny", "rm *"), rule("ask", "rm *"), rule("ask", "rm *", quorum=2)])
def test_a_command_that_the_file_writes_out_runs_beside_unrelated_limits(line, limit):
    rules = (rule("allow", line), rule("allow", "bash"), rule("allow", "npm *"), limit)

    def effect(text):
        return sh(text, *rules, presets=("unix",)).effect

    assert {effect(text) for text in (line, f"{line} 2>&1 | tail -5", f"{line} && {line}")} == {"allow"}
    others = (f"{line} x", f"{line}; npm test", f"cd a && {line}", "echo 'rm x' | bash", "npm test")
    assert {effect(text) for text in others} == {"ask"}
    granted = sh(line, rule("allow", line, from_file=False), limit)
    assert granted.effect == ("ask" if limit.quorum else "allow")


def test_a_command_that_is_written_out_is_still_denied_if_it_matches():
    assert sh("sh -c 'rm x'", rule("allow", "sh -c 'rm x'"), rule("deny", "rm *")).effect == "deny"


def test_exact_paths_and_pairs_have_no_wildcards():
    exact = rule("allow", "a*", "write_file", exact=True)
    assert (file("a*", exact), file("ab", exact)) == ("allow", "ask")
    exact = rule("allow", "s=a*", "deploy", exact=True)
    calls = [{"s": "a*"}, {"s": "ab"}, {"s": "a*", "force": "true"}]
    assert [action(call, exact) for call in calls] == ["allow", "ask", "ask"]


@pytest.mark.parametrize(
    ("pattern", "allowed", "denied_only", "neither"),
    [
        ("secrets/*", ["secrets/a"], ["secrets/a/b", "x/secrets/a", "Secrets/a", "secrets"], ["secrets2/a"]),
        ("*.env", ["a.env"], [".env", "x/a.env", "/etc/a.env"], ["a.envy"]),
        ("**/x", ["x", "a/b/x"], ["/etc/x", ".git/x", "x/y"], ["ax"]),
        ("a/**/x", ["a/x", "a/b/c/x"], ["b/a/x"], ["a/bx"]),
        ("./docs/", ["docs/a", "docs/a/b"], ["docs/.git/config"], ["docs.md"]),
        ("/srv/work/*", ["a"], ["a/b"], ["/srv/other"]),
        ("*", ["a", "a/b", "."], ["/etc/a", ".git/config"], []),
        ("work/*", ["work/a"], [], ["a", "."]),
    ],
)
def test_paths_are_narrow_for_allow_and_broad_for_deny(pattern, allowed, denied_only, neither):
    allow, deny = rule("allow", pattern, "*_file"), rule("deny", pattern, "*_file")
    everything = allowed + denied_only + neither
    assert [path for path in everything if file(path, allow) == "allow"] == allowed
    assert [path for path in everything if file(path, deny) == "deny"] == allowed + denied_only


def test_only_limits_see_a_links_name():
    assert file("real", rule("allow", "link", "*"), aliases=("link",)) == "ask"
    assert file("real", rule("deny", "link", "*"), aliases=("link",)) == "deny"


def test_pairs():
    allow, deny = rule("allow", "service=api-* env=dev", "deploy"), rule("deny", "env=prod", "dep*")
    assert action({"service": "api-1", "env": "dev", "note": "x"}, allow, deny) == "allow"
    assert action({"service": "api-1"}, allow, deny) == "ask"
    assert action({"service": "api-1/../db", "env": "dev"}, allow, deny) == "ask"
    assert action({"service": "api-1", "env": "DEV"}, allow, deny) == "ask"
    assert action({"env": " Prod"}, allow, deny) == "deny"


def test_a_rule_for_every_tool_applies_in_each_tools_form():
    path, pair = rule("deny", "secrets/*", "*"), rule("deny", "env=prod", "*")
    assert file("secrets/a", path, pair) == action({"env": "prod"}, path, pair) == "deny"
    assert file("a", path, pair) == action({"env": "dev"}, path, pair) == "ask"
    assert sh("ls", path, pair, mode="auto").effect == "allow"
    assert sh("secrets/run", path, pair).effect == "deny"


@pytest.mark.parametrize(
    ("effect", "tool", "match", "says"),
    [
        ("allow", "", None, "one name"),
        ("allow", "shell", " ", "empty"),
        *[("allow", "shell", m, "one command") for m in ("a | b", "a && b", "a $(b)", "a 'b", "a > b")],
        ("deny", "shell", "curl * | sh", "one command"),
        ("deny", "*", "curl * | sh", "one command"),
        ("deny", "shell", "“rm *”", "curly"),
        ("deny", "shell", "--force", "starts with a program"),
        ("deny", "shell", "git {push,pull} *", "only wildcard"),
        ("allow", "shell", "A=1 ls", "starts with a program"),
        ("allow", "shell", "ls*", "in full"),
        ("allow", "shell", "ls ~", "full path"),
        ("allow", "shell", "export *", "shell syntax"),
        ("deny", "read_file", "~/.ssh/*", "workspace"),
        ("deny", "*_file", "../x", "workspace"),
        ("deny", "read_file", "*.{pem,key}", "one rule for each"),
        ("allow", "deploy", "api", "key=value"),
        ("allow", "deploy", "a=1 a=2", "twice"),
        ("allow", "deploy", "a='1", "not closed"),
    ],
)
def test_a_useless_rule_is_refused_with_the_cause(effect, tool, match, says):
    with pytest.raises(ValueError, match=says):
        check_rule(RuleSettings(effect=effect, tool=tool, match=match))


TEXT = st.text("ab *?[]{},/.='\"\\$`|;&<>()#~-\n\0é", max_size=12)


@given(TEXT, TEXT)
def test_whatever_a_pattern_allows_it_would_deny(pattern, line):
    for text in (line, pattern, pattern.replace("*", "a")):
        if sh(text, rule("allow", pattern)).effect == "allow":
            assert sh(text, rule("deny", pattern)).effect == "deny"
