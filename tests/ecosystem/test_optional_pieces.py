"""Extras, progress bars and HTML."""

import subprocess
import sys

import numpy as np
import pytest
import zarr

import zarrow
from zarrow import _html
from zarrow._extras import require


@pytest.fixture
def array(tmp_path):
    zarr.create_array(tmp_path / "<b>", data=np.arange(100), chunks=(10,))
    return zarrow.open(tmp_path / "<b>")


@pytest.fixture
def cohort():
    return zarrow.ZarrVcf.open(zarrow.example("cohort.vcz.zip"))


@pytest.mark.parametrize(
    ("package", "extra", "use"),
    [
        ("dask", "dask", lambda array, cohort: array.to_dask()),
        ("dask", "dask", lambda array, cohort: array.lazy().to_dask()),
        ("tqdm", "progress", lambda array, cohort: array.read(progress=True)),
        ("pyarrow", "arrow", lambda array, cohort: cohort.to_arrow()),
    ],
)
def test_a_missing_extra_names_the_command(monkeypatch, array, cohort, package, extra, use):
    for name in [name for name in sys.modules if name.startswith(f"{package}.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf'pip install "?{package}.*"\.\[{extra}\]"'):
        use(array, cohort)


def test_a_broken_package_keeps_its_own_error(monkeypatch, tmp_path):
    (tmp_path / "half_installed.py").write_text("import its_missing_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="its_missing_dependency"):
        require("half_installed", "all")


def test_importing_zarrow_loads_no_extra():
    code = "import sys, zarrow; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "zarrow._zarrow" in loaded
    assert not loaded & {"dask", "xarray", "pyarrow", "tqdm", "numcodecs", "asyncio", "argparse"}


def test_a_bar_is_drawn_only_when_asked_for(array, cohort, capsys):
    array.read()
    assert capsys.readouterr() == ("", "")
    for work in (
        array.read,
        cohort.variant_stats,
        lambda progress: zarrow.as_zarr(array, progress=progress),
    ):
        work(progress=True)
        out, err = capsys.readouterr()
        assert out == ""
        assert "100%" in err


def test_html_is_escaped():
    html = _html.table("<t>", {"<k>": "a & <v>"})
    assert all(text in html for text in ("&lt;t&gt;", "&lt;k&gt;", "a &amp; &lt;v&gt;"))


def test_notebooks_get_html(array, cohort):
    for thing in (array, array.store, cohort, zarrow.open(zarrow.example("cohort.vcz.zip"))):
        assert "<table" in thing._repr_html_()
    assert "&lt;b&gt;" in array._repr_html_()
    assert "<b>" not in array._repr_html_()
