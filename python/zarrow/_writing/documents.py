"""Documents as JSON text, which is how they reach the engine."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from zarrow import _zarrow
from zarrow.errors import MetadataError


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUTO":
        plain = value.tolist()
        if not isinstance(plain, np.generic):
            return plain
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} can't be stored as JSON")


def to_text(value: Any, indent: int | None = None) -> str:
    """JSON for `value`, in which NumPy's numbers, strings and arrays count as Python's."""
    return json.dumps(value, default=_plain, indent=indent)


def attributes_text(attributes: Mapping[str, Any] | None) -> str:
    """JSON for a node's attributes."""
    if attributes is None:
        return "{}"
    if not isinstance(attributes, Mapping):
        raise TypeError(f"attrs must be a dictionary, not {type(attributes).__name__}")
    for key in attributes:
        if not isinstance(key, str):
            raise TypeError(f"an attribute's name must be a string, not {key!r}")
    return to_text(dict(attributes))


def blueprint(document: dict[str, Any], attributes: Mapping[str, Any] | None) -> _zarrow.Blueprint:
    """Have the engine check the documents of a node that is yet to be made."""
    try:
        return _zarrow.Blueprint(to_text(document), attributes_text(attributes))
    except MetadataError as error:
        # Nothing is stored yet, so it is the arguments that are wrong.
        raise ValueError(str(error)) from None


def checked_format(zarr_format: Any) -> int:
    """Return 2 or 3, or raise ValueError."""
    if zarr_format not in (2, 3):
        raise ValueError(f"zarr_format must be 2 or 3, not {zarr_format!r}")
    return int(zarr_format)
