import json
import re
from pathlib import Path

import pytest

from runtime.protocol import StartupError

ACTION = '[actions.go]\ncommand = ["true"]\n'
SERVER = '[mcp.files]\ncommand = ["server"]\n'
HOOK = '[hooks.alerts]\nchannel = "Slack: c1"\n'


def runs(*argv):
    return f"[actions.go]\nparams.x = {{}}\ncommand = {json.dumps(argv)}\n"


def rule(tool, match=None):
    return f'[[policy.rules]]\neffect = "deny"\ntool = "{tool}"\n' + (f'match = "{match}"\n' if match else "")


FAULTS = [
    ('http.tokens = { ana = "x" }', "http.tokens.ana", "not under [people]"),
    ('http.listen = "8080"', "http.listen", "127.0.0.1:8080"),
    (ACTION + 'queue = "a b"', "go.queue", "a letter or digit"),
    (HOOK + 'token = "abc"', "hooks.alerts", "[http]"),
    ("[http]\n" + HOOK, "hooks.alerts.token", "either token"),
    ("[http]\n" + HOOK + 'token = "abc"\nsecret = "def"', "hooks.alerts.token", "either token"),
    ("[http]\n" + HOOK + 'secret = " "', "hooks.alerts.secret", "empty"),
    (
        "[http]\n" + HOOK + 'secret = "abc"\nseverity = "$.alerts[0].level"',
        "hooks.alerts.severity",
        "with dots",
    ),
    ("[http]\n" + HOOK + 'secret = "abc"\nresolved = "state == ok"', "hooks.alerts.resolved", "its values"),
    (HOOK + 'token = " "\n[http]', "alerts.token", "empty"),
    ("[mcp.files]", "mcp.files", "either command"),
    (SERVER + 'url = "http://a"', "mcp.files", "either command"),
    (SERVER + 'headers.A = "b"', "files.headers", "use env"),
    ('[mcp.files]\nurl = "http://a"\nenv.A = "b"', "files.env", "use headers"),
    (SERVER.replace("files", "a__b"), "mcp.a__b", "single inner _"),
    (ACTION.replace("go", '"a.b"'), '"a.b"', "letters"),
    *(
        (ACTION.replace("go", name), name, "built in")
        for name in ("send_file", "remember", "policy", "watch")
    ),
    (ACTION + 'background = true\nqueue = "prod"', "go.background", "a worker cannot"),
    (ACTION + 'background = true\ntimeout = "5h"', "go.timeout", "limits.job_time"),
    (SERVER + ACTION.replace("go", "files__x"), "files__x", "[mcp.files]"),
    ('schedules.timezone = "Europe/Berln"', "timezone", '"Europe/Berlin"'),
    (ACTION + 'channels = ["#ops"]', "channels[0]", "channel id"),
    (ACTION + 'env."A=B" = "c"', "env", "API_TOKEN"),
    (ACTION + 'verify = ["echo", "{y}"]', "verify[1]", "params.y"),
    (ACTION + 'params.x = { choices = ["a"], default = "b" }', "x.default", "one of a"),
    (ACTION + 'params.x = { pattern = "a", default = "ab" }', "x.default", "pattern"),
    (ACTION + "params.x = { choices = [1, 2] }", "x.choices[0]", 'type = "integer"'),
    (ACTION + "params.x = { default = [] }", "x.default", '"text"'),
    (ACTION + 'params.x = { pattern = "(" }', "x.pattern", "regular expression"),
    (runs("a", "{x}").replace("{}", '{ default = "-1h" }'), "x.default", "--flag={x}"),
    ('actions.go.command = "git pull"', "command", "in a list"),
    (runs("git pull"), "command[0]", "own quotes"),
    (runs("a", "--{x}"), "command[1]", "choose a flag"),
    *(
        (runs(*line.split()), "command[", "choose the program")
        for line in ("{x}", "./bin/{x}", "sudo -u app {x}", "timeout 5 {x}", "python3 {x}")
    ),
    *(
        (runs(*line.split()), "command[", "pass it as an argument: [")
        for line in (
            "sh -c {x}",
            "/bin/bash -euo pipefail -c -- a{x}",
            "env A=b python3.11 -u -c {x}",
            "python -cprint({x})",
            "docker exec web sh -lc {x}",
            "node --eval={x}",
            "perl -e a -e {x}",
            "awk -F : /{x}/",
            "psql db -c {x}",
        )
    ),
    (ACTION + rule("go", "env=prod"), "rules[0].match", 'no parameter "env"'),
    (SERVER + rule("file__read"), "rules[0].tool", "matches no tool"),
    ('workspace.write = ["bin"]\n' + runs("bin/go"), "command", "workspace.write"),
    ('workspace.write = ["."]\n' + runs("/usr/bin/make"), "command", "load code from"),
    ('workspace.write = ["bin"]\n' + ACTION + 'env.PATH = "bin:/bin"', "command", "load code from"),
    (
        'channels."slack:C1".workspace.path = "w"\n' + runs("sh", "w/go"),
        "command",
        '"slack:C1".workspace.path',
    ),
    (runs("sh", "-c", "cd . && sh workspace/slack-C1-643066ac3379/go.sh"), "command", "workspace.path"),
]


@pytest.mark.parametrize(("text", "where", "fix"), FAULTS)
def test_a_fault_gets_one_line_with_the_key_and_the_fix(load, text, where, fix):
    with pytest.raises(StartupError) as caught:
        load(text)
    [line] = str(caught.value).splitlines()
    assert where in line.split(": ")[1]
    assert fix in line


@pytest.mark.parametrize(
    "argv",
    [
        ["sh", "-c", 'echo "$1" $${HOME}', "sh", "{x}"],
        ["python3", "-c", "import sys; print(sys.argv)", "{x}"],
        ["python3", "tool.py", "-c", "{x}"],
        ["sudo", "-u", "{x}", "timeout", "{x}", "id"],
        ["kubectl", "get", "node", "{x}", "-o", "jsonpath={range .items[*]}{.a}{end}"],
        ["kubectl", "apply", "-f", "data/{x}.yaml", "-f", "data/app.yaml"],
        ["awk", "-v", "a={x}", "{{print}}", "{x}"],
    ],
)
def test_ordinary_runbooks_load(load, argv):
    assert load('workspace.write = ["data"]\n' + runs(*argv)).settings.actions["go"].command[0] == argv[0]


def test_a_program_behind_a_link_that_tools_can_replace_is_refused(load, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to("/bin/true")
    (tmp_path / "go").symlink_to("data/link")
    with pytest.raises(StartupError, match="could rewrite"):
        load('workspace.write = ["data"]\n' + runs("./go"))


def test_rules_reach_the_new_tools_and_channel_ids_are_normalised(load):
    tools = ("go", "send_file", "ask_user", "schedule", "files__read", "files__*", "*__write_*", "fil*")
    channels = 'channels = ["Slack: c1"]\n'
    text = runs("true") + channels + SERVER + channels + HOOK + 'token = "abc"\n[http]\n' + rule("go", "x=1")
    loaded = load(text + "".join(map(rule, tools))).settings
    assert loaded.actions["go"].channels == loaded.mcp["files"].channels == [loaded.hooks["alerts"].channel]
    assert loaded.hooks["alerts"].channel == "slack:C1"


def test_the_table_or_the_port_turns_http_on(load):
    def address(text, **environ):
        http = load(text, **environ).settings.http
        return http and (http.host, http.port)

    assert address("") is None
    assert address("[http]") == ("127.0.0.1", 8080)
    assert address("", PORT="5000") == address("[http]", PORT="5000") == ("0.0.0.0", 5000)
    assert address('http.listen = "[::1]:81"', PORT="x") == ("::1", 81)
    with pytest.raises(StartupError, match=r"^PORT in the environment: http\.listen: set PORT[^\n]*$"):
        load("", PORT="70000")


def test_secrets_are_masked_and_plain_values_are_not(load):
    text = """
        http = {}
        hooks.a = { token = "hidden-hook", channel = "slack:C1" }
        [actions.go]
        command = ["true"]
        env = { A = "x:${V1}", DB_PASSWORD = "hidden-literal", REGION = "plain-region", C = "${HOME}/c" }
        [mcp.one]
        command = ["server", "--api-key", "${V2}", "${DIR}", "${MY_TOKEN}"]
        [mcp.two]
        url = "http://127.0.0.1/mcp?team=${TEAM}&key=${V3}"
        headers = { Authorization = "Bearer hidden-bearer", Accept = "plain-accept" }
    """
    hidden = {name: f"hidden-{name}" for name in ("V1", "V2", "V3", "MY_TOKEN")}
    plain = {name: f"plain-{name}" for name in ("HOME", "DIR", "TEAM")}
    mask = load(text, **hidden, **plain).secrets.mask
    assert set(map(mask, [*hidden.values(), *re.findall(r"hidden-\w+", text)])) == {"[secret]"}
    shown = " ".join([*plain.values(), *re.findall(r"plain-\w+", text)])
    assert mask(shown) == shown
    with pytest.raises(StartupError, match=r"V1 is kept secret for actions\.go\.env\.A alone"):
        load('workspace.env = ["V1"]\n' + text, **hidden, **plain)


def test_the_manuals_example_loads(load):
    page = (Path(__file__).parents[2] / "docs/actions.md").read_text()
    example = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    assert load(example, DEPLOY_TOKEN="x").settings.actions["scale"].params["count"].default == 2
