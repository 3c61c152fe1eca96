"""A node's attributes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from zarrow._node import Node


class Attributes(dict[str, Any]):
    """A dictionary that stores each change to it. A copy is a plain dictionary.

    Changing a list or dictionary inside it stores nothing: assign to the key again.
    """

    __slots__ = ("_node",)

    def __init__(self, node: Node[Any]) -> None:
        super().__init__(node._handle.location.attributes())
        self._node = node

    def _change(self, remove: list[str] | None, values: Mapping[str, Any]) -> None:
        self._node._change_attributes(remove, values)
        stored = self._node._handle.location.attributes()
        super().clear()
        super().update(stored)

    def __setitem__(self, key: str, value: Any) -> None:
        self._change([], {key: value})

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __ior__(self, other: Any) -> Self:  # type: ignore[override, misc]
        self.update(other)
        return self

    def update(self, *others: Any, **values: Any) -> None:
        """Set several attributes, in one write."""
        self._change([], dict(*others, **values))

    def setdefault(self, key: str, default: Any = None) -> Any:
        """Return the attribute `key`, having set it to `default` if it is absent."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str, *default: Any) -> Any:
        """Remove the attribute `key`, and return it."""
        if key not in self:
            return super().pop(key, *default)
        value = self[key]
        self._change([key], {})
        return value

    def popitem(self) -> tuple[str, Any]:
        """Remove the last attribute, and return it with its key."""
        key, _ = dict(self).popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        """Remove every attribute."""
        self._change(None, {})

    def asdict(self) -> dict[str, Any]:
        """Return a plain dictionary."""
        return dict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
