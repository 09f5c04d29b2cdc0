"""The settings that stop a runtime's threads from spinning between calls."""

from rooflight.backends.provider import Backend
from rooflight.backends.tuning import Tweak
from rooflight.execution.worker.target import Target

_SESSION_ENTRIES = {
    "no spinning": ("session.intra_op.allow_spinning", "0"),
    "spinning only during calls": ("session.force_spinning_stop", "1"),
}


def less_spinning(backend: Backend, target: Target) -> list[Tweak]:
    """Lists those that the backend has and the target does not use yet. One thread has no other to wait for."""
    if target.threads == 1:
        return []
    entries = [
        Tweak(name, options={key: value})
        for name, (key, value) in _SESSION_ENTRIES.items()
        if key in backend.session_entries and target.config.get(key) != value
    ]
    return [*entries, Tweak("1 thread", threads=1)] if target.on_cpu else entries
