"""The kernels that are selected on the Results page. The URL holds all of it, so Back and a reload restore it.

`op` is the kernel whose detail is shown. `group` and `kernels` name the block that it was selected in, if any.
`whole` says that the block was selected, and no kernel of it yet. `detail=closed` keeps the drawer shut.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import streamlit as st

from rooflight.api.types import Analysis, KernelResult
from rooflight.reporting.blocks import Block, View
from rooflight_app.workbench import routes

_PARAMETERS = ("op", "group", "kernels", "whole", "detail")
_MAX_NAME_LENGTH = 300


@dataclass(frozen=True)
class Selection:
    block: Block
    member: KernelResult
    whole: bool
    shows_detail: bool

    @property
    def kernels(self) -> tuple[int, ...]:
        return self.block.group.kernels if self.whole else (self.member.index,)


def current(analysis: Analysis) -> Selection | None:
    """Returns what the URL selects, or None if it names no kernel of this run."""
    index = routes.one_of("op", range(len(analysis.kernels)), None)
    if index is None:
        return None
    view, name = View(analysis), st.query_params.get("group")
    indices = _unpack(st.query_params.get("kernels", ""), len(analysis.kernels))
    block = view.together(name, indices) if name and index in indices else view.alone(index)
    return Selection(
        block, analysis.kernels[index], "whole" in st.query_params, st.query_params.get("detail") != "closed"
    )


def select(block: Block | None) -> None:
    """Selects a block, and opens its detail."""
    if block is None:
        return
    slowest = max(block.members, key=lambda result: result.time_ms or 0)
    if block.group.name == slowest.label:
        _replace(op=slowest.index)
    else:
        name = block.group.name[:_MAX_NAME_LENGTH]
        _replace(op=slowest.index, group=name, kernels=_pack(block.group.kernels), whole=1)


def select_kernels(analysis: Analysis, name: str, indices: Sequence[int]) -> None:
    """Selects one kernel, or several under a name, such as those of a module."""
    view = View(analysis)
    if indices:
        select(view.alone(indices[0]) if len(indices) == 1 else view.together(name, indices))


def select_member(index: int | None) -> None:
    """Narrows the selection to one kernel of its block. None widens it to the whole block again."""
    if index is None:
        routes.update(whole=1)
    else:
        routes.update(op=index, whole=None)


def open_detail() -> None:
    routes.update(detail=None)


def close_detail() -> None:
    routes.update(detail="closed")


def clear() -> None:
    _replace()


def widget_key(name: str) -> str:
    """Returns a key that changes with the selection. A chart then forgets its last click, which can be made again."""
    return " ".join([name, *(st.query_params.get(each, "") for each in ("run", "op", "detail"))])


def _replace(**values: object) -> None:
    routes.update(**dict.fromkeys(_PARAMETERS) | values)


def _pack(indices: Iterable[int]) -> str:
    """Encodes kernels as a compressed bit mask, as a list of thousands would not fit in a URL."""
    mask = sum(1 << index for index in set(indices))
    packed = zlib.compress(mask.to_bytes(mask.bit_length() // 8 + 1, "little"))
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def _unpack(text: str, count: int) -> list[int]:
    """Decodes the kernels of a run that has `count` of them. A damaged link names none."""
    try:
        mask = zlib.decompressobj().decompress(base64.urlsafe_b64decode(f"{text}=="), count // 8 + 1)
    except (ValueError, zlib.error):
        return []
    return [index for index in range(min(count, 8 * len(mask))) if mask[index // 8] >> index % 8 & 1]
