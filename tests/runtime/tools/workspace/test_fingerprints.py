import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.tools.workspace import fingerprints as module
from runtime.tools.workspace.fingerprints import file_fingerprints


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("./deploy.sh now", "deploy.sh"),
        ("bash 'my script.sh'", "my script.sh"),
        (r"bash my\ script.sh", "my script.sh"),
        ('bash "$PWD/x.sh"', "x.sh"),
        ("kubectl apply -f deploy.yaml", "deploy.yaml"),
        ("tool --file=x", "x"),
        ("tool -fx", "x"),
        ("curl -d @body.json example.test", "body.json"),
        ("CONFIG=c.ini tool", "c.ini"),
        ("wc -l < in", "in"),
        ("tail -n+1 x.yaml | kubectl apply -f -", "x.yaml"),
        ("tail x > y", "x"),
        ("sort > out in", "in"),
        ("cd ops && ./x.sh", "ops/x.sh"),
        ("cd ops && cd .. && cd ops; sh ../x.sh", "x.sh"),
        ("(cd ops; ls); sh x.sh", "x.sh"),
        ("false && cd ops; sh x.sh", "x.sh"),
        ("cd ops & sh x.sh", "x.sh"),
        ("cd later && sh x.sh", "later/x.sh"),
        ("bash -c 'cd ops && ./x.sh'", "ops/x.sh"),
        ("bash <<EOF\nsh x.sh\nEOF", "x.sh"),
        ('echo "$(sh x.sh)"', "x.sh"),
        ("kubectl apply -f ops", "ops/deep/a.yaml"),
        ("kubectl apply -f .", "ops/a.yaml"),
        ("cat o*/*.yaml", "ops/a.yaml"),
        ("bash app.log", "app.log"),
        ("timeout 5 bash -e app.log", "app.log"),
        ("./app.log", "app.log"),
        ("cat app.log | sh", "app.log"),
        ("echo x >> x.sh; sh x.sh", "x.sh"),
    ],
)
async def test_a_named_file_that_appears_or_changes_changes_the_witnesses(bench, command, name):
    bench.put("ops/keep")
    seen = [await bench.preview("shell", command=command)]
    for content in ("one", "two", "two"):
        bench.put(name, content)
        seen.append(await bench.preview("shell", command=command))
    assert seen[0] != seen[1] != seen[2] == seen[3]
    assert seen[3].text == command and name in seen[3].witnesses


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("echo x >> count", "count"),
        ("echo x &> count", "count"),
        ("date | tee -a count", "count"),
        ("tail -n 5 events 2>&1 | grep x", "events"),
        ("cat app.log | grep node | sort", "app.log"),
        ("python3 report.py app.log", "app.log"),
        ("awk 1 < app.log", "app.log"),
        ("gzip logs/messages", "logs/messages"),
        ("tar czf /tmp/a.tgz .", "app.log"),
        ("du -s .", "data"),
        ("cd ops && sh x.sh", "x.sh"),
        ("cd ops && sh x.sh", "ops/other"),
    ],
)
def test_logs_targets_and_other_files_may_change(bench, command, name):
    bench.put("ops/x.sh")
    bench.put(name, "one")
    before = file_fingerprints(command, bench.workspace)
    bench.put(name, "one two")
    assert file_fingerprints(command, bench.workspace) == before


def test_nothing_out_of_reach_is_witnessed(make, home):
    bench = make(read=[home])
    notes = bench.neighbour()
    (bench.put("a").parent / "link").symlink_to(home / "config.toml")
    command = f"cat link ../../sayso.db {notes} {home} {home}/* ../*/notes /bin/sh"
    assert file_fingerprints(command, bench.workspace) == {}


def test_a_link_that_is_pointed_elsewhere_changes_the_witnesses(bench):
    link, seen = bench.folder / "x.sh", []
    for name in "ab":
        target = bench.put(name, "same")
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        seen.append(file_fingerprints("sh x.sh", bench.workspace))
    assert seen[0] != seen[1]


def test_files_past_the_bounds_still_count(bench, monkeypatch):
    monkeypatch.setattr(module, "FILES", 3)
    monkeypatch.setattr(module, "HASHED", 2)
    for name in ("a/1", "a/2", "a/3", "a/4", "z.sh"):
        bench.put(name, "one")
    seen = [file_fingerprints("cp -r a b; sh z.sh", bench.workspace)]
    assert list(seen[0]) == ["z.sh", "a/1", "a/2", module.OTHERS]
    for name in ("a/4", "z.sh"):
        bench.put(name, "longer")
        seen.append(file_fingerprints("cp -r a b; sh z.sh", bench.workspace))
    assert seen[0] != seen[1] != seen[2]


@pytest.mark.parametrize("filler", ["true && " * 3000, "echo " + "$(" * 500 + ")" * 500 + ";"], ids=len)
def test_a_long_or_deep_line_is_still_read(bench, filler):
    bench.put("x.sh")
    assert "x.sh" in file_fingerprints(f"{filler} sh x.sh", bench.workspace)


PIECES = ["cd ", "a", "/", "..", "*", "[", "'", '"', "$(", ")", "<<", ">", "\n", " ", "\\", "&&", "é", "$'"]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_line_gives_a_steady_answer(bench, line):
    bench.put("a/a")
    found = file_fingerprints(line, bench.workspace)
    assert found == file_fingerprints(line, bench.workspace)
