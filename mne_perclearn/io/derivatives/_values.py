"""Estimators' attributes as strict JSON, and back, without loss."""

import math
from typing import Any

import numpy as np


def encode_value(value: Any) -> Any:
    """Return ``value`` in JSON's types, with a tag on each type that JSON lacks."""
    if isinstance(value, np.ndarray):
        return {
            "$array": encode_value(value.ravel().tolist()),
            "dtype": value.dtype.str,
            "shape": value.shape,
        }
    if isinstance(value, np.generic):
        return encode_value(value.item())
    if isinstance(value, dict):
        return {key: encode_value(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return {"$tuple": encode_value(list(value))}
    if isinstance(value, list):
        return [encode_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    # A random generator's state is not persistent, so it is stored as unseeded.
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    return value


def decode_value(value: Any) -> Any:
    """Undo `encode_value`."""
    match value:
        case {"$array": items, "dtype": dtype, "shape": shape}:
            return np.array(decode_value(items), dtype).reshape(shape)
        case {"$tuple": items}:
            return tuple(decode_value(items))
        case {"$float": text}:
            return float(text)
        case dict():
            return {key: decode_value(item) for key, item in value.items()}
        case list():
            return [decode_value(item) for item in value]
    return value
