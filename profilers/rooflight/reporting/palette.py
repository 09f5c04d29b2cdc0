"""One colour for each verdict, everywhere. All of them hold on light and on dark, and under colour blindness."""

from rooflight.analysis.results import Bound

COLOURS: dict[Bound, str] = {"bandwidth": "#ee5528", "compute": "#3a82d6", "overhead": "#e0c672", "unknown": "#8d9199"}
NAMES: dict[Bound, str] = {
    "bandwidth": "Bandwidth-bound",
    "compute": "Compute-bound",
    "overhead": "Overhead-bound",
    "unknown": "Unknown",
}
SYMBOLS: dict[Bound, str] = {"bandwidth": "circle", "compute": "square", "overhead": "diamond", "unknown": "x"}

ACCENT = "#7c66e3"  # for all that is not a verdict
BETTER = "#1f9e89"
WORSE = "#d1508f"
INK = "#7d8492"  # text and lines, where the page's own colour is not known
CLEAR = "rgba(0, 0, 0, 0)"
FAINT = "rgba(125, 132, 146, 0.18)"


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def colour_of(bound: Bound, highlight: bool = False) -> str:
    """With `highlight`, everything that is not bandwidth-bound steps back."""
    return faded(COLOURS[bound], 0.2) if highlight and bound != "bandwidth" else COLOURS[bound]


def text_on(bound: Bound) -> str:
    return "#2b2410" if bound == "overhead" else "#ffffff"
