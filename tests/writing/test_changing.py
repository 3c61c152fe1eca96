"""Resizing, attributes, stale handles and consolidated metadata."""

import copy
import json
import pickle

import numpy as np
import pytest
import zarr

import zarrow
from support.backends import make_store, read_folder
from support.oracles import assert_both_read, by_zarr, chunk_keys, contents, document

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
LAYOUTS = [{"chunks": 3}, {"chunks": 3, "zarr_format": 2}, {"chunks": 2, "shards": 4}]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("size", [10, 60])
@pytest.mark.parametrize("shrinker", ["zarrow", "zarr-python", "an editor"])
def test_regrown_cells_hold_the_fill_value(tmp_path, layout, size, shrinker):
    array = zarrow.as_zarr(np.ones((size, size), "i1"), tmp_path, fill_value=-1, **layout)
    if shrinker == "zarrow":
        array.resize((5, 1))
        assert len(chunk_keys(array.store)) == 2
        grower = zarr.open_array(tmp_path, mode="r+")
    elif shrinker == "zarr-python":
        zarr.open_array(tmp_path, mode="r+").resize((5, 1))
        grower = array
    else:
        path = tmp_path / ("zarr.json" if array.zarr_format == 3 else ".zarray")
        path.write_text(json.dumps(document(path) | {"shape": [5, 1]}))
        grower = array
    grower.resize((size, 1))
    grower.resize((size, size))
    want = np.full((size, size), -1, "i1")
    want[:5, :1] = 1
    assert_both_read(tmp_path, want)


def test_growing_a_vast_sparse_array_touches_only_what_is_stored():
    array = zarrow.create_array(shape=(10**8, 10**8), dtype="u1", chunks=10)
    array[5, 5] = array[-1, -1] = 1
    array.resize((10**9, 7))
    assert chunk_keys(array.store) == ["c/0/0"]
    assert array.store.stats().requests < 50


def test_resizing_on_a_server_that_cant_list(tmp_path, serve):
    zarrow.as_zarr(np.ones(80, "u1"), tmp_path, chunks=1)
    server = serve(tmp_path, webdav=True)
    server.on("", lambda handler: handler.answer(405, b""), when=lambda r: r.method == "PROPFIND")
    zarrow.open(server.url, mode="r+").resize(2)
    assert sorted(read_folder(tmp_path)) == ["c/0", "c/1", "zarr.json"]


def test_a_wrong_resize_or_append_changes_nothing():
    array = zarrow.as_zarr(np.ones((2, 3), "u1"))
    before = contents(array.store)
    for attempt in [
        lambda: array.resize(5),
        lambda: array.resize((-1, 3)),
        lambda: array.resize((2**62, 2**62)),
        lambda: array.append(np.ones((2, 2))),
        lambda: array.append(np.ones(3)),
        lambda: array.append(np.ones((2, 3)), axis=2),
        lambda: array.append([[1, 2, 256]]),
    ]:
        with pytest.raises(ValueError, match=r"shape|axis|fit"):
            attempt()
    assert (array.shape, contents(array.store)) == ((2, 3), before)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stale_handle_undoes_nothing(tmp_path, layout):
    first = zarrow.as_zarr([1, 2], tmp_path, **layout)
    second, third = (zarrow.open(tmp_path, mode="r+") for _ in range(2))
    first.append([3])
    first.attrs["a"] = 1
    second[:] = 7
    second.attrs["b"] = 2
    first.attrs["c"] = 3
    assert third.append([4]) == (4,)
    assert by_zarr(tmp_path).tolist() == [7, 7, 3, 4]
    assert zarrow.open(tmp_path).attrs == {"a": 1, "b": 2, "c": 3}

    first.resize(1)
    third[0] = 8
    with pytest.raises(zarrow.StaleSourceError, match="resized"):
        third[[0, 3, 1]] = 9
    assert by_zarr(tmp_path).tolist() == [8]


def test_a_handle_cant_write_to_what_replaced_its_array():
    root = zarrow.create_group()
    old = zarrow.as_zarr([1, 2], root, "a")
    zarrow.as_zarr([0.5, 1.5], root, "a", overwrite=True)
    for attempt in (
        lambda: old.__setitem__(..., 0),
        lambda: old.resize(1),
        lambda: old.append([1]),
    ):
        with pytest.raises(zarrow.StaleSourceError, match="replaced"):
            attempt()
    root.remove("a")
    for attempt in (lambda: old.__setitem__(..., 1), lambda: old.attrs.update(a=1)):
        with pytest.raises(zarrow.NotFoundError):
            attempt()
    assert list(contents(root.store)) == ["zarr.json"]


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("name", ["", "array"])
def test_attributes_are_a_dictionary_that_writes_through(tmp_path, zarr_format, name):
    root = zarrow.create_group(tmp_path, zarr_format=zarr_format)
    node, model = root.add_array(name, shape=1, dtype="u1") if name else root, {}
    attrs = node.attrs
    for change in [
        lambda d: d.__setitem__("a", [1, {"é": None}]),
        lambda d: d.update({"b": 2.0}, c=10**40, d=float("inf")),
        lambda d: d.setdefault("b", 3),
        lambda d: d.setdefault("e", "\0literal:1"),
        lambda d: d.__ior__({"f": True}),
        lambda d: d.pop("b"),
        lambda d: d.pop("absent", 5),
        lambda d: d.__delitem__("a"),
        lambda d: d.popitem(),
        lambda d: d.clear(),
    ]:
        assert change(attrs) == change(model)
        assert attrs == node.attrs == model == dict(zarr.open(tmp_path / name, mode="r").attrs)
        assert json.dumps(attrs) == json.dumps(model)
    node.attrs = {"x": 1}
    node.attrs |= {"y": 2}
    assert zarrow.open(tmp_path / name).attrs == {"x": 1, "y": 2}
    for duplicate in (copy.copy, copy.deepcopy, dict.copy, lambda d: pickle.loads(pickle.dumps(d))):
        assert type(duplicate(node.attrs)) is dict


def test_attributes_that_couldnt_be_read_back_are_refused():
    root, deep = zarrow.create_group(attrs={"a": 1}), []
    for _ in range(98):
        deep = [deep]
    for values, error in [
        ({"b": {1, 2}}, TypeError),
        ({2: 1}, TypeError),
        ({"b": deep}, ValueError),
    ]:
        with pytest.raises(error):
            root.attrs.update(values)
    with pytest.raises(KeyError):
        del root.attrs["b"]
    assert root.attrs == zarrow.open(root.store).attrs == {"a": 1}


def test_a_change_keeps_what_else_is_in_the_document(tmp_path):
    zarrow.as_zarr([1], tmp_path, attrs={"nan": float("nan")})
    extension = {"future": {"must_understand": False, "n": 10**30}}
    (tmp_path / "zarr.json").write_text(json.dumps(document(tmp_path / "zarr.json") | extension))
    array = zarrow.open(tmp_path, mode="r+")
    array.resize(2)
    array.attrs["k"] = 1
    assert document(tmp_path / "zarr.json")["future"] == extension["future"]
    assert '"nan": NaN' in (tmp_path / "zarr.json").read_text()


def described(group):
    members = {"": group, **dict(group.members(max_depth=None))}
    return {
        name: (getattr(node, "shape", None), dict(node.attrs)) for name, node in members.items()
    }


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("consolidator", ["zarrow", "zarr-python"])
def test_consolidated_metadata_follows_in_every_ancestor(tmp_path, zarr_format, consolidator):
    root = zarrow.create_group(tmp_path, zarr_format=zarr_format)
    for name in ("g/h/a", "g/hh/a", "k/a"):
        zarrow.as_zarr([1, 2], root, name)
    for path in (tmp_path / "g", tmp_path):
        if consolidator == "zarrow":
            zarrow.open(path, mode="r+").consolidate()
        else:
            zarr.consolidate_metadata(path)
    for change in [
        lambda: root["g/h/a"].append([3]),
        lambda: root["g/h/a"].resize(1),
        lambda: root["g/h/a"].attrs.update(a=1),
        lambda: root["g"].attrs.update(b=2),
        lambda: root.attrs.update(c=3),
        lambda: root.add_array("g/h/new/deep/b", shape=5, dtype="u1"),
        # These stores are rooted inside the hierarchy.
        lambda: zarrow.open(tmp_path / "g/h/a", mode="r+").resize(9),
        lambda: zarrow.open((tmp_path / "g").as_uri(), mode="r+").attrs.clear(),
        lambda: zarrow.as_zarr([1], tmp_path / "g/h/c", zarr_format=zarr_format),
        lambda: root.add_group("g/h/new", overwrite=True),
        lambda: root.remove("g/h"),
    ]:
        change()
        for path in (tmp_path / "g", tmp_path):
            copied = zarr.open_group(path, mode="r", use_consolidated=True)
            assert described(copied) == described(
                zarr.open_group(path, mode="r", use_consolidated=False)
            )


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_consolidated_metadata_serves_a_store_that_cant_list(tmp_path, serve, zarr_format):
    root = zarrow.create_group(tmp_path, zarr_format=zarr_format)
    zarrow.as_zarr([1, 2], root, "g/a")
    assert not any(b"consolidated" in data for data in read_folder(tmp_path).values())
    root.consolidate()
    served = zarrow.open(serve(tmp_path).url)
    assert served.children(recursive=True) == [("g", "group"), ("g/a", "array")]
    root.remove("g")
    assert list(root) == list(zarrow.open(serve(tmp_path).url)) == []


def test_consolidated_metadata_above_a_url(bucket_mock, request):
    root = zarrow.create_group(make_store("gcs", {}, request))
    zarrow.as_zarr([1], root, "g/a")
    root.consolidate()
    options = {"endpoint_url": bucket_mock.url, "token": "made-up"}
    zarrow.open(f"{root.store.path}/g/a/", mode="r+", storage_options=options).append([2])
    assert zarrow.open(root.store, mode="r")["g/a"][...].tolist() == [1, 2]
