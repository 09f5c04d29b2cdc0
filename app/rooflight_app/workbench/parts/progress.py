"""Starts a job from a page, and shows its progress there. `job_list` shows it on the other pages."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import streamlit as st

from rooflight.api.types import Control
from rooflight_app.workbench import browser, jobs, routes
from rooflight_app.workbench.jobs import Job, Link
from rooflight_app.workbench.parts import ui

POLL_S = 1.0  # Each redraw takes CPU time from the measurement.


def begin(form: str, title: str, steps: jobs.Steps) -> None:
    """Starts the job of one of this browser's forms, and redraws the page, where `follow` shows it."""
    job = _new_job(key_in(form), title)
    _on_last_page().add(jobs.start(job, partial(job.take_steps, steps)))
    st.rerun()


def begin_as(key: str, title: str, work: Callable[[Control], Any]) -> None:
    """Starts a job under a key that the page can work out again by itself, and redraws the page."""
    jobs.start(_new_job(key, title), work)
    st.rerun()


def key_in(form: str) -> str:
    return f"{form}-{browser.identity()}"


def running(key: str) -> bool:
    job = jobs.find(key)
    return job is not None and job.running


def outcome(key: str, place: str = "page") -> Any:
    """Returns the job's result. Until there is one, it shows the progress or the failure, and returns None."""
    job = jobs.find(key)
    if job is None:
        return None
    on_this_page().add(job)
    if job.running:
        _watch(job, f"{place} {key}", itertools.count())
        return None
    job.seen = True
    if job.error:
        ui.failure(job.error)
    return job.result


def follow(form: str, content: object, place: str = "page") -> bool:
    """Shows the progress of a form's job, and opens its result for a user who has waited there.

    Args:
        form: The name that `begin` was given.
        content: What the form holds. A failure is shown until that changes, or until the user leaves the page.
        place: It tells apart two places on one page that show the same job.

    Returns:
        Whether the job is running.
    """
    job = jobs.find(key_in(form))
    if job is None:
        return False
    if job.running:
        on_this_page().add(job)
        _watch(job, f"{place} {job.key}", itertools.count())
        return True
    waited = job in _on_last_page()
    if job.links:  # `job_list` offers the links that are not opened here.
        if waited and not job.error:
            _on_last_page().remove(job)
            open_link(job, job.links[-1])
    elif not job.seen or (waited and st.session_state.get(f"failed {form}") == content):
        st.session_state[f"failed {form}"] = content
        outcome(job.key)
    return False


def open_link(job: Job, link: Link) -> None:
    """Goes to one of a finished job's results. The job stays listed until all of them have been opened."""
    job.links = [each for each in job.links if each != link]
    job.seen = not job.links
    routes.go(link.page, **link.query)


def bar(job: Job, key: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        stage = "Cancelling" if job.cancel.is_set() else job.stage
        ui.panel("progress", job.title, stage, job.done, time.monotonic() - job.started)
        st.button("Cancel", key=f"cancel {key}", on_click=job.cancel.set, disabled=job.cancel.is_set())


def start_page(title: str) -> None:
    st.session_state.update({"page title": title, "jobs on this page": set()})


def finish_page() -> None:
    """Forgets the failures that the user has seen and left. A drawing that a click interrupts never gets here."""
    for job in _on_last_page() - on_this_page():
        if job.error and job.seen and jobs.find(job.key) is job:
            jobs.forget(job.key)
    st.session_state["jobs on last page"] = set(on_this_page())


def on_this_page() -> set[Job]:
    """Returns the jobs that the page has shown in their own places so far."""
    shown: set[Job] = st.session_state.setdefault("jobs on this page", set())
    return shown


def here() -> Link:
    query = {name: st.query_params.get_all(name) for name in st.query_params}
    return Link("Show", st.session_state.get("page title", ""), query)


def _on_last_page() -> set[Job]:
    shown: set[Job] = st.session_state.setdefault("jobs on last page", set())
    return shown


def _new_job(key: str, title: str) -> Job:
    return Job(key, title, browser.identity(), here())


@st.fragment(run_every=POLL_S)
def _watch(job: Job, key: str, draws: Iterator[int]) -> None:
    if not job.running:
        st.rerun()
    bar(job, key)
    # Waiting between polls shows the result at once. The first draw must not wait: the rest of the page follows it.
    if next(draws) and job.ended.wait(POLL_S * 0.8):
        st.rerun()
