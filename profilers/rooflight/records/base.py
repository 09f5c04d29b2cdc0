"""What all records share."""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Immutable, and serialisable to JSON. Make a changed copy with `msgspec.structs.replace`.

    Stored runs leave defaults out, so a released default must never change.
    """
