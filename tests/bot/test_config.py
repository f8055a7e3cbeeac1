import os
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from typing import get_args
from urllib.parse import quote, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict
from pydantic import BaseModel

from bot.config import BotSettings, load_config
from runtime.protocol import StartupError
from runtime.store.location import Postgres

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "config.example.toml").read_text()
UNCOMMENTED = re.sub(r"(?m)^# (?=\[|[\w.]+ = )", "", EXAMPLE)
TOKENS = {
    "SLACK_BOT_TOKEN": "xoxb-made-up-bot",
    "SLACK_APP_TOKEN": "xapp-made-up-app",
    "TELEGRAM_BOT_TOKEN": "123:made-up-telegram",
    "ANTHROPIC_API_KEY": "made-up-anthropic",
    "OPENAI_API_KEY": "made-up-openai",
}
EXAMPLE_VARIABLES = TOKENS | {
    "KUBECONFIG": "k",
    "WECOM_BOT_ID": "aib1",
    "WECOM_SECRET": "made-up-wecom",
    "ALERTS_TOKEN": "made-up-alerts",
    "ANA_API_TOKEN": "made-up-ana",
}
RULE = '[[policy.rules]]\ntool = "shell"\n'
ESCALATE = 'escalate = { after = "5m", to = "slack:C1" }\n'


@pytest.fixture(autouse=True)
def _empty_folder(monkeypatch, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")


@pytest.fixture
def load(tmp_path):
    def load(text, dotenv=None, **environ):
        for name, content in (("config.toml", text), (".env", dotenv)):
            if content is not None:
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "config.toml", environ)

    return load


@pytest.fixture
def refusal(load):
    def refusal(*arguments, **environ):
        with pytest.raises(StartupError) as caught:
            load(*arguments, **environ)
        return str(caught.value)

    return refusal


def test_with_nothing_it_lives_in_the_data_folder_and_creates_nothing():
    config = load_config(None, {"PORT": "", "SLACK_BOT_TOKEN": ""})
    assert (config.file, config.private, config.settings.model, config.settings.slack) == (
        None,
        (),
        None,
        None,
    )
    assert config.home.name == "sayso"
    assert config.database == config.home / "sayso.db"
    assert config.settings.workspace.path == config.home / "workspace"
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()


def test_the_flag_beats_the_variable_which_beats_the_current_folder():
    for name in ("config.toml", "variable.toml", "flag.toml"):
        Path(name).touch()
    environ = {"SAYSO_CONFIG": "variable.toml"}
    assert load_config(Path("flag.toml"), environ).file == Path.cwd() / "flag.toml"
    assert load_config(None, environ).file == Path.cwd() / "variable.toml"
    assert load_config(None, {}).file == Path.cwd() / "config.toml"


def test_a_file_that_cannot_be_read_never_gives_the_defaults():
    with pytest.raises(StartupError, match=r"gone\.toml: no such file; correct SAYSO_CONFIG"):
        load_config(None, {"SAYSO_CONFIG": "gone.toml"})
    with pytest.raises(StartupError, match="Is a directory"):
        load_config(Path.cwd(), {})
    Path("config.toml").symlink_to("gone.toml")
    with pytest.raises(StartupError, match=r"config\.toml: No such file"):
        load_config(None, {})


def test_the_usual_variables_need_no_file(tmp_path):
    more = {"SAYSO_MODEL": "openai:qwen3:8b", "SAYSO_ADMINS": "Telegram: 1, slack:u01 telegram:2,"}
    config = load_config(None, TOKENS | more | {"DATABASE_URL": f"sqlite:///{tmp_path}/x.db"})
    assert config.settings.slack.app_token.get_secret_value() == "xapp-made-up-app"
    assert config.settings.telegram.token.get_secret_value() == "123:made-up-telegram"
    assert config.settings.model.name == "openai:qwen3:8b"
    assert config.settings.model.api_key.get_secret_value() == "made-up-openai"
    assert config.settings.access.admins == ["telegram:1", "slack:U01", "telegram:2"]
    assert config.database == tmp_path / "x.db"


def test_the_file_wins_and_each_fallback_gets_its_own_providers_key(load):
    text = """
        access.admins = []
        storage.url = "sqlite:///own.db"
        model = { name = "openai:a", api_key = "from-the-file", fallbacks = [{ name = "anthropic:b" }] }
    """
    loaded = load(text, **TOKENS, SAYSO_MODEL="x", SAYSO_ADMINS="x", DATABASE_URL="postgres://db/x").settings
    assert (loaded.model.name, loaded.access.admins) == ("openai:a", [])
    keys = [endpoint.api_key.get_secret_value() for endpoint in (loaded.model, *loaded.model.fallbacks)]
    assert keys == ["from-the-file", "made-up-anthropic"]


def test_variables_come_from_the_environment_and_then_the_env_file(load, tmp_path):
    text = '[model]\nname = "openai:${A}-${B}-${C}"\ninstructions = "$${A} $A ${D}"'
    config = load(text, "A=file\nexport B='file' # why\nC=file\nD=${A}", A="real", C="")
    assert config.settings.model.name == "openai:real-file-file"
    assert config.settings.model.instructions == "${A} $A ${A}"
    assert (config.environ["B"], os.environ.get("B")) == ("file", None)
    assert config.private == (tmp_path / "config.toml", tmp_path / ".env")


def test_files_saved_on_windows_load_like_clean_ones(load):
    dotenv = "".join(f"{name}={value}\n" for name, value in EXAMPLE_VARIABLES.items())
    saved = [text.replace("\n", " \r\n").encode("utf-8-sig") for text in (UNCOMMENTED, dotenv)]
    assert load(*saved).settings == load(UNCOMMENTED, dotenv).settings


def test_a_linked_file_keeps_its_folder_and_both_names_are_private(tmp_path):
    (tmp_path / "real.toml").touch()
    Path("config.toml").symlink_to(tmp_path / "real.toml")
    config = load_config(None, {})
    assert config.home == Path.cwd()
    assert {Path.cwd() / "config.toml", tmp_path / "real.toml"} < set(config.private)


def test_paths_start_at_the_file_and_a_channel_keeps_only_the_keys_that_it_sets(load, tmp_path):
    config = load("""
        storage.url = "sqlite:///state/my bot.db"
        workspace.read = ["~/logs", "../up", "/etc"]
        channels."slack:C1".workspace = { write = ["out"], network = true }
        channels."slack:C2".workspace.path = "own"
    """)
    assert config.database == tmp_path / "state/my bot.db"
    assert config.settings.workspace.path == tmp_path / "workspace"
    assert config.settings.workspace.read == [Path.home() / "logs", tmp_path.parent / "up", Path("/etc")]
    one, two = (channel.workspace for channel in config.settings.channels.values())
    assert (one.model_fields_set, one.write) == ({"write", "network"}, [tmp_path / "out"])
    assert (two.model_fields_set, two.path) == ({"path"}, tmp_path / "own")


def test_ids_are_normalised_everywhere(load):
    loaded = load("""
        people.ana = { ids = ["SLACK:u01 "], groups = ["sre"] }
        access = { admins = ["Telegram: 123456", " ana"], members = ["Group: sre", "Slack:*"] }
        audit.head_channel = "Terminal:local"
        [channels."Slack: c0prod"]
        members = ["*", "slack:w02"]
        approvers = ["requester", "members", "slack:*", "slack:u03"]
        route = "Telegram: -100123"
        rules = [{ effect = "ask", tool = "*", escalate = { after = "1m", to = "slack:g04" } }]
    """).settings
    assert loaded.people["ana"].ids == ["slack:U01"]
    assert loaded.access.admins + loaded.access.members == ["telegram:123456", "ana", "group:sre", "slack:*"]
    assert loaded.audit.head_channel == "terminal:local"
    channel = loaded.channel("slack:C0PROD")
    assert channel.members + channel.approvers[2:] == ["*", "slack:W02", "slack:*", "slack:U03"]
    assert (channel.route, channel.rules[0].escalate[0].to) == ("telegram:-100123", "slack:G04")


FAULTS = [
    ("[policy]\n\nmode = ask\n", "line 3", 'key = "text"'),
    ('[policy]\nmode = "ask', "line 2", "close each quote"),
    ("[policy]\nmode = “ask”\n", "line 2", "U+201C"),
    ("[channels.slack:C1]\n", "line 1", '[channels."slack:C0123"]'),
    ("```toml\n[policy]\n```\n", "line 1", "remove the ```"),
    ("[policy]\n[policy]\n", "line 2", "once"),
    ("[policy]\n".encode("utf-16"), "line 1", "UTF-8"),
    ('[channels."slack:C1"]\nqourum = 2', 'channels."slack:C1".qourum', 'did you mean "quorum"'),
    ("[polcy]", "polcy", 'did you mean "policy"'),
    (RULE + 'effect = "deny"\nmode = "auto"', "policy.rules[0].mode", "under [policy]"),
    ('[policy.rules]\neffect = "deny"', "policy.rules", "[[policy.rules]]"),
    ('model = "openai:x"', "model", "under [model]"),
    ('policy.mode = "readonly"', "policy.mode", 'did you mean "read-only"'),
    ("policy.timeout = 600", "policy.timeout", '"10m"'),
    ("policy.quorum = 0", "policy.quorum", "1 or more"),
    ("limits.daily_usd = inf", "limits.daily_usd", "finite"),
    ('access.admins = "slack:U1"', "access.admins", "in brackets"),
    ('[pigeon]\nsecret = "${UNSET}"', "pigeon", "this version has no such setting"),
    ('[telegram]\ntoken = "1:a"\nparse_mode = "x"', "telegram.parse_mode", "no such setting"),
    ('slack.bot_token = "xoxb-1"', "slack.app_token", "set SLACK_APP_TOKEN"),
    ('telegram.token = "${UNSET}"', "telegram.token", "UNSET is not set"),
    ('telegram.token = "${A:-b}"', "telegram.token", "${NAME}"),
    ('telegram.token = "$TOKEN"', "telegram.token", "${NAME}"),
    ('telegram = { token = "1:a", api_url = "example.com" }', "telegram.api_url", "whole URL"),
    ('model.name = "gpt-5"', "model.name", '"openai:MODEL"'),
    ('model.name = "antropic:x"', "model.name", 'did you mean "anthropic"'),
    (
        '[model]\nname = "openai:a"\nfallbacks = [{ name = "openai:b", instructions = "" }]',
        "[0].instructions",
        "[model]",
    ),
    *(
        (f'storage.url = "{url}"', "storage.url", "sqlite:///sayso.db")
        for url in ("mysql://db/x", "sqlite://", "sqlite:///:memory:", "sqlite:///a?mode=ro", "a.db")
    ),
    ('workspace.path = ""', "workspace.path", "write a path"),
    ('workspace.env = ["UNSET"]', "workspace.env[0]", "UNSET is not set"),
    ('access.admins = ["654321"]', "access.admins[0]", '"telegram:654321"'),
    ('access.admins = ["U0123"]', "access.admins[0]", '"slack:U0123ABC"'),
    ('access.admins = ["slack:ursula"]', "access.admins[0]", '"slack:U0123ABC"'),
    ('access.admins = ["telegram:1\\u200b"]', "access.admins[0]", "\\u200b"),
    ('access.admins = ["slack:*"]', "access.admins[0]", "only for members and approvers"),
    ('access.members = ["telegram:*"]', "access.members[0]", "anyone on Telegram"),
    ('access.members = ["*"]', "access.members[0]", "only in a channel's members"),
    ('access.members = ["admins"]', "access.members[0]", "only in approvers"),
    ('access.members = ["telgram:1"]', "access.members[0]", 'did you mean "telegram"'),
    ('access.members = ["group:sre"]', "access.members[0]", "[people]"),
    ('policy.approvers = ["admin"]', "policy.approvers[0]", 'did you mean "admins"'),
    (
        'people.ana = { ids = ["slack:U1"], groups = ["sre"] }\npolicy.approvers = ["sre"]',
        "approvers[0]",
        '"group:sre"',
    ),
    ('people.admins.ids = ["slack:U1"]', "people.admins", "another name"),
    ('people."slack:U1".ids = ["slack:U2"]', 'people."slack:U1"', "plain name"),
    ('people.a.ids = ["slack:U1"]\npeople.b.ids = ["Slack:u1"]', "people.b.ids[0]", "also belongs to a"),
    ('[channels."#ops"]', 'channels."#ops"', '"slack:C0123ABC"'),
    ('[channels."slack:general"]', 'channels."slack:general"', "not the name"),
    ('[channels."slack:C1"]\n[channels."slack:c1"]', 'channels."slack:c1"', "merge"),
    ("policy.route = -100123", "policy.route", '"telegram:-100123"'),
    ('channels."slack:C1".label = "prod eu"', '"slack:C1".label', "one word"),
    ('channels."slack:C1".label = "All"', '"slack:C1".label', "another label"),
    ('policy.notify = ["requester"]', "policy.notify[0]", "works only in approvers"),
    ('policy.notify = ["group:oncal"]', "policy.notify[0]", "group:oncal"),
    ('policy.escalate = [{ after = "1m", to = "anna" }]', "escalate[0].to", "not under [people]"),
    ('policy.escalate = { after = "1m", to = -100123 }', "escalate[0].to", '"telegram:-100123"'),
    ('policy.presets = ["kubctl"]', "policy.presets[0]", 'did you mean "kubectl"'),
    ('channels."slack:C1".tools = ["*_files", "bash"]', "tools[1]", "matches no tool"),
    ('[[policy.rules]]\neffect = "deny"\ntool = "shel"', "rules[0].tool", 'did you mean "shell"'),
    (RULE + 'effect = "deny"\nmatch = ""', "rules[0].match", "empty"),
    (RULE + 'effect = "allow"\nquorum = 2', "rules[0].quorum", 'effect = "ask"'),
    (RULE + 'effect = "deny"\non_timeout = "approve"', "rules[0].on_timeout", 'effect = "ask"'),
    ("[policy]\n" + ESCALATE.replace("5m", "10m"), "policy.escalate[0].after", "default timeout (10m)"),
    (
        f'[policy]\n{ESCALATE}[channels."slack:C2"]\ntimeout = "2m"',
        "policy.escalate[0].after",
        '"slack:C2".timeout',
    ),
    (
        f'{RULE}effect = "ask"\n{ESCALATE}[channels."slack:C2"]\ntimeout = "2m"',
        "rules[0].escalate[0].after",
        "(2m)",
    ),
]


@pytest.mark.parametrize(("text", "where", "fix"), FAULTS)
def test_a_fault_gets_one_line_with_the_file_the_key_and_the_fix(refusal, tmp_path, text, where, fix):
    [line] = refusal(text).splitlines()
    assert line.startswith(f"{tmp_path}/config.toml: ")
    assert where in line
    assert fix in line


def test_several_faults_are_listed_at_once(refusal):
    lines = refusal('access.members = ["Telegram: 123456", 654321, "@ana"]\nlimits.step = 1').splitlines()
    assert [line.split(": ")[1] for line in lines] == [
        "access.members[1]",
        "access.members[2]",
        "limits.step",
    ]
    assert '"telegram:654321"' in lines[0]
    assert '"slack:U0123ABC" or "telegram:123456"' in lines[1]


def test_a_longer_timeout_leaves_room_for_a_later_escalation(load):
    loaded = load(f'policy.timeout = "1h"\n{RULE}effect = "ask"\n' + ESCALATE.replace("5m", "30m")).settings
    assert loaded.policy.rules[0].escalate[0].after == timedelta(minutes=30)


@pytest.mark.parametrize("key", ["policy.self_approval", "policy.mode", "workspace.network"])
@pytest.mark.parametrize("value", ["off", "no", '"off"', '"no"', '"false"', "0", '"${SWITCH}"'])
def test_no_way_of_writing_off_turns_anything_on(refusal, key, value):
    assert re.search(rf"{key}: write|line 1", refusal(f"{key} = {value}", SWITCH="false"))


def test_false_means_false(load):
    assert load("policy.self_approval = false").settings.policy.self_approval is False


def test_a_bad_variable_is_named_with_the_place_where_it_is_set(refusal, tmp_path):
    assert refusal("", SAYSO_ADMINS="@ana").startswith("SAYSO_ADMINS in the environment: access.admins[0]")
    assert refusal("", "SAYSO_MODEL=x").startswith(f"SAYSO_MODEL in {tmp_path}/.env: model.name")
    assert 'did you mean "MODEL_KEY"' in refusal('telegram.token = "${MODEL_KYE}"', "MODEL_KEY=1")


def test_a_broken_env_file_is_refused_by_line_number_alone(refusal, tmp_path):
    lines = refusal("", 'A=1\n\nxoxb-pasted-alone\nB: xoxb-yaml\nC="xoxb-open\n').splitlines()
    assert [line.split(": ")[:2] for line in lines] == [[f"{tmp_path}/.env", f"line {n}"] for n in (3, 4, 5)]
    assert "xoxb" not in "".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        "telegram.token = hunter2hunter2",
        'telegram.tokn = "hunter2hunter2"',
        'telegram.token = ["hunter2hunter2"]',
        'telegram.token = "hunter2 hunter2"',
        'storage.url = "mysql://bot:hunter2@db/x"',
        'workspace.env = ["KEY=hunter2"]',
        'workspace.env = ["${MINE}"]',
        'policy.timeout = "${MINE}"',
        'access.admins = ["${MINE}"]',
        'model.name = "${MINE}"',
        'telegram.token = "1:hunter2hunter2"\naccess.admins = ["1:hunter2hunter2"]',
    ],
)
def test_no_refusal_shows_a_secret(refusal, text):
    assert "hunter2" not in refusal(text, MINE="hunter2-of-mine")


def test_every_secret_is_masked_whether_or_not_it_is_used(load):
    text = """
        storage.url = "sqlite:///own.db"
        model = { name = "openai:a", api_key = "${KEY}", base_url = "http://me:pass%40word1@127.0.0.1/v1" }
    """
    environ = TOKENS | {"KEY": "my-model-key\n", "DATABASE_URL": "postgres://me:other-password@db/x"}
    config = load(text, **environ)
    secrets = [*TOKENS.values(), "my-model-key", "pass@word1", "pass%40word1", "other-password"]
    assert {config.secrets.mask(secret) for secret in secrets} == {"[secret]"}
    assert not any(secret in repr(config) for secret in secrets)
    assert load(text, **environ).secrets.unseal(*config.secrets.seal(" ".join(secrets))) == " ".join(secrets)


@pytest.mark.parametrize("table", ["workspace", 'channels."slack:C1".workspace'])
@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "KEY", "COPY"])
def test_commands_cannot_be_given_the_bots_secrets(refusal, table, name):
    text = f'model = {{ name = "openai:a", api_key = "${{KEY}}" }}\n{table}.env = ["{name}"]'
    assert "own secrets" in refusal(text, **TOKENS, KEY="short", COPY="Bearer xoxb-made-up-bot")


@pytest.mark.parametrize("name", ["PGPASSWORD", "DATABASE_URL"])
def test_commands_cannot_be_given_even_a_short_database_password(refusal, name):
    environ = {"PGPASSWORD": "pw", "DATABASE_URL": "postgres://bot:pw@db/x"}
    assert "own secrets" in refusal(f'workspace.env = ["{name}"]', **environ)


@pytest.mark.parametrize(
    ("url", "means"),
    [
        ("postgres://bot:pw@db/x?sslmode=require", {"sslmode": "require"}),
        (" PostgreSQL+psycopg://bot:pw@db:5433/x\n", {"port": "5433"}),
        ("postgresql://bot:p%40w%2F%25@db/x", {"password": "p@w/%"}),
        ("postgresql://bot:p/w#?: 100%@é@db/x", {"password": "p/w#?: 100%@é"}),
        ("postgresql://bot@azure:pw@db/x", {"user": "bot@azure"}),
        ("postgresql://bot:pw@/x?host=/var/run/postgresql", {"host": "/var/run/postgresql"}),
        ("postgresql://bot:pw@%2Fvar%2Frun/x", {"host": "/var/run"}),
        ("postgresql://bot:pw@[::1]:5433,db:5434/x", {"host": "::1,db", "port": "5433,5434"}),
        ("postgresql://db/x?user=bot&password=pw&options=-c a=b", {"options": "-c a=b"}),
        ("postgresql://bot@db/x", {"password": "from the .env"}),
    ],
)
def test_postgresql_urls_as_people_have_them(load, url, means):
    where = load("", "PGPASSWORD=from the .env", DATABASE_URL=url).database
    usual = {"user": "bot", "password": "pw", "host": "db", "dbname": "x"}
    assert conninfo_to_dict(where.url) == usual | means
    assert "/x" in str(where) and "@" not in str(where) and "pw" not in str(where)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("bot:zq@zq/zq@db/x", "which @"),
        ("db:5432/x?password=zq@zq", "which @"),
        ("bot:zq%41%zq@db/x", "%25"),
        ("bot:zq%ff@db/x", "%25"),
        ("bot:zq%00@db/x", "%25"),
        ("bot:zq/x", "host or port"),
        ("bot:zq@::1/x", "[brackets]"),
        ("bot:zq@[::1/x", "[brackets]"),
        ("bot:zq@db..example/x", "dots"),
        ("db/x?password=zq&zq=zq", "%26"),
        ("bot:zq\u200b@db/x", "invisible"),
    ],
)
def test_an_unclear_postgresql_url_is_refused_without_quoting_it(refusal, rest, cause):
    said = refusal("", DATABASE_URL=f"postgres://{rest}")
    assert cause in said and "zq" not in said + str(Postgres(f"postgresql://{rest}"))


@given(st.text("zq@/#?%:&=[]41 ", min_size=1, max_size=8))
def test_a_password_is_read_whole_or_refused_and_always_works_encoded(password):
    def read(written):
        where = load_config(None, {"DATABASE_URL": f"postgres://bot:{written}@db/x"}).database
        assert str(where) == "postgresql://db/x"
        return conninfo_to_dict(where.url)["password"]

    assert read(quote(password, safe="")) == password
    try:
        assert read(password) == unquote(password)
    except StartupError as error:
        assert "unclear" in str(error)


def test_a_later_fault_is_traced_to_where_its_key_is_set(load, tmp_path):
    text = 'telegram.token = "${MINE}"\nmodel = { name = "openai:a", fallbacks = [{ name = "anthropic:b" }] }'
    config, file = load(text, "MINE=1:my-own-token", **TOKENS), tmp_path / "config.toml"

    def explain(key):
        return config.explain(StartupError("1:my-own-token was rejected", key)).removesuffix(
            "[secret] was rejected"
        )

    assert explain("telegram.token") == f"{file} (from MINE in {tmp_path}/.env): telegram.token: "
    assert explain("slack.bot_token") == "SLACK_BOT_TOKEN in the environment: slack.bot_token: "
    assert explain("model.fallbacks.0.api_key").startswith("ANTHROPIC_API_KEY in the environment")
    assert explain("workspace.sandbox") == f"{file}: workspace.sandbox: "
    assert explain("") == ""


def test_the_example_loads_as_it_is_and_leaves_room_for_the_usual_variables(load):
    assert load(EXAMPLE).settings.policy.mode == "ask"
    assert load(EXAMPLE, SAYSO_ADMINS="telegram:1").settings.access.admins == ["telegram:1"]


def test_the_example_loads_with_everything_uncommented(load):
    loaded = load(UNCOMMENTED, **EXAMPLE_VARIABLES).settings
    assert loaded.model_fields_set == set(BotSettings.model_fields) - {"preset_files"}
    assert loaded.channel("slack:C0123PROD").rules[0].effect == "deny"


def keys_of(table):
    for name, field in table.model_fields.items():
        if name == "preset_files":  # The loader fills it from other files.
            continue
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from keys_of(kind)


def test_the_reference_names_every_key():
    code = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/config.md").read_text()))
    assert set(keys_of(BotSettings)) - set(re.findall(r"\w+", code)) == set()


def test_loading_imports_no_sdk(tmp_path):
    (tmp_path / "config.toml").write_text(UNCOMMENTED)
    script = "import os, sys, bot.config; bot.config.load_config(None, os.environ); print(*sys.modules)"
    environ = EXAMPLE_VARIABLES | {"PYTHONPATH": str(ROOT)}
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environ, text=True
    ).split()
    assert not {"pydantic_ai", "openai", "anthropic", "slack_sdk", "slack_bolt", "telegram"} & set(loaded)


LINES = [line for line in UNCOMMENTED.splitlines() if line and not line.startswith("#")]
VALUES = [
    "1",
    "-1.5",
    "nan",
    "true",
    "[]",
    "[[1]]",
    "[{}]",
    "{}",
    "{ a = 1 }",
    "1979-05-27",
    "9" * 5000,
    "[" * 2000,
]
TEXTS = [
    "",
    " ",
    "~nobody-at-all",
    "\\u0000",
    "${",
    "${ODD}",
    "http://[",
    "a:",
    ":",
    "*",
    "[",
    "'",
    "sqlite:///~",
]
VALUES += [form.format(text) for text in TEXTS for form in ('"{}"', '["{}"]')]


@settings(max_examples=200)
@given(st.dictionaries(st.integers(0, len(LINES) - 1), st.sampled_from(VALUES), min_size=1, max_size=2))
def test_a_damaged_file_loads_or_is_refused_by_name(tmp_path, changes):
    lines = list(LINES)
    for n, value in changes.items():
        lines[n] = f"{lines[n].partition(' = ')[0]} = {value}" if " = " in lines[n] else ""
    (file := tmp_path / "config.toml").write_text("\n".join(lines))
    try:
        assert load_config(file, EXAMPLE_VARIABLES | {"ODD": "\\1\udcff"}).database.is_absolute()
    except StartupError as error:
        assert all(line.startswith(str(file)) for line in str(error).splitlines())
