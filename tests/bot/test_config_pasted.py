import pytest
import tomli_w

from bot.config import load_config
from runtime.protocol import StartupError
from tests.stage import rule


def load(tmp_path, *rules):
    (file := tmp_path / "config.toml").write_text(tomli_w.dumps({"policy": {"rules": list(rules)}}))
    return load_config(file, {}).settings.policy.rules


@pytest.mark.parametrize(
    ("pasted", "named"),
    [
        (rule("deny", "kubectl delete\xa0*"), "U+00A0 no-break space"),
        (rule("deny", "rm\u200b *"), "zero width space"),
        (rule("ask", "git push \u2013force *"), "en dash"),
        (rule("deny", "psql -c “drop *”"), "left double quotation mark"),
        (rule("deny", "secrets/*\xa0", tool="read_file"), "write * in its place"),
    ],
)
def test_a_rule_that_a_paste_would_switch_off_is_refused(tmp_path, pasted, named):
    with pytest.raises(StartupError, match=r"policy\.rules\[0\]\.match: it holds") as caught:
        load(tmp_path, pasted)
    assert named in str(caught.value)


def test_such_characters_can_be_meant(tmp_path):
    meant = [rule("deny", "echo 'a — b' \"“c”\" café 你好，世界"), rule("deny", "Bob’s/*", tool="write_file")]
    assert [each.match for each in load(tmp_path, *meant)] == [each["match"] for each in meant]
