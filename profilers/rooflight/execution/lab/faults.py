"""The errors for a hub or a member that cannot be reached."""

from collections.abc import Sequence

from rooflight.errors import RooflightError
from rooflight.execution.lab.key import Key


class HubUnreachable(RooflightError):
    def __init__(self, key: Key) -> None:
        super().__init__(
            "lab-hub-unreachable",
            "The lab's hub does not answer at {hub}. Start it with `rooflight lab start`, and check that no firewall "
            "closes its port.",
            hub=key.hub,
        )


class HubLost(RooflightError):
    def __init__(self, key: Key) -> None:
        super().__init__(
            "lab-hub-lost",
            "The connection to the lab's hub at {hub} was lost. Start the hub again, and repeat the request. Its "
            "members join again by themselves.",
            hub=key.hub,
        )


def member_lost(names: Sequence[str]) -> RooflightError:
    return RooflightError(
        "lab-member-lost",
        "{names} left the lab before this was measured: the member was stopped, crashed or lost its connection. "
        "Check it with `rooflight lab list`, and repeat the request.",
        names=" and ".join(names) if len(names) <= 2 else f"Too many of {', '.join(names)}",
    )
