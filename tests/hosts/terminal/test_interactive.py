import asyncio
import os
import re
import sys
import termios

import pytest

from hosts.terminal.interactive import PrivateHistory
from hosts.terminal.markdown import render
from tests.fakes.chat import until
from tests.fakes.model import FakeModel, Reply
from tests.forked import Forked

STYLE = re.compile(r"\x1b\[[\d;]*m")


def seen(text, width=60):
    return STYLE.sub("", render(text, width))


def test_markdown_is_styled_and_code_can_be_copied():
    assert "\x1b[1mbold" in render("**bold**", 60)
    assert seen("Run:\n```sh\nif x; then\n  y\nfi\n```") == "Run:\n\nif x; then\n  y\nfi"


def test_no_color_is_honoured(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[36m" in render("`code`", 60)
    monkeypatch.setenv("NO_COLOR", "1")
    assert render("`code`", 60) == "code"


@pytest.mark.parametrize(
    "text", ["a\x1b[2Jb", "```\n\x1b]0;title\x07\n```", "&#27;[2J &#x202e;", "[a](http://a.example/\x9b)"]
)
def test_text_cannot_drive_the_terminal(text):
    assert not re.search("[\x1b\x07\x9b\u202e]", seen(text))


@pytest.mark.parametrize(
    "text",
    ["kubectl logs <pod>", "<div>\nx", "[red]x[/red] :smile:", "__init__.py", "[a]: http://a.example", "#"],
)
def test_what_only_looks_like_markup_is_kept(text):
    assert seen(text) == text


def test_addresses_and_long_words_are_shown_whole():
    assert seen("[docs](https://a.example/x)") == "docs (https://a.example/x)"
    assert "https://a.example/i.png" in seen("![chart](https://a.example/i.png)")
    for text in ("|a|b|\n|-|-|\n|{}|c|", "```\n{}\n```", "- {}", "# {}", "> " * 30 + "{}"):
        assert seen(text.format("x" * 90), 30).count("x") == 90


def test_a_history_that_cannot_be_kept_is_only_a_warning(tmp_path, caplog):
    history = PrivateHistory(tmp_path, str)
    history.append_string("hello")
    assert list(history.load_history_strings()) == []
    assert len(caplog.records) == 2


async def test_a_chat_at_a_real_terminal(tmp_path):
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (24, 80))
    modes, output, hold = termios.tcgetattr(slave), bytearray(), asyncio.Event()
    asyncio.get_running_loop().add_reader(master, lambda: output.extend(os.read(master, 65536)))

    async def takes_keys():
        """While the bot prints, the terminal itself would swallow a Ctrl-C."""
        await asyncio.sleep(0.3)
        await until(lambda: not termios.tcgetattr(slave)[3] & termios.ISIG)

    async def press(keys, then):
        await takes_keys()
        output.clear()
        os.write(master, keys.encode())
        await until(lambda: then.encode() in output, why=lambda: f"{then!r} in {bytes(output)!r}")

    async with FakeModel() as model:
        model.on("slow", Reply("**Unfinished** words ", hold=hold))
        model.on("two", Reply("Pasted."))
        table = "\n".join(f"{key} = {value!r}" for key, value in model.config().items())
        (tmp_path / "config.toml").write_text(f'[model]\n{table}\n[storage]\nurl = "sqlite:///s.db"\n')
        env = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "XDG_DATA_HOME": str(tmp_path)}
        process = Forked(["chat"], [os.ttyname(slave)] * 3, tmp_path, env)
        try:
            await until(lambda: b"\x1b[?2004h" in output, why=lambda: bytes(output))
            await press(f"dropped\x03\x1b[200~one\rtwo {model.api_key}\x1b[201~\r", "Pasted.")
            assert model.requests[0].request.startswith("one\ntwo")
            await press("low\x01s\r", "Unfinished")
            await press("\x03", "Stopped")
            await press("\x1b[A", "slow")
            await takes_keys()
            os.write(master, b"\x03\x04")
            assert await process.wait() == 0
            assert termios.tcgetattr(slave) == modes
        finally:
            hold.set()
            if process.returncode is None:
                process.send_signal(9)
            asyncio.get_running_loop().remove_reader(master)
            os.close(master)
            os.close(slave)
    history = tmp_path / "s.db-history"
    assert history.stat().st_mode & 0o777 == 0o600
    assert "+two" in history.read_text() and model.api_key not in history.read_text()


async def test_plain_output_needs_neither_library():
    code = "import sys, hosts.terminal.host; sys.exit(bool({'rich', 'prompt_toolkit'} & set(sys.modules)))"
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", code)).wait() == 0
