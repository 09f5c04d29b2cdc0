"""History's tables of runs and of results. What is ticked is kept by id, so it stays ticked when the rows shift."""

from collections.abc import Sequence
from typing import Any, TypeVar

import pandas as pd
import streamlit as st

from rooflight import units
from rooflight.api import history
from rooflight.api.types import Entry, ResultEntry
from rooflight_app.workbench.opened import local_time

Listed = TypeVar("Listed", Entry, ResultEntry)

_TICKED = "ticked ids"
_ORIGINS = {"here": "here", "run file": "elsewhere (run file)", "trace": "elsewhere (trace)"}
_CHARACTER_PX, _PADDING_PX = 7, 32


def runs(entries: Sequence[Entry]) -> list[Entry]:
    """Shows the runs, and returns those that are ticked."""
    columns = {
        "First input": [entry.first_input for entry in entries],
        "Latency (ms)": pd.Series([entry.latency_ms for entry in entries], dtype=float),
        "Measured": [f"on {entry.machine}" if entry.machine else _ORIGINS[history.origin(entry)] for entry in entries],
    }
    return _show(entries, {}, columns, {"Latency (ms)": st.column_config.NumberColumn(format="%.2f")})


def results(entries: Sequence[ResultEntry]) -> list[ResultEntry]:
    """Shows the results, and returns those that are ticked."""
    columns = {
        "Outcome": [entry.headline for entry in entries],
        "Sizes": ["; ".join(entry.sizes) for entry in entries],
        "Warnings": [len(entry.warnings) for entry in entries],
    }
    return _show(entries, {"Kind": [entry.kind for entry in entries]}, columns, {})


def untick_all() -> None:
    st.session_state.pop(_TICKED, None)


def _show(
    entries: Sequence[Listed], first: dict[str, Any], last: dict[str, Any], formats: dict[str, Any]
) -> list[Listed]:
    ids = [entry.id for entry in entries]
    key = f"history {hash(tuple(ids))}"  # A tick names a row of the list that the user saw, and of no later one.
    names: list[str] = [entry.label or entry.model or entry.id for entry in entries]
    columns = first | {"Name": names}
    if any(entry.label for entry in entries):
        columns["Model"] = [entry.model for entry in entries]
    columns |= {
        "When": [local_time(entry) for entry in entries],
        "Provider": [entry.provider for entry in entries],
        "Dtype": [entry.dtype for entry in entries],
    }
    if any(entry.problem for entry in entries):
        columns["Why it does not open"] = [entry.problem or "" for entry in entries]

    def note_ticks() -> None:
        st.session_state[_TICKED] = {ids[row] for row in st.session_state[key]["selection"]["rows"]}

    ticked_rows = [row for row, each in enumerate(ids) if each in st.session_state.get(_TICKED, ())]
    st.session_state[key] = {"selection": {"rows": ticked_rows}}
    name_px = _PADDING_PX + _CHARACTER_PX * max(map(len, ["Name", *names]))
    st.dataframe(
        pd.DataFrame(columns | last),
        key=key,
        hide_index=True,
        placeholder=units.UNKNOWN,
        column_config=formats | {"Name": st.column_config.TextColumn(width=name_px)},
        on_select=note_ticks,
    )
    return [entries[row] for row in ticked_rows]
