"""Makes the memory probes brief, for tests that need ceilings and do not check their figures."""

import pytest

from rooflight.measure.ceilings import memory

all_trials = memory.memory_trials


def brief_trials(*arguments):
    """Gives the same probes with a DRAM footprint of 32 MiB, and almost no time for repeats."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "dram_footprint", lambda largest_cache: 32 << 20)
        return [trial._replace(seconds=0.005) for trial in all_trials(*arguments)]


@pytest.fixture
def brief_probes(monkeypatch):
    monkeypatch.setattr(memory, "memory_trials", brief_trials)


@pytest.fixture(scope="session", autouse=True)
def brief_probes_for_openvino():
    """OpenVINO takes seconds to compile a DRAM probe. The CPU provider's stay whole, for the tests of verdicts."""

    def trials(provider, *arguments):
        return (brief_trials if provider.name.startswith("openvino") else all_trials)(provider, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "memory_trials", trials)
        yield
