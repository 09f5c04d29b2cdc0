import os
import tempfile

import pytest
from hypothesis import settings

from rooflight.records import diagnostics
from tests.brief_probes import brief_probes, brief_probes_for_openvino  # noqa: F401 (fixtures)
from tests.in_process import in_process  # noqa: F401 (a fixture)
from tests.needs import missing

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def rooflight_home(tmp_path_factory):
    """One home for the whole session, so that samples are built and ceilings measured once.

    The measuring lock is in the temporary folder. With one of its own, a session waits for no other.
    """
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        patch.setenv("TMPDIR", temporary)
        patch.setattr(tempfile, "tempdir", temporary)
        patch.setenv("ROOFLIGHT_HOME", str(home))
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        patch.setenv("OPENVINO_TELEMETRY_OPTOUT", "1")
        patch.setenv("ORT_INTRA_OP_NUM_THREADS", "1")  # more would spin on the cores of the tests beside this one
        patch.setenv("UV_COMPILE_BYTECODE", "0")  # an environment that is used once needs little of its code
        yield home


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOFLIGHT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def minilm():
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:
        missing(f"MiniLM could not be downloaded: {error}")


@pytest.fixture(autouse=True)
def python_wording(monkeypatch):
    """A test that starts a front end in this process must not leave its words for settings to the next test."""
    monkeypatch.setattr(diagnostics, "_name_setting", diagnostics.python_argument)
