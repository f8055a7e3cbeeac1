"""A browser may keep the console's files, but never beyond an upgrade."""

import re
import shutil

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from hosts.web import console_files


async def linked_files():
    app = web.Application()
    app.add_routes(console_files.routes())
    async with TestClient(TestServer(app)) as client:
        page = await client.get("/")
        assert page.headers["Cache-Control"] == "no-store"
        paths = set(re.findall(r'(?:href|src)="([^"]+)"', await page.text()))
        for path in paths:
            async with client.get(path) as file:
                assert file.status == 200 and "immutable" in file.headers["Cache-Control"]
    return paths


async def test_a_change_to_one_file_moves_them_all(tmp_path, monkeypatch):
    before = await linked_files()
    assert any(path.endswith("/lib/dom.js") for path in before)
    shutil.copytree(console_files.files("hosts.web") / "console", tmp_path / "console")
    monkeypatch.setattr(console_files, "files", lambda package: tmp_path)
    assert await linked_files() == before
    with (tmp_path / "console/lib/dom.js").open("a") as file:
        file.write("\n")
    assert before.isdisjoint(await linked_files())
