"""Whether a source is a description and nothing more."""

import functools
import io
import mmap
import pickle
import socket
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from zarrow.lazy._protocol import Description, Source

_PLAIN = (str, bytes, int, float, complex, type(None), range, np.dtype, np.generic)


def validate_source(source: Source) -> None:
    """Check a source's description, and that it can be sent to another process. Opens nothing.

    Raises `TypeError` or `ValueError`, naming the field: for an open handle, a lambda, a closure
    or anything else that doesn't pickle, and for a shape, type or chunks that make no sense.
    """
    Description(source)
    name = type(source).__name__
    if (fault := next(_faults(source, name, {}), None)) is not None:
        raise TypeError(f"{fault}. A source holds only what is needed to open its data")
    if (failure := _pickling_failure(source)) is not None:
        raise TypeError(f"{name} can't be pickled: {failure}") from failure


def fields(value: object) -> dict[str, Any]:
    """An object's attributes, whether in slots or in a dictionary."""
    state = object.__getstate__(value) if _has_slots(value) else getattr(value, "__dict__", None)
    parts = state if isinstance(state, tuple) else (state,)
    return {name: field for part in parts if isinstance(part, dict) for name, field in part.items()}


def is_open(value: object) -> bool:
    """Whether `value` is known to be an open file, socket or connection."""
    if isinstance(value, socket.socket):
        return value.fileno() >= 0
    if not callable(getattr(value, "close", None)) or isinstance(value, type):
        return False
    library = type(value).__module__.partition(".")[0]
    if library == "h5py":
        return bool(value)
    if library == "sqlite3":
        try:
            return getattr(value, "connection", value).total_changes >= 0  # type: ignore[attr-defined,no-any-return]
        except Exception:
            return False
    return getattr(value, "closed", None) is False and not isinstance(value, io.BytesIO)


def _has_slots(value: object) -> bool:
    return bool(getattr(type(value), "__slots__", None)) and not isinstance(value, tuple | dict)


def _is_handle(value: object) -> bool:
    if isinstance(value, np.memmap | mmap.mmap) or is_open(value):
        return True
    if type(value).__module__.startswith("h5py."):
        return bool(value)
    is_source = hasattr(value, "open") and hasattr(value, "fingerprint")
    return hasattr(type(value), "fetch") and hasattr(type(value), "__exit__") and not is_source


def _faults(value: Any, path: str, seen: dict[int, object]) -> Iterator[str]:
    if isinstance(value, _PLAIN) or id(value) in seen:
        return
    nested = bool(seen)
    seen[id(value)] = value  # Keeps it alive, so that its identity stays its own.
    if nested and _is_handle(value):
        yield f"{path} is an open handle ({type(value).__name__})"
    elif isinstance(value, types.FunctionType) and "<" in value.__qualname__:
        yield f"{path} is {_kind_of_function(value)}; use a function at a module's top level"
    else:
        yield from _hidden_handles(value, path)
        parts = _parts(value)
        for suffix, part in parts or ():
            yield from _faults(part, path + suffix, seen)
        if parts is None and (failure := _pickling_failure(value)) is not None:
            yield f"{path} can't be pickled ({failure})"


def _kind_of_function(function: types.FunctionType) -> str:
    if function.__name__ == "<lambda>":
        return "a lambda"
    return "a closure" if function.__closure__ else "a local function, as closures are"


def _hidden_handles(value: object, path: str) -> Iterator[str]:
    """A source mustn't hold a handle even if it keeps that out of its pickle."""
    if hasattr(type(value), "open") and hasattr(value, "fingerprint"):
        for name, field in fields(value).items():
            if _is_handle(field):
                yield f"{path}.{name} is an open handle ({type(field).__name__})"


def _parts(value: Any) -> list[tuple[str, Any]] | None:
    """What a pickle of `value` holds, each with its path; None if that can't be told."""
    if isinstance(value, dict):
        return [(f"[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return [(f".{name}", item) for name, item in zip(value._fields, value, strict=True)]
    if isinstance(value, list | tuple | set | frozenset):
        return [(f"[{place}]", item) for place, item in enumerate(value)]
    if isinstance(value, functools.partial):
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if isinstance(value, types.MethodType):
        return [(".__self__", value.__self__)]
    kind: Any = type(value)
    custom = (
        kind.__reduce__ is not object.__reduce__ or kind.__reduce_ex__ is not object.__reduce_ex__
    )
    if custom or isinstance(value, type | types.FunctionType | types.ModuleType):
        return None
    try:
        state = fields(value) if kind.__getstate__ is object.__getstate__ else value.__getstate__()
    except Exception:
        return None
    if not isinstance(state, dict) or not state:
        return None
    return [(f".{name}", field) for name, field in state.items()]


class _Discard:
    def write(self, data: bytes, /) -> None:
        pass


def _pickling_failure(value: object) -> Exception | None:
    try:
        # Large buffers are handed to the callback instead of being copied.
        pickle.dump(value, _Discard(), protocol=5, buffer_callback=lambda buffer: None)
    except Exception as error:
        return error
    return None
