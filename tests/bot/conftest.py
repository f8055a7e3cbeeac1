import pytest

from bot.config import load_config


@pytest.fixture
def load(tmp_path):
    def load(text, **environ):
        (tmp_path / "config.toml").write_text(text)
        return load_config(tmp_path / "config.toml", environ)

    return load
