"""The scripts that Heroku's buildpack runs. `docs/deploy.md` says how a whole build was tried."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_a_python_version_is_chosen_only_if_there_is_none(tmp_path):
    chosen = tmp_path / ".python-version"
    subprocess.run(ROOT / "bin/pre_compile", cwd=tmp_path, check=True)
    assert chosen.read_text() == "3.13\n"
    chosen.write_text("3.12\n")
    subprocess.run(ROOT / "bin/pre_compile", cwd=tmp_path, check=True)
    assert chosen.read_text() == "3.12\n"


@pytest.mark.parametrize(
    ("named", "extras"), [("", "postgres"), ("google, bedrock,", "postgres google bedrock")]
)
def test_the_build_adds_postgres_and_the_named_extras(tmp_path, named, extras):
    (tmp_path / "uv").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "uv").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SAYSO_EXTRAS": named}
    command, *asked = subprocess.check_output(ROOT / "bin/post_compile", env=env, text=True).split(
        " --extra "
    )
    assert (
        command.startswith("sync --locked --no-default-groups") and " ".join(asked).split() == extras.split()
    )
