"""Optional dependencies, imported on first use."""

from importlib import import_module
from types import ModuleType

# What to install, where that isn't the top-level module's name.
_REQUIREMENTS = {"dask": '"dask[array]"'}


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError that says how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # A package that is present but broken has a better message of its own.
        if (error.name or "").partition(".")[0] != package:
            raise
        # zarrow isn't on PyPI, so `pip install zarrow[extra]` would not find this project.
        raise ImportError(
            f"this needs {package}, which is not installed. "
            f"Run: pip install {_REQUIREMENTS.get(package, package)} "
            f'(or, in a checkout of zarrow: pip install ".[{extra}]")',
            name=package,
        ) from error
