"""Renders the HTML panels in templates/. They escape all that they are given, so a model's text stays text."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from rooflight import units
from rooflight.advice.finding import Finding
from rooflight.analysis.results import Analysis
from rooflight.views import facts, tiles
from rooflight.views.palette import COLOURS, NAMES


@cache
def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


def panel(macro: str, *arguments: Any) -> Markup:
    body = getattr(template("panels.html").module, macro)(*arguments)
    # The last two classes keep a notebook's MathJax off any $ in a name.
    return Markup('<div class="rl tex2jax_ignore mathjax_ignore">{}</div>').format(body)


def overview(analysis: Analysis, findings: Sequence[Finding]) -> Markup:
    """The answer, the findings and the warnings: what a notebook's display and the HTML export open with."""
    run = analysis.run
    return panel("overview", analysis, facts.title(run), facts.chips(run), tiles.headline(analysis), findings)


def styled(*parts: Markup) -> str:
    """Panels that bring their style with them, as a notebook needs."""
    return "".join([style(), *parts])


def style() -> Markup:
    return Markup(f"<style>{template('style.css').render()}</style>")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rooflight.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"ms": units.ms, "percent": units.percent}
    environment.globals |= {"COLOURS": COLOURS, "NAMES": NAMES}
    return environment
