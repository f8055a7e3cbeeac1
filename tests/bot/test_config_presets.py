import pytest

from bot.config import load_config
from runtime.approvals.grants import file_policy
from runtime.policy.contract import Subject
from runtime.policy.judge import judge
from runtime.protocol import StartupError

PRESET = """\
allow = ["fleet hosts list --zone a"]
refuse = ["fleet hosts drain a"]

[[command]]
name = "fleet hosts list|show"
flags = "--zone="
"""


def load(folder, preset):
    if preset is not None:
        (folder / "fleet.toml").write_bytes(preset.encode())
    (folder / "config.toml").write_text('[policy]\npresets = ["unix", "fleet.toml"]\n')
    return load_config(folder / "config.toml", {})


@pytest.mark.parametrize("text", [PRESET, "\ufeff" + PRESET.replace("\n", "\r\n")])
def test_a_teams_preset_works_beside_shipped_ones_and_no_tool_can_change_it(tmp_path, text):
    config = load(tmp_path, text)
    policy = file_policy(config.settings, "any")
    lines = ("fleet hosts show a | head", "fleet hosts show --token a", "fleet hosts drain a")
    assert [judge(Subject("shell", "write", line), policy).effect for line in lines] == [
        "allow",
        "ask",
        "ask",
    ]
    assert tmp_path / "fleet.toml" in config.private


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (None, r"presets\[1\]: .*fleet.toml: No such file"),
        ("", "fleet.toml: it is empty; add allow and refuse"),
        ("allow = [", "fleet.toml: not valid TOML"),
        (PRESET.replace("|show", "|drain"), r'refuse\[0\]: the preset would allow "fleet hosts drain a"'),
        (PRESET.replace("--zone=", "-z="), r"allow\[0\]: the preset does not cover"),
        (PRESET.replace('["fleet hosts drain a"]', "[]"), "refuse: it is empty"),
        (PRESET.replace("flags", "flag"), 'did you mean "flags"'),
        (PRESET + "operands = '('", "operands: this is not a regular expression"),
    ],
)
def test_a_faulty_preset_stops_the_load_and_names_the_cause(tmp_path, text, says):
    with pytest.raises(StartupError, match=says) as caught:
        load(tmp_path, text)
    assert "there is no preset" not in str(caught.value)
