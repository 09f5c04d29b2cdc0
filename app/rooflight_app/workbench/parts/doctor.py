"""The button that checks Rooflight's method on a device, and what the check found."""

from datetime import datetime
from functools import partial

import streamlit as st

from rooflight.api import checkups, lab
from rooflight.records.checkup import Checkup
from rooflight.records.spec import RunSpec
from rooflight.reporting import doctor_report
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import machine_picker, progress, ui

_HINT = "Checks that outputs, times, verdicts and ceilings can be trusted on this device. It takes about a minute."


def show(spec: RunSpec, key: str) -> None:
    """Shows the latest checkup of a device, here or on a member of the lab, and the button that makes a new one."""
    found: Checkup | None = progress.outcome(key)
    if progress.running(key):
        return
    # A provider that did not start has no stored checkup. The stored one may be newer, from the command line.
    stored = machine_picker.findings_of(spec.on).checkup_of(spec) if spec.on else checkups.latest_checkup(spec)
    known = filter(None, [stored, found])
    latest = max(known, key=lambda checkup: checkup.created, default=None)
    if latest:
        _show_checkup(latest)
    label = "Run the doctor again" if latest else "Run the doctor"
    if st.button(label, key=f"doctor {key}", size="small", icon=":material/stethoscope:", help=_HINT):
        examine = lab.examine if spec.on else checkups.examine
        progress.begin_as(key, f"Checking {machine_picker.provider_label(spec)}", partial(examine, access.permit(spec)))


def _show_checkup(checkup: Checkup) -> None:
    """Shows the outcome and each failure, with every check and the text for a bug report one click away."""
    all_passed = all(check.ok for check in checkup.checks)
    kind = "failure" if checkup.failures else "success" if all_passed else "warning"
    failures = [
        f"{check.name}: do not trust {check.distrust}." if check.distrust else check.detail
        for check in checkup.failures
    ]
    ui.panel("message", "\n".join([doctor_report.headline(checkup), *failures]), kind, "Doctor")
    with st.expander("Each check"):
        when = datetime.fromisoformat(checkup.created).astimezone()
        ui.panel("soft", f"Checked on {when:%Y-%m-%d at %H:%M}. {doctor_report.conditions(checkup)}")
        rows = [
            {
                "Check": check.name,
                "Result": doctor_report.OUTCOMES[check.ok],
                "Detail": doctor_report.explanation(check),
            }
            for check in checkup.checks
        ]
        ui.panel("table", rows)
        ui.panel("soft", "To copy into a bug report:")
        st.code(str(doctor_report.DoctorReport([checkup])), language=None, height=120)
