import os
import shutil
from pathlib import Path

import pytest

SMALL = {"memory": "60MB", "processes": 20, "scratch": "5MB"}
HOLD = "perl -e '$x = q(x); $x x= {} * 1e6; sleep 300'"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (HOLD.format(200), "60MB of memory (workspace.memory)"),
        (f"for n in 1 2 3 4; do {HOLD.format(25)} & done; wait", "60MB of memory (workspace.memory)"),
        ("for n in $(seq 40); do setsid sleep 300 & done; wait", "20 processes (workspace.processes)"),
        ("head -c 50M /dev/zero > ${TMPDIR:-/tmp}/x", "5MB of scratch space (workspace.scratch)"),
        ("head -c 3M /dev/zero | tee ~/x > $(mktemp)", "5MB of scratch space (workspace.scratch)"),
    ],
)
async def test_a_command_past_a_limit_fails_and_the_result_names_the_limit(sandboxed, line, named):
    result = await sandboxed(**SMALL, timeout="20s").sh(line)
    assert (result.ok, result.note) == (False, f"killed at the limit of {named}")
    assert named in result.text


async def test_shared_memory_pages_and_the_workspace_count_for_no_more_than_they_take(sandboxed):
    forks = "perl -e '$x = q(x); $x x= 25e6; fork; fork; fork; sleep 1; 1 until wait < 0'"
    result = await sandboxed(**SMALL).sh(f"{forks} && head -c 10M /dev/zero > kept")
    assert result.ok, result.text


@pytest.mark.parametrize("line", ["node -e 1", "java -version", "go version"])
async def test_programs_that_reserve_much_memory_start_under_the_defaults(sandboxed, line):
    if not (program := shutil.which(line.split()[0])):
        pytest.skip("the program is not installed")
    folders = [Path(program).parent, Path(os.path.realpath(program)).parents[1]]
    result = await sandboxed(read=folders).sh(line)
    assert result.ok, result.text
