import pytest

from runtime.mcp import stdio
from tests.fakes.mcp_bench import Bench


@pytest.fixture
async def mcp(tmp_path, monkeypatch):
    monkeypatch.setattr(stdio, "_GRACE", 0.3)
    bench = Bench(tmp_path.resolve())
    yield bench
    await bench.close()


@pytest.fixture(params=["stdio", "http"])
def transport(request):
    return request.param
