"""SAYSO_TEST_FULL=1 runs the exhaustive form of each test that has a quicker one. `.ci/run` sets it."""

import os

FULL = bool(os.environ.get("SAYSO_TEST_FULL"))
