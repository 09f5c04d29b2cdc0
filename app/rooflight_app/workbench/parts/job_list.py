"""Shows above every page the jobs that the page itself does not: those running, and those that ended unseen."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from rooflight.errors import Cancelled, RooflightError
from rooflight_app.workbench import browser, jobs
from rooflight_app.workbench.jobs import Job
from rooflight_app.workbench.parts import progress, ui


@contextmanager
def above_page(title: str) -> Iterator[None]:
    """Keeps the list's place while the page is drawn, and then fills it."""
    place = st.container(key="job-list")
    progress.start_page(title)
    yield
    progress.finish_page()
    listed = [job for job in jobs.all_jobs() if job not in progress.on_this_page() and _is_listed(job)]
    with place:
        # Only the list is redrawn, so that a job's ending does not close a dialog or disturb typing.
        st.fragment(_show, run_every=progress.POLL_S if any(job.running for job in listed) else None)(listed)


def _is_listed(job: Job) -> bool:
    """Anyone may cancel a running job, as it holds up the machine. Its ending is told to the browser that began it."""
    if job.running:
        return True
    if not job.links and not job.error and job.origin == progress.here():
        job.seen = True  # The page shows what it made.
    return not job.seen and job.browser == browser.identity()


def _show(listed: list[Job]) -> None:
    for job in listed:
        if job.running or not job.seen:
            with st.container(border=True):
                if job.running:
                    progress.bar(job, f"listed {job.key}")
                else:
                    _ending(job)


def _ending(job: Job) -> None:
    def dismiss() -> None:
        job.seen = True

    kind = "failure" if isinstance(job.error, RooflightError) else "note"
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("message", _describe_ending(job), kind, job.title)
        origin = [job.origin] if job.origin and not job.error else []
        for link in job.links or origin:
            if st.button(link.label, key=f"{link.label} {job.key}", type="primary"):
                progress.open_link(job, link)
        st.button("Dismiss", key=f"dismiss {job.key}", on_click=dismiss)


def _describe_ending(job: Job) -> str:
    if not job.error:
        return "Finished."
    if isinstance(job.error, Cancelled) and job.links:
        return "Cancelled. What had finished is stored."
    return str(job.error)
