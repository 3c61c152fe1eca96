"""The spellings of metadata that real writers use, and the errors for impossible ones."""

import json
import math

import pytest

import zarrow
from support.arrays import v2_document, v3_document, write_array, write_files

DATA = bytes([1, 2, 3, 4])


def test_json_as_python_and_windows_write_it(tmp_path):
    attributes = {"nan": math.nan, "inf": [-math.inf], "text": "Zoë NaN", "huge": 10**40}
    text = json.dumps(v3_document(attributes=attributes), ensure_ascii=False, indent=1)
    write_files(tmp_path, {"zarr.json": "\ufeff" + text.replace("\n", "\r\n")})
    assert repr(dict(zarrow.open(tmp_path).attrs)) == repr(attributes)


def test_a_lone_surrogate_in_an_attribute(tmp_path):
    write_array(tmp_path, v3_document(attributes={"name": "a\udc80"}))
    assert zarrow.open(tmp_path).attrs["name"] == "a\udc80"


@pytest.mark.parametrize(
    ("document", "key"),
    [
        (v2_document(dtype=">u1", filters=[], extra={"any": 1}), "0.0"),
        (v2_document(dimension_separator="/"), "0/0"),
        (v2_document(dimension_separator=None), "0.0"),
        ({k: v for k, v in v2_document().items() if k not in ("fill_value", "filters")}, "0.0"),
        (v3_document(), "c/0/0"),
        (v3_document(chunk_key_encoding="default", codecs=["bytes"]), "c/0/0"),
        (v3_document(chunk_key_encoding={"name": "v2"}), "0.0"),
        (
            v3_document(chunk_key_encoding={"name": "v2", "configuration": {"separator": "/"}}),
            "0/0",
        ),
        (v3_document(later={"must_understand": False}, storage_transformers=[]), "c/0/0"),
        (v3_document(attributes=[], dimension_names=None), "c/0/0"),
    ],
)
def test_harmless_variations(tmp_path, document, key):
    square = v2_document((2, 2)) if document["zarr_format"] == 2 else v3_document((2, 2))
    shapes = {name: square[name] for name in ("shape", "chunks", "chunk_grid") if name in square}
    write_array(tmp_path, document | shapes, {key: DATA})
    assert zarrow.open(tmp_path)[...].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "files",
    [
        {"zarr.json": v3_document(dimension_names=["x"])},
        {".zarray": v2_document(), ".zattrs": {"_ARRAY_DIMENSIONS": ["x"]}},
        {".zarray": v2_document(_NCZARR_ARRAY={"dimrefs": ["/g/x"]})},
        {".zarray": v2_document(), ".zattrs": {"_nczarr_array": {"dimension_references": ["/x"]}}},
    ],
)
def test_dimension_names(tmp_path, files):
    assert zarrow.open(write_files(tmp_path, files)).dimension_names == ("x",)


@pytest.mark.parametrize(("document", "key"), [(v2_document(()), "0"), (v3_document(()), "c")])
def test_no_dimensions(tmp_path, document, key):
    array = zarrow.open(write_array(tmp_path, document, {key: b"\x09"}))
    assert (array[()], array[...].shape, array[None].tolist()) == (9, (), [9])


def test_an_empty_array_may_have_chunks_of_length_zero(tmp_path):
    array = zarrow.open(write_array(tmp_path, v2_document((0, 6))))
    assert (array.chunks, array[...].shape, list(array.iter_chunks())) == ((0, 6), (0, 6), [])


def shard(chunk_shape, index_codecs=("bytes",)):
    inner = {"chunk_shape": chunk_shape, "codecs": ["bytes"], "index_codecs": index_codecs}
    return [{"name": "sharding_indexed", "configuration": inner}]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (v2_document(shape=(-1,)), "'shape'"),
        (v2_document(chunks=(0,)), "has a zero"),
        (v2_document(chunks=(2, 2)), "differ in rank"),
        (v2_document(order="Z"), "'order'"),
        (v2_document(dimension_separator="-"), "separator"),
        (v2_document(dtype=4), "data type"),
        (v2_document(filters=[{}]), "'id'"),
        (v3_document((2**40, 2**40), (1, 1)), "overflows"),
        (v3_document(node_type="tree"), "'node_type'"),
        (v3_document(codecs=[]), "array-to-bytes"),
        (v3_document(codecs=["zstd", "bytes"]), "must come after"),
        (v3_document(codecs=["bytes", "bytes"]), "can't come after"),
        (v3_document(codecs=[{"name": "transpose", "configuration": {"order": [1]}}]), "permutat"),
        (v3_document(codecs=shard([3])), "doesn't divide"),
        (v3_document(codecs=shard([2], ["bytes", "zstd"])), "fixed size"),
        (v3_document(data_type="string", fill_value=""), "variable-length"),
        (v3_document(dimension_names=["x", "y"]), "'dimension_names'"),
    ],
)
def test_impossible_metadata_names_the_file_and_the_cause(tmp_path, document, words):
    with pytest.raises(zarrow.MetadataError, match=words) as caught:
        zarrow.open(write_array(tmp_path, document))
    assert caught.value.key in ("zarr.json", ".zarray")
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize(
    "changes",
    [
        {"novel": {"name": "x"}},
        {"storage_transformers": [{"name": "novel"}]},
        {"chunk_grid": {"name": "novel"}},
        {"chunk_key_encoding": {"name": "novel"}},
    ],
)
def test_an_extension_that_must_be_understood_is_refused(tmp_path, changes):
    with pytest.raises(zarrow.UnsupportedError, match="novel"):
        zarrow.open(write_array(tmp_path, v3_document(**changes)))
