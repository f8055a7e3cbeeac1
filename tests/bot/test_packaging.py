import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_the_migrations_and_presets_and_no_tests(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    for pattern in ("runtime/store/migrations/**/*.py", "runtime/policy/presets/*.toml"):
        wanted = {path.relative_to(ROOT).as_posix() for path in ROOT.glob(pattern)}
        assert wanted
        assert wanted <= names
    assert "sayso_evals/disk-full.toml" in names
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {
        "bot",
        "hosts",
        "runtime",
        "sayso_evals",
    }
