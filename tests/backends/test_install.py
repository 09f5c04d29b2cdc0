"""The choice of a Python for a provider's wheels, by the real uv, among synthetic wheels in a folder."""

import sys
import sysconfig
import zipfile

import pytest

from rooflight.backends import install
from rooflight.errors import RooflightError
from rooflight.execution.control import Control

PLATFORM = sysconfig.get_platform().replace("-", "_").replace(".", "_")


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Gives a function that chooses as under Python 3.14, for a wheel that exists up to a minor version."""
    monkeypatch.setattr(install, "_OWN_MINOR", 14)
    for name, value in {"UV_OFFLINE": "1", "UV_NO_CACHE": "1", "UV_FIND_LINKS": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)

    def choose(last_minor):
        for minor in range(10, last_minor + 1):
            with zipfile.ZipFile(tmp_path / f"synthetic_ep-1-cp3{minor}-cp3{minor}-{PLATFORM}.whl", "w") as wheel:
                wheel.writestr(
                    "synthetic_ep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: synthetic-ep\nVersion: 1"
                )
        return install._choose_python(("synthetic-ep",), tmp_path, Control())

    return choose


def test_our_own_python_is_kept_if_the_wheel_exists_for_it(choose):
    assert choose(last_minor=14) == sys.executable


def test_an_older_python_is_asked_for_if_the_wheel_stops_there(choose):
    assert choose(last_minor=12) == ">=3.11,<3.13"


def test_a_wheel_for_no_python_that_rooflight_runs_on_is_refused(choose):
    with pytest.raises(RooflightError, match=r"nothing was changed.*synthetic-ep"):
        choose(last_minor=10)
