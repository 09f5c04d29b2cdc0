"""Warns of the options that a runtime would silently ignore.

None is refused: a newer runtime may know it, and one request may name several providers.
"""

from collections.abc import Collection, Iterator

from rooflight.backends.provider import OWN_OPTIONS, SESSION_PREFIXES, Provider
from rooflight.errors import suggest
from rooflight.records.diagnostics import Diagnostic, diagnostic

_PROVIDER_ENTRIES = "ep."  # Each provider, and each plug-in, defines its own.


def option_warnings(provider: Provider, keys: Collection[str]) -> Iterator[Diagnostic]:
    entries, options = provider.backend.session_entries, provider.option_names
    for key in keys:
        if not key.startswith(SESSION_PREFIXES):
            if options is not None and key not in options and key not in OWN_OPTIONS:
                yield _unknown(provider, key, [*options, *entries])
        elif not entries:
            yield diagnostic(
                "option-ignored",
                "'{key}' is a session option of ONNX Runtime, so {provider} ignores it. Leave it out of {--option}.",
                key=key,
                provider=provider.title,
            )
        elif key not in entries and not key.startswith(_PROVIDER_ENTRIES):
            yield _unknown(provider, key, entries)


def _unknown(provider: Provider, key: str, known: Collection[str]) -> Diagnostic:
    return diagnostic(
        "unknown-option",
        "{provider} is not known to have an option '{key}', and ignores one that it does not have. {suggestion}",
        provider=provider.title,
        key=key,
        suggestion=suggest(key, known),
    )
