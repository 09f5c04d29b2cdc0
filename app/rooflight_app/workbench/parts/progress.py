"""Starts a job from a page, and shows its progress."""

import itertools
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

import streamlit as st

from rooflight.api.types import Control
from rooflight_app.workbench import jobs, routes
from rooflight_app.workbench.parts import ui

_POLL_S = 1.0  # each redraw takes CPU time from the measurement


def begin(slot: str, title: str, work: Callable[[Control], Any]) -> None:
    """Starts a job under a new key, which goes into the URL as `slot`, and redraws the page."""
    key = f"{slot}-{secrets.token_hex(5)}"
    routes.remember(slot, key)
    begin_as(key, title, work)


def begin_as(key: str, title: str, work: Callable[[Control], Any]) -> None:
    """Starts a job under a key that the page can work out again by itself, and redraws the page."""
    jobs.start(key, title, work)
    st.rerun()


def key_in(slot: str) -> str:
    key = routes.recall(slot) or ""
    return key if key.startswith(f"{slot}-") else ""


def exists(key: str) -> bool:
    return jobs.find(key) is not None


def running(key: str) -> bool:
    job = jobs.find(key)
    return job is not None and job.running


def outcome(key: str, place: str = "page") -> Any:
    """Returns the job's result. Until there is one, it shows the progress or the failure, and returns None."""
    job = jobs.find(key)
    if job is None:
        return None
    if job.running:
        _watch(job, f"{place} {key}", itertools.count())
        return None
    if job.error:
        ui.failure(job.error)
    return job.result


@st.fragment(run_every=_POLL_S)
def _watch(job: jobs.Job, key: str, draws: Iterator[int]) -> None:
    if not job.running:
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        stage = "Cancelling" if job.cancel.is_set() else job.stage
        ui.panel("progress", job.title, stage, job.done, time.monotonic() - job.started)
        st.button("Cancel", key=f"cancel {key}", on_click=job.cancel.set, disabled=job.cancel.is_set())
    # Waiting between polls shows the result at once. The first draw must not wait: the rest of the page follows it.
    if next(draws) and job.ended.wait(_POLL_S * 0.8):
        st.rerun()
