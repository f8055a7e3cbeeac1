import random

import pytest

from runtime.secrets import PLACEHOLDER
from runtime.tools.contract import BadCall
from tests.fakes.credentials import aws_key, private_key

RNG = random.Random(3)
KEY, PEM = aws_key(RNG), private_key(RNG)
CONFIG = f"replicas: 1\nid: {KEY}\npassword: hunter2\n{PEM}last: line\n"


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"\ufeff{text}".encode("utf-16-le"),
        lambda text: f"\ufeff{text}".encode("utf-16-be"),
    ],
)
async def test_a_file_keeps_its_secrets_through_a_read_a_write_and_an_edit(bench, saved):
    path = bench.put("app.yaml", saved(CONFIG))
    seen = (await bench.run("read_file", path="app.yaml")).text
    content = seen.replace("replicas: 1", "replicas: 2").replace("\r\n", "\n")
    prompt = (await bench.preview("write_file", path="app.yaml", content=content)).text
    sent = (await bench.run("send_file", path="app.yaml")).upload[1].replace(b"\0", b"").decode("latin-1")
    for shown in (seen, prompt, sent):
        assert "replicas" in shown and not any(value in shown for value in (KEY, "hunter2", PEM[30:60]))
    assert [line.strip() for line in prompt.splitlines()[4:] if line[0] in "+-" and "BEGIN" not in line] == [
        f"{sign}{bom}replicas: {count}"
        for bom in ["\ufeff" * ("\ufeff" in prompt)]
        for sign, count in ("-1", "+2")
    ]
    assert (await bench.run("write_file", path="app.yaml", content=content)).ok
    assert path.read_bytes() == saved(CONFIG.replace("replicas: 1", "replicas: 2"))

    line = content.splitlines()[2]
    assert (await bench.run("edit_file", path="app.yaml", old=line, new=f"port: 1\n{line}")).ok
    assert path.read_bytes() == saved(CONFIG.replace(": 1", ": 2").replace("password", "port: 1\npassword"))


async def test_a_write_that_would_lose_or_uncover_a_secret_is_refused(bench):
    path = bench.put("app.yaml", CONFIG)
    seen = (await bench.run("read_file", path="app.yaml")).text
    mask = next(found[0] for found in PLACEHOLDER.finditer(seen) if "password" in found[0])
    for tool, args, cause in [
        ("write_file", {"path": "other.yaml", "content": seen}, "the file that it came from"),
        ("write_file", {"content": seen.replace(mask, "[secret:password:0000]")}, "not in app.yaml now"),
        ("write_file", {"content": seen.replace(mask, "[secret]")}, "with a mask"),
        ("write_file", {"content": seen.replace(mask, "********")}, "with a mask"),
        ("write_file", {"content": f"{seen}note: {mask}\n"}, "would not be recognised"),
        ("edit_file", {"old": "password: ", "new": "note: "}, "would not be recognised"),
        ("edit_file", {"old": mask[:20], "new": "x"}, "part of a placeholder"),
        ("edit_file", {"old": mask, "new": "<REDACTED>"}, "with a mask"),
        ("edit_file", {"old": "password: hun", "new": "x"}, "is not in app.yaml"),
    ]:
        with pytest.raises(BadCall, match=cause):
            await bench.preview(tool, **{"path": "app.yaml"} | args)
        assert not (await bench.run(tool, **{"path": "app.yaml"} | args)).ok
    assert path.read_text() == CONFIG and not (bench.folder / "other.yaml").exists()

    removal = await bench.preview("edit_file", path="app.yaml", old=f"password: {mask}\n", new="")
    assert removal.text.endswith("This removes or replaces a secret in the file.")


async def test_no_offset_lands_inside_a_secret(bench):
    bench.put("app.yaml", CONFIG)
    whole = (await bench.run("read_file", path="app.yaml")).text
    for offset in range(1, len(whole), 7):
        assert (await bench.run("read_file", path="app.yaml", offset=offset)).text == whole[offset:]
