"""Helpers for errors and warnings."""

import inspect
import warnings


def name_some(names: list[str]) -> str:
    """Quote the first few names."""
    shown = ", ".join(repr(name) for name in names[:10])
    return shown if len(names) <= 10 else f"{shown} and {len(names) - 10} more"


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside zarrow."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("zarrow."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
