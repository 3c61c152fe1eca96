"""64-bit integer arrays that never wrap around or round."""

from zarrow._integers.arrays import Int64Array, UInt64Array, checked, require_checkable

__all__ = ["Int64Array", "UInt64Array", "checked", "require_checkable"]
