"""Messages as MessagePack, which holds data and never code.

Besides its own types, a message may hold arrays of numbers and integers of any size. A tuple
arrives as a list, and an array arrives read-only.
"""

from typing import Any

import msgpack
import numpy as np

_ARRAY, _INTEGER = 1, 2
# By the names that travel. NumPy never gets a peer's text, which it would parse.
_DTYPES = {
    each.str: each
    for name in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
    for each in (np.dtype(f"<{name}"), np.dtype(f">{name}"))
}


def encode(message: Any) -> list[memoryview]:
    """In parts, so that a large array is not copied more than it must be."""
    arrays: list[memoryview] = []

    def extended(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
            arrays.append(memoryview(value.tobytes()))
            return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape]))
        if isinstance(value, np.generic):
            return value.item()
        number = value.__index__()
        if -(2**63) <= number < 2**64:
            return number
        return msgpack.ExtType(_INTEGER, number.to_bytes(number.bit_length() // 8 + 1, signed=True))

    body = msgpack.packb(message, default=extended)
    parts = [memoryview(len(body).to_bytes(8)), memoryview(body)]
    for array in arrays:
        if padding := -sum(map(len, parts)) % 8:
            parts.append(memoryview(bytes(padding)))
        parts.append(array)
    return parts


def decode(data: bytes) -> Any:
    """Raises ValueError for anything that `encode` cannot have written."""
    body_end = used = 8 + int.from_bytes(data[:8])

    def extended(code: int, content: bytes) -> Any:
        nonlocal used
        if code == _INTEGER:
            return int.from_bytes(content, signed=True)
        name, shape = msgpack.unpackb(content)
        if code != _ARRAY or name not in _DTYPES:
            raise ValueError("an unknown type")
        used += -used % 8
        array = np.ndarray(shape, _DTYPES[name], data, used)
        used += array.nbytes
        return array

    try:
        message = msgpack.unpackb(
            memoryview(data)[8:body_end], ext_hook=extended, strict_map_key=False
        )
    except (TypeError, OverflowError, msgpack.UnpackException) as error:
        raise ValueError("not a message") from error
    if used != len(data):
        raise ValueError("not of the length that it says")
    return message
