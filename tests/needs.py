"""What to do when a test needs something that this machine lacks."""

import os

import pytest


def missing(reason):
    """Skips the test, except under .ci/run, which installs everything and so must not skip."""
    if os.environ.get("ROOFLIGHT_TESTS_NO_SKIP"):
        pytest.fail(reason)
    pytest.skip(reason)
