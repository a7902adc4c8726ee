"""MessagePack serialization of stages and shard results. Pickle is not used."""

from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa
from pydantic import BaseModel

# A type that MessagePack lacks is encoded as a list that starts with one of these tags.
ARRAY, STRINGS, INSTANCE, FROZENSET = (msgpack.ExtType(code, b"") for code in range(4))


def serialize_value(value: object) -> bytes:
    """Serialize JSON values, frozensets, NumPy and Arrow string arrays, dataclasses and models."""
    packed: bytes = msgpack.packb(value, default=_encode_value)
    return packed


def deserialize_value(data: bytes) -> Any:
    """Restore a value from `serialize_value`. Tuples become lists."""
    return msgpack.unpackb(data, list_hook=_decode_list)


def get_class_path(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def get_fields(value: Any) -> dict[str, Any]:
    """Return the fields of a dataclass or a pydantic model, without copying their values."""
    if isinstance(value, BaseModel):
        return dict(value)
    return {field.name: getattr(value, field.name) for field in fields(value)}


def create_instance(class_path: str, field_values: dict[str, Any]) -> Any:
    """Instantiate a dataclass or model of the core package; raise TypeError for other classes."""
    module, _, name = class_path.rpartition(".")
    if module.startswith("clusterproof."):
        cls = getattr(import_module(module), name)
        if isinstance(cls, type) and (is_dataclass(cls) or issubclass(cls, BaseModel)):
            return cls(**field_values)
    raise TypeError(f"{class_path} is not a dataclass or model of the clusterproof package")


def _encode_value(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        raw_bytes = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [ARRAY, value.dtype.str, value.shape, raw_bytes.data]
    if isinstance(value, pa.StringArray):
        return [STRINGS, value.to_pylist()]
    if isinstance(value, frozenset):
        return [FROZENSET, sorted(value)]
    return [INSTANCE, get_class_path(value), get_fields(value)]


def _decode_list(items: list[Any]) -> Any:
    tag = items[0] if items else None
    if not isinstance(tag, msgpack.ExtType):
        return items
    if tag == ARRAY:
        # The copy is writable. numba would recompile every kernel for a read-only array.
        return np.frombuffer(items[3], items[1]).reshape(items[2]).copy()
    if tag == STRINGS:
        return pa.array(items[1], pa.string())
    if tag == FROZENSET:
        return frozenset(items[1])
    return create_instance(*items[1:])
