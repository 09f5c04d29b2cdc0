"""Renders the HTML panels in templates/. Every argument is escaped, so text from a model is never read as HTML."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup, escape

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.results import Analysis
from rooflight.records.diagnostics import Diagnostic
from rooflight.reporting import facts, tiles
from rooflight.reporting.findings import locations
from rooflight.reporting.palette import COLOURS, NAMES
from rooflight.reporting.reproduce import suggested_command
from rooflight.reporting.verdicts import SHORT_NAMES


@cache
def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


def panel(macro: str, *arguments: Any) -> Markup:
    """Renders one macro of templates/panels.html."""
    body = getattr(template("panels.html").module, macro)(*arguments)
    # The last two classes stop a notebook's MathJax from reading a $ in a name as maths.
    return Markup('<div class="rl tex2jax_ignore mathjax_ignore">{}</div>').format(body)


def overview(analysis: Analysis, findings: Sequence[Finding]) -> Markup:
    """Renders the summary, findings and warnings with which a notebook's display and the HTML export begin."""
    run = analysis.run
    return panel("overview", analysis, facts.title(run), facts.chips(run), tiles.summary(analysis), findings)


def styled(*parts: Markup) -> str:
    """Joins panels and includes their style sheet, which a notebook does not otherwise have."""
    return "".join([style(), *parts])


def style() -> Markup:
    return Markup(f"<style>{template('style.css').render()}</style>")


def _commands(text: str | Diagnostic) -> Markup:
    """Shows Rooflight commands in backticks as code. Other backticks may be part of a name, so they stay."""
    return Markup(re.sub(r"`(rooflight [^`]*)`", r"<code>\1</code>", str(escape(str(text)))))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rooflight.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"ms": units.ms, "percent": units.percent, "commands": _commands}
    environment.globals |= {
        "COLOURS": COLOURS,
        "NAMES": NAMES,
        "SHORT_NAMES": SHORT_NAMES,
        "locations": locations,
        "suggested_command": suggested_command,
    }
    return environment
