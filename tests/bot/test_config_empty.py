import pytest

from bot.config import load_config
from bot.config.worker import load_worker_config
from runtime.protocol import StartupError


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# To do\n"])
def test_an_empty_file_says_what_to_do_unless_variables_are_enough(tmp_path, text):
    file = tmp_path / "config.toml"
    file.write_bytes(text.encode())
    with pytest.raises(StartupError, match=r"config.toml is empty.*Run `sayso init`"):
        load_config(file, {}).refuse_if_empty()
    load_config(file, {"PORT": "8080"}).refuse_if_empty()
    with pytest.raises(StartupError, match=r'is empty; add an .actions.NAME. table with queue = "prod"'):
        load_worker_config(file, {}, "prod")
