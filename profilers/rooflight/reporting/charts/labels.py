"""Places labels on a log-log chart so that they keep clear of each other and of the marks."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

# About the size at which such a chart is drawn. The browser decides the real one.
_WIDTH_PX, _HEIGHT_PX, _LETTER_PX, _LINE_PX = 1050, 370, 6.4, 15
Box = tuple[float, float, float, float]  # its centre, then half its width and height


@dataclass
class Plane:
    left: float
    right: float
    bottom: float
    top: float
    labels: list[dict[str, Any]] = field(default_factory=list)  # Plotly annotations
    taken: list[Box] = field(default_factory=list)

    def keep_clear(self, x: float, y: float, radius_px: float) -> None:
        self.taken.append((*self._pixels(x, y), radius_px, radius_px))

    def write(
        self,
        text: str,
        spots: Sequence[tuple[float, float]],
        sides: Sequence[str],
        colour: str | None,
        gap_px: float = 1,
        always: bool = False,
    ) -> None:
        """At the first spot and side ("above", "below left", ...) that is free. With none, only if `always`."""
        half = len(re.sub("<[^>]*>", "", re.sub("&[^;]*;", "x", text))) * _LETTER_PX / 2, _LINE_PX / 2
        options = []
        for x, y in spots:
            for side in sides:
                across, up = ("right" in side) - ("left" in side), ("above" in side) - ("below" in side)
                at_x, at_y = self._pixels(x, y)
                box = at_x + across * (gap_px + half[0]), at_y + up * (gap_px + half[1]), *half
                options.append((box, x, y, across, up))
        free = [option for option in options if self._is_free(option[0])]
        for box, x, y, across, up in (free or options * always)[:1]:
            self.taken.append(box)
            anchors = {
                "xanchor": ("right", "center", "left")[across + 1],
                "yanchor": ("top", "middle", "bottom")[up + 1],
            }
            place = {"x": math.log10(x), "y": math.log10(y), "xshift": across * gap_px, "yshift": up * gap_px}
            self.labels.append(
                {"text": text, "showarrow": False, "font": {"size": 13, "color": colour}} | anchors | place
            )

    def _pixels(self, x: float, y: float) -> tuple[float, float]:
        across, up = math.log(x / self.left, self.right / self.left), math.log(y / self.bottom, self.top / self.bottom)
        return across * _WIDTH_PX, up * _HEIGHT_PX

    def _is_free(self, box: Box) -> bool:
        x, y, width, height = box
        inside = width <= x <= _WIDTH_PX - width and height <= y <= _HEIGHT_PX - height
        return inside and all(abs(x - a) >= width + w or abs(y - b) >= height + h for a, b, w, h in self.taken)
