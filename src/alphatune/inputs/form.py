"""What a form of input declares.

A form is a folder. Its `__init__.py` declares an `InputForm`, and needs neither rows nor torch. Beside it,
`reading.py` reads a member's inputs, `identity.py` tells copies of a row from other rows, and `graph.py`
prepares the inputs within ONNX if that can be done.
"""

from collections.abc import Callable
from dataclasses import dataclass

from alphatune.schema import Profile
from alphatune.terms.comparison import SchemaPart


@dataclass(frozen=True)
class InputForm:
    package: str
    """The form's folder, as a module's name."""
    agreement: SchemaPart
    allows_shape: Callable[[tuple[int, ...], Profile], bool]
    """Whether a member with this profile should accept inputs of this shape."""
    default_model: str
    bytes_per_input: int
    """The memory that one prepared input occupies."""
    has_graph: bool = True
