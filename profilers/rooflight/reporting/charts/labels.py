"""Places labels on a log-log chart so that they overlap neither each other nor the points."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# These sizes are estimates, because the browser decides the real ones.
_CHART_WIDTH_PX, _CHART_HEIGHT_PX = 1050, 370
_CHARACTER_WIDTH_PX, _LINE_HEIGHT_PX = 6.4, 15

Direction = tuple[int, int]  # from a point to its label, as steps to the right and upwards
ABOVE, BELOW, LEFT, RIGHT = (0, 1), (0, -1), (-1, 0), (1, 0)
ABOVE_LEFT, BELOW_LEFT, BELOW_RIGHT = (-1, 1), (-1, -1), (1, -1)
_X_ANCHORS = {-1: "right", 0: "center", 1: "left"}
_Y_ANCHORS = {-1: "top", 0: "middle", 1: "bottom"}


class Box(NamedTuple):
    """A rectangle in pixels, given by its centre."""

    x: float
    y: float
    half_width: float
    half_height: float

    def overlaps(self, other: "Box") -> bool:
        return (
            abs(self.x - other.x) < self.half_width + other.half_width
            and abs(self.y - other.y) < self.half_height + other.half_height
        )


@dataclass
class LabelLayout:
    """The labels of one chart. The four edges are in the chart's own units."""

    left: float
    right: float
    bottom: float
    top: float
    annotations: list[dict[str, Any]] = field(default_factory=list)  # for Plotly
    occupied: list[Box] = field(default_factory=list)

    def reserve(self, x: float, y: float, radius_px: float) -> None:
        """Keeps later labels away from a point."""
        self.occupied.append(Box(*self._to_pixels(x, y), radius_px, radius_px))

    def place(
        self,
        text: str,
        points: Sequence[tuple[float, float]],
        directions: Sequence[Direction],
        colour: str | None = None,
        gap_px: float = 1,
        force: bool = False,
    ) -> None:
        """Puts a label at the first point and direction with room. Without room it is left out, unless `force`d."""
        visible_text = re.sub("<[^>]*>", "", re.sub("&[^;]*;", "x", text))  # an entity is one character, a tag none
        half_width, half_height = len(visible_text) * _CHARACTER_WIDTH_PX / 2, _LINE_HEIGHT_PX / 2
        candidates = []
        for x, y in points:
            x_px, y_px = self._to_pixels(x, y)
            for dx, dy in directions:
                box = Box(
                    x_px + dx * (gap_px + half_width), y_px + dy * (gap_px + half_height), half_width, half_height
                )
                candidates.append((box, x, y, dx, dy))
        free = [candidate for candidate in candidates if self._is_free(candidate[0])]
        if not free and not force:
            return
        box, x, y, dx, dy = (free or candidates)[0]
        self.occupied.append(box)
        self.annotations.append(
            {
                "text": text,
                "showarrow": False,
                "font": {"size": 13, "color": colour},
                "x": math.log10(x),
                "y": math.log10(y),
                "xanchor": _X_ANCHORS[dx],
                "yanchor": _Y_ANCHORS[dy],
                "xshift": dx * gap_px,
                "yshift": dy * gap_px,
            }
        )

    def _to_pixels(self, x: float, y: float) -> tuple[float, float]:
        x_fraction = math.log(x / self.left, self.right / self.left)
        y_fraction = math.log(y / self.bottom, self.top / self.bottom)
        return x_fraction * _CHART_WIDTH_PX, y_fraction * _CHART_HEIGHT_PX

    def _is_free(self, box: Box) -> bool:
        fits_across = box.half_width <= box.x <= _CHART_WIDTH_PX - box.half_width
        fits_upright = box.half_height <= box.y <= _CHART_HEIGHT_PX - box.half_height
        return fits_across and fits_upright and not any(box.overlaps(other) for other in self.occupied)
