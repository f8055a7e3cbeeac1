from runtime.execution.decisions import only_reads
from runtime.policy.contract import Subject
from runtime.settings import Settings


def test_a_teams_own_preset_says_which_commands_only_read():
    own = {"ours.toml": {"command": [{"name": "acme status"}], "allow": ["acme status"], "refuse": ["acme"]}}
    settings = Settings.model_validate({"policy": {"presets": ["ours.toml"]}, "preset_files": own})
    assert only_reads(settings, "slack:C1", Subject("shell", "write", command="acme status"))
    assert not only_reads(settings, "slack:C1", Subject("shell", "write", command="acme deploy"))
