"""Lists the sizes and values to assume, in the order in which they are tried."""

from typing import NamedTuple

from rooflight.models.inputs.sizes import SizeOrigin


class Guess(NamedTuple):
    """Holds one set of assumptions. Its size fields are named after the values of `axes.AxisMeaning`."""

    batch: int = 1
    sequence: int = 128
    image: int = 224
    features: int = 64  # the height and width of a latent or a feature map
    frames: int = 16
    audio: int = 80_000  # five seconds at 16 kHz
    choice: int = 0  # which value to try for a switch, or for an input that is compared with constants
    safe_values: bool = False  # integers are zero, a valid index in any table, and optionals are empty
    copies: tuple[SizeOrigin, ...] = ("given", "preset")  # the sizes that other axes of their kind take over


GUESSES = (
    Guess(),
    # Some position tables end at 77.
    Guess(sequence=64, image=256, features=32, frames=8, audio=16_000, choice=1, copies=("given", "preset", "static")),
    # Streaming models take chunks.
    Guess(sequence=32, image=384, features=56, frames=32, audio=512, safe_values=True),
    Guess(sequence=256, image=512, features=128, audio=480_000, choice=2, copies=()),
    Guess(sequence=1, image=640, features=7, audio=256, choice=1, safe_values=True),
    # Unnamed axes may have to agree.
    Guess(batch=32, sequence=32, image=32, features=32, frames=32, safe_values=True, copies=()),
)
