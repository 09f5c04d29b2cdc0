"""The colours of charts and pages. They stay distinct on light and dark themes, and with colour blindness."""

from rooflight.analysis.results import Category

COLOURS: dict[Category, str] = {
    "bandwidth": "#ee5528",
    "compute": "#3a82d6",
    "slow": "#b02090",
    "overhead": "#e0c672",
    "unknown": "#8d9199",
}
NAMES: dict[Category, str] = {
    "bandwidth": "Bandwidth-bound",
    "compute": "Compute-bound",
    "slow": "Slow kernel",
    "overhead": "Overhead-bound",
    "unknown": "Unknown",
}
SYMBOLS: dict[Category, str] = {
    "bandwidth": "circle",
    "compute": "square",
    "slow": "triangle-down",
    "overhead": "diamond",
    "unknown": "x",
}

ACCENT = "#7c66e3"  # for anything that is not a verdict
BETTER = "#1f9e89"
WORSE = "#d1508f"
NEUTRAL = "#7d8492"  # text and lines, where the page's own colour is not known
TRANSPARENT = "rgba(0, 0, 0, 0)"
FAINT = "rgba(125, 132, 146, 0.18)"


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def colour_of(category: Category, highlight: bool = False) -> str:
    """Returns a verdict's colour. With `highlight`, every colour but that of bandwidth-bound is faded."""
    return faded(COLOURS[category], 0.2) if highlight and category != "bandwidth" else COLOURS[category]


def text_colour_on(category: Category) -> str:
    """Returns a text colour that can be read on a verdict's colour."""
    return "#2b2410" if category == "overhead" else "#ffffff"
