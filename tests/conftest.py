import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.shortcuts import share_compiled_statements

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_PLATFORMS = ("SLACK_", "TELEGRAM_", "WECOM_")
_MODELS = ("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_", "AZURE_", "DEEPSEEK_", "OPENROUTER_")
_OUTSIDE = (*_PLATFORMS, *_MODELS, "DATABASE_URL", "SAYSO_", "OTEL_", "PORT")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test sees the developer's tokens or data, and Slack's SDK would send loopback through a proxy."""
    for name in list(os.environ):
        ours = name.startswith(_OUTSIDE) and not name.startswith("SAYSO_TEST_")
        if ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # No fake speaks TLS, and each client would spend 50 ms reading the authorities' certificates.
    if not os.environ.get("SAYSO_TEST_MODEL"):
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def _missing(why):
    (pytest.fail if os.environ.get("SAYSO_TEST_NO_SKIPS") else pytest.skip)(why)


@pytest.fixture(scope="session")
def has_bubblewrap():
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
    return bool(shutil.which("bwrap")) and not subprocess.run(probe, capture_output=True).returncode


@pytest.fixture(scope="session")
def bubblewrap(has_bubblewrap):
    if not has_bubblewrap:
        _missing("needs bubblewrap and user namespaces (apt-get install bubblewrap)")


@pytest.fixture(scope="session")
def alertmanager_program():
    if not (program := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        _missing("needs Alertmanager (apt-get install prometheus-alertmanager)")
    return program


@pytest.fixture(scope="session")
def landlock():
    from runtime.tools.supervisor.landlock import OLDEST_ABI, abi

    if sys.platform != "linux" or abi() < OLDEST_ABI:
        _missing("needs a kernel with Landlock")


@pytest.fixture(scope="session")
def namespaces(bubblewrap):
    if not (shutil.which("ip") and shutil.which("unshare")):
        _missing("needs ip and unshare (apt-get install iproute2 util-linux)")


@pytest.fixture(scope="session")
def npm_server():
    """The command for a real MCP server: `npm_server("everything")` or `npm_server("filesystem")`."""

    def argv(name):
        packages = Path(__file__).parent / "mcp_servers/node_modules/@modelcontextprotocol"
        node, program = shutil.which("node"), packages / f"server-{name}/dist/index.js"
        if not node or not program.exists():
            _missing("needs Node.js and the MCP servers (npm install --prefix tests/mcp_servers)")
        return [node, str(program)]

    return argv


@pytest.fixture(scope="session")
def chromium():
    """The browser's path."""
    return shutil.which("chromium") or _missing("needs Chromium on PATH (apt-get install chromium)")


@pytest.fixture(scope="session")
def postgres():
    """A server for this test process alone. A test that stops it must start it again."""
    from tests.postgres import Server, programs

    if not programs():
        _missing("needs PostgreSQL's server programs (apt-get install postgresql)")
    with Server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    with postgres.lent() as url:
        yield url


def pytest_collection_finish():
    share_compiled_statements()
    gc.freeze()  # the SDKs are millions of objects, which every full collection would walk
