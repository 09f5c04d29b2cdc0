"""The Providers page says where its ceilings come from, and speaks of controls."""

import re

from rooflight.backends.registry import PROVIDERS
from rooflight.measure.ceilings import measure
from rooflight.measure.ceilings.cached import Measured
from tests.workbench.forms import Forms


def test_cached_ceilings_are_said_to_be_so_and_can_be_measured_anew(monkeypatch, empty_home):
    peaks = iter([*[400.0] * 4, *[300.0] * 4])  # for four dtypes, twice

    def synthetic_peak(context, dtype):
        return Measured({"peak": next(peaks)}, machine_was_busy=True)

    monkeypatch.setattr(measure, "_measure_peak", synthetic_peak)
    monkeypatch.setattr(measure, "_measure_memory", lambda context, emulated: Measured({}))
    forms = Forms().visit("providers")
    for button, peak, origin in (
        ("Measure ceilings", 400, "Measured on"),
        ("Measure ceilings", 400, "Cached ceilings were used. The oldest was measured on"),
        ("Measure anew", 300, "Measured on"),
    ):
        assert re.search(rf"fp32\s+{peak}\s.*{origin} \d{{4}}-\d\d-\d\d at", forms.press(button).text, re.DOTALL)
    assert "busy machine" in forms.text and "--" not in forms.text


def test_no_provider_advises_a_flag():
    assert "--" not in Forms().visit("providers").text
    for provider in PROVIDERS.values():
        assert all("--" not in str(provider.explain_unusable("It failed.", absent)) for absent in (True, False))
    assert "“Device”" in str(PROVIDERS["webgpu"].explain_unusable("It failed.", absent=False))
