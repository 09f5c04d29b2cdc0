from streamlit.testing.v1 import AppTest

from rooflight.api import checkups
from rooflight.experiments.doctor.checkups import store
from rooflight.records.checkup import Check, Checkup
from rooflight_app.workbench import jobs

SCRIPT = """
from rooflight.records.spec import RunSpec
from rooflight_app.workbench.parts import doctor
doctor.show(RunSpec("", "cpu"), "doctor-test")
"""


def synthetic_checkup(ok, day):
    check = Check("cpu", "waiting", ok, "It said <img src=x>.", "" if ok else "replayed times")
    return Checkup("cpu", "Synthetic CPU", "Runtime 1", f"2026-01-0{day}T00:00:00+00:00", (check,), device_ids=("",))


def html_of(app):
    assert not app.exception
    return " ".join(each.proto.body for each in app.get("html"))


def test_it_shows_the_stored_failure_as_text_and_then_the_new_pass(empty_home, monkeypatch):
    monkeypatch.setattr(checkups, "examine", lambda spec, control: store(synthetic_checkup(True, 2)))
    store(synthetic_checkup(False, 1))
    app = AppTest.from_string(SCRIPT, default_timeout=60).run()
    assert "waiting: do not trust replayed times." in html_of(app) and "<img" not in html_of(app)
    assert "cpu on Synthetic CPU (Runtime 1)" in app.code[0].value

    app.button[0].click().run()
    assert jobs.find("doctor-test").ended.wait(60)
    assert "checks passed" in html_of(app.run()) and "do not trust" not in html_of(app)
    jobs.forget("doctor-test")
