"""Values as JSON with their arrays beside it, and as one safetensors file. Nothing is pickled."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo
from safetensors import SafetensorError

from alphatune.frozen import Frozen

Arrays = Mapping[str, NDArray[Any]]
Fingerprints = dict[int, tuple[str, NDArray[Any]]]
"""Arrays with their fingerprints, by the arrays' identity."""
Value = TypeVar("Value", bound=Frozen)

_JSON = "json"
_name_of = cache(str)
"""NumPy takes longer to name a dtype than a small array takes to hash."""


def _look_up(value: object, info: ValidationInfo) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return value
    arrays: Arrays = info.context or {}
    if not isinstance(value, str) or value not in arrays:
        raise ValueError("names an array that was not sent")
    return arrays[value]


def _set_aside(array: NDArray[Any], info: SerializationInfo) -> str:
    # Keyed by identity, so that an array which a value holds twice is stored once.
    seen: dict[int, tuple[str, NDArray[Any]]] = info.context if info.context is not None else {}
    return seen.setdefault(id(array), (str(len(seen)), array))[0]


Array = Annotated[NDArray[Any], PlainValidator(_look_up), PlainSerializer(_set_aside)]
"""A field that holds an array. In JSON it is the array's name."""


def encode(value: Frozen) -> tuple[str, dict[str, NDArray[Any]]]:
    seen: dict[int, tuple[str, NDArray[Any]]] = {}
    return value.model_dump_json(context=seen), dict(seen.values())


def decode(kind: type[Value], text: str | bytes, arrays: Arrays) -> Value:
    return kind.model_validate_json(text, context=arrays)


def fingerprint(array: NDArray[Any]) -> str:
    hashed = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    return f"{_name_of(array.dtype)} {list(array.shape)} {hashed}"


def fingerprints(arrays: Iterable[NDArray[Any]]) -> Fingerprints:
    return {id(array): (fingerprint(array), array) for array in arrays}


def spell_out(value: Frozen, known: Fingerprints | None = None) -> tuple[str, dict[str, NDArray[Any]]]:
    """Like `encode`, with each array named by its fingerprint. `known` spares hashing an array twice."""
    known, arrays = {} if known is None else known, encode(value)[1].values()
    known |= fingerprints(array for array in arrays if id(array) not in known)
    return value.model_dump_json(context=known), dict(known[id(array)] for array in arrays)


def digest(value: Frozen) -> str:
    """The SHA-256 of the value's JSON, with each array's fingerprint in place of its name."""
    return hashlib.sha256(spell_out(value)[0].encode()).hexdigest()


def pack(value: Frozen) -> bytes:
    text, arrays = encode(value)
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous | {_JSON: np.frombuffer(text.encode(), np.uint8)})


def unpack(kind: type[Value], data: bytes) -> Value:
    """Raises ValueError for anything but a packed `kind`."""
    try:
        arrays = safetensors.numpy.load(data)
        text = arrays.pop(_JSON).tobytes()
    except (SafetensorError, KeyError) as error:
        raise ValueError(f"not a packed {kind.__name__}: {error}") from error
    return decode(kind, text, arrays)
