"""Everything public says what it is."""

import importlib
import inspect
import pkgutil
from functools import cached_property

import pytest

import zarrow

MODULES = ["zarrow"] + [
    module.name
    for module in pkgutil.walk_packages(zarrow.__path__, "zarrow.")
    if "._" not in module.name
]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("zarrow")


def public_things(module):
    """Yield the module, its functions and classes, and their methods and properties."""
    yield module.__name__, module.__doc__
    for name in getattr(module, "__all__", None) or dir(module):
        thing = getattr(module, name)
        if name.startswith("_") or not callable(thing) or not is_ours(thing):
            continue
        yield name, thing.__doc__
        for owner in filter(is_ours, thing.__mro__ if inspect.isclass(thing) else ()):
            for member, value in vars(owner).items():
                is_code = inspect.isroutine(value) or isinstance(value, property | cached_property)
                if is_code and not member.startswith("_"):
                    yield f"{name}.{member}", inspect.getdoc(getattr(thing, member))


@pytest.mark.parametrize("name", MODULES)
def test_public_things_have_docstrings(name):
    things = dict(public_things(importlib.import_module(name)))
    assert [name for name, doc in things.items() if not (doc or "").strip()] == []


def test_the_search_reaches_methods_properties_and_late_imports():
    found = dict(public_things(zarrow)).keys()
    assert {
        "open",
        "ZarrArray.read",
        "ZarrArray.shape",
        "ZarrStore.open",
        "ZarrVcf.select",
    } <= found
