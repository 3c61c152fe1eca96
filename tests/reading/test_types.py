"""Every type, as zarr-python and TensorStore write it, bit for bit."""

import ml_dtypes
import numcodecs
import numpy as np
import pytest
import tensorstore as ts
import zarr
from zarr.codecs import BytesCodec
from zarr.dtype import VariableLengthBytes

import zarrow
from support.arrays import assert_same, random_values, v2_document, v3_document, write_array

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
OTHERS = ["S5", "U7", "V3", "M8[ns]", "M8[10s]", "m8[25ms]", "m8[D]"]
RECORD = [("id", "i4"), ("x", "f8"), ("tag", "S3")]


def check(path, values):
    array = zarrow.open(path)
    assert array.dtype.isnative
    assert_same(array[...], values)
    assert_same(array[::-2, [5, 0, 5]], values[::-2, [5, 0, 5]])


@pytest.mark.parametrize("layout", ["v2 <C", "v2 >F", "v3 <", "v3 > sharded"])
@pytest.mark.parametrize("dtype", NUMBERS + OTHERS)
def test_fixed_size_types(tmp_path, dtype, layout):
    dtype = np.dtype(dtype).newbyteorder(layout[3])
    values = random_values(np.random.default_rng(0), (7, 9), dtype)
    if layout.startswith("v2"):
        options = {"zarr_format": 2, "order": layout[4]}
    else:
        endian = "big" if ">" in layout else "little"
        # zarr-python fails to write shards of raw bytes.
        shards = (6, 8) if "sharded" in layout and dtype.kind != "V" else None
        options = {"serializer": BytesCodec(endian=endian), "shards": shards}
    zarr.create_array(tmp_path, data=values, chunks=(3, 4), **options)
    check(tmp_path, values)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_structures(tmp_path, zarr_format):
    values = random_values(np.random.default_rng(0), (7, 9), RECORD)
    zarr.create_array(tmp_path, data=values, chunks=(3, 4), zarr_format=zarr_format)
    check(tmp_path, values)


def test_nested_structures_of_mixed_byte_order(tmp_path):
    spelled = [["a", ">i2"], ["p", [["x", "<f4"], ["y", ">U2"]], [2]], ["v", ">f8", [2, 3]]]
    dtype = [("a", ">i2"), ("p", [("x", "<f4"), ("y", ">U2")], 2), ("v", ">f8", (2, 3))]
    values = random_values(np.random.default_rng(0), (7, 9), dtype)
    write_array(tmp_path, v2_document((7, 9), dtype=spelled), {"0.0": values.tobytes()})
    check(tmp_path, values)


@pytest.mark.parametrize("options", [{"zarr_format": 2, "order": "F"}, {}, {"shards": (6, 8)}])
@pytest.mark.parametrize("kind", ["T", "O"])
def test_variable_length_types(tmp_path, kind, options):
    values = random_values(np.random.default_rng(0), (7, 9), kind)
    dtype = str if kind == "T" else VariableLengthBytes()
    zarr.create_array(tmp_path, shape=(7, 9), dtype=dtype, chunks=(3, 4), **options)[...] = values
    assert zarrow.open(tmp_path).dtype == values.dtype
    check(tmp_path, values)


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_bfloat16_widens_exactly(tmp_path, driver):
    bits = np.arange(65536, dtype="u2").reshape(256, 256)
    spec = {"driver": driver, "kvstore": f"file://{tmp_path}"}
    stored = ts.open(spec, create=True, dtype=ts.bfloat16, shape=bits.shape).result()
    stored.write(bits.view(ml_dtypes.bfloat16)).result()
    assert zarrow.open(tmp_path).data_type == "bfloat16"
    check(tmp_path, (bits.astype("u4") << 16).view("f4"))


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (v2_document(dtype="<f16"), "float128"),
        (v2_document(dtype="|O", filters=[{"id": "vlen-array", "dtype": "<i4"}]), "list"),
        (v3_document(data_type="float128"), "float128"),
        (v3_document(data_type={"name": "decimal", "configuration": {"scale": 2}}), "decimal"),
        (v3_document(data_type={"name": "optional"}, fill_value=[None]), "optional"),
        (v3_document(data_type="example.plug_in", fill_value={"any": "thing"}), "example.plug_in"),
    ],
)
def test_other_types_open_but_are_never_cast(tmp_path, document, name):
    array = zarrow.open(write_array(tmp_path, document))
    assert array.shape == (4,)
    assert name in array.data_type
    with pytest.raises(zarrow.UnsupportedError, match=name):
        array[...]


def f4(bits):
    return np.array(bits, "u4").view("f4")[()]


VLEN = {"codecs": ["vlen-utf8"]}
OBJECTS = {"dtype": "|O", "filters": [numcodecs.VLenUTF8().get_config()]}
SECONDS = {"name": "numpy.datetime64", "configuration": {"unit": "s", "scale_factor": 1}}


@pytest.mark.parametrize(
    ("document", "want"),
    [
        (v3_document(data_type="float32", fill_value="0x7fc00123"), f4(0x7FC00123)),
        (v3_document(data_type="float32", fill_value="NaN"), f4(0x7FC00000)),
        (v3_document(data_type="float32", fill_value=float("nan")), f4(0x7FC00000)),
        (v3_document(data_type="float32", fill_value=float("-inf")), np.float32("-inf")),
        (v3_document(data_type="float32", fill_value=-0.0), np.float32(-0.0)),
        (v3_document(data_type="float64", fill_value=10**30), np.float64(1e30)),
        (v3_document(data_type="float16", fill_value=1 + 2**-11 + 2**-40), np.float16(1 + 2**-10)),
        (v3_document(data_type="bfloat16", fill_value="0x3fc0"), np.float32(1.5)),
        (v3_document(data_type="complex64", fill_value=[1, "Infinity"]), np.complex64(1, np.inf)),
        (v3_document(data_type="uint64", fill_value=2**64 - 1), np.uint64(2**64 - 1)),
        (v3_document(data_type="int16", fill_value=-3.0), np.int16(-3)),
        (v3_document(data_type="bool", fill_value=1), np.True_),
        (v3_document(data_type="r16", fill_value=[1, 2]), np.void(b"\1\2")),
        (v3_document(data_type=SECONDS, fill_value="NaT"), np.datetime64("NaT", "s")),
        (v3_document(data_type="string", fill_value=0, **VLEN), ""),
        (v3_document(data_type="string", fill_value=[], **VLEN), ""),
        (v3_document(data_type="bytes", fill_value=[], codecs=["vlen-bytes"]), b""),
        (v3_document(data_type="bytes", fill_value=[255, 1], codecs=["vlen-bytes"]), b"\xff\1"),
        (v2_document(dtype="<f8", fill_value=None), np.float64(0)),
        (v2_document(dtype=">i4", fill_value=258), np.int32(258)),
        (v2_document(dtype="|S3", fill_value="YWJj"), np.bytes_(b"abc")),
        (v2_document(dtype="|S3", fill_value=0), np.bytes_(b"")),
        (v2_document(dtype=">U2", fill_value="né"), np.str_("né")),
        (v2_document(fill_value=0, **OBJECTS), ""),
        (v2_document(fill_value=None, **OBJECTS), ""),
    ],
)
def test_fill_values(tmp_path, document, want):
    array = zarrow.open(write_array(tmp_path, document))
    assert_same(array[...], np.array([want] * 4, array.dtype))
    if isinstance(want, np.number):
        assert array.dtype == want.dtype
    if document["fill_value"] is None:
        assert array.fill_value is None
    else:
        assert_same(array.fill_value, want)


@pytest.mark.parametrize("fill", [256, -1, 1.5, "NaN", "text", [1]])
def test_a_fill_value_that_does_not_fit_is_refused(tmp_path, fill):
    with pytest.raises(zarrow.MetadataError, match=r"zarr\.json.*fill value"):
        zarrow.open(write_array(tmp_path, v3_document(fill_value=fill)))
