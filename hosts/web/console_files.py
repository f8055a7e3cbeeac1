"""Serves the console's files. They need no sign-in: they hold no data, and the sign-in page is one of them.

Their paths hold a digest of them all, so a browser can keep them, and still never mixes two versions.
"""

import hashlib
from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable

from aiohttp import web

_MEDIA = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_KEEP = "public, max-age=31536000, immutable"


def routes() -> list[web.RouteDef]:
    contents = dict(sorted(_files_in(files("hosts.web") / "console", "")))
    folder = f"/console/{hashlib.sha256(repr(contents).encode()).hexdigest()[:12]}"
    page = contents.pop("/index.html").decode().replace('"/console/', f'"{folder}/')
    # Without these links, a browser learns of each module only once it has read the one that imports it.
    links = [f'<link rel="modulepreload" href="{folder}{name}">' for name in contents if name.endswith(".js")]
    page = page.replace("</head>", f"{''.join(links)}</head>")
    return [
        *(web.get(path, partial(_file, "index.html", page.encode(), "no-store")) for path in ("/", "/login")),
        *(web.get(folder + name, partial(_file, name, content, _KEEP)) for name, content in contents.items()),
    ]


def _files_in(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
    for each in folder.iterdir():
        name = f"{path}/{each.name}"
        yield from _files_in(each, name) if each.is_dir() else [(name, each.read_bytes())]


async def _file(name: str, content: bytes, caching: str, request: web.Request) -> web.Response:
    media = _MEDIA[name.rpartition(".")[2]]
    return web.Response(body=content, content_type=media, charset="utf-8", headers={"Cache-Control": caching})
