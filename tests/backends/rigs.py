"""Real provider wheels, installed by the product itself into a home of the module's own."""

import os
from contextlib import contextmanager

import pytest

from rooflight.backends.install import install
from rooflight.execution.control import Control
from tests.needs import missing


@contextmanager
def installed(tmp_path_factory, name, wheel=None):
    if not os.environ.get("ROOFLIGHT_TESTS_INSTALL"):
        missing("it downloads provider wheels; set ROOFLIGHT_TESTS_INSTALL=1, as .ci/rigs does")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROOFLIGHT_HOME", str(tmp_path_factory.mktemp("home")))
        if name == "webgpu":
            if not (driver := os.environ.get("ROOFLIGHT_TESTS_VULKAN")):
                missing("WebGPU needs the software Vulkan driver that .ci/rigs installs")
            patch.setenv("VK_DRIVER_FILES", driver)
        yield install(name, Control(), wheel)
