"""Every codec and filter, against numcodecs and zarr-python."""

import gzip
import lzma
import struct
import sys
import zlib

import numcodecs as nc
import numpy as np
import pytest
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, TransposeCodec, ZstdCodec
from zarr.codecs import numcodecs as wrapped

import zarrow
from support.arrays import assert_same, v2_document, v3_document, write_array

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

RAW_LZMA = [{"id": lzma.FILTER_DELTA, "dist": 4}, {"id": lzma.FILTER_LZMA2, "preset": 1}]
BYTE_CODECS = [
    nc.Zstd(),
    nc.Zstd(checksum=True),
    nc.GZip(),
    nc.Zlib(),
    nc.BZ2(),
    nc.LZ4(),
    nc.LZMA(preset=1),
    nc.LZMA(format=lzma.FORMAT_ALONE, preset=1),
    nc.LZMA(format=lzma.FORMAT_RAW, filters=RAW_LZMA),
    *(
        nc.Blosc(name, shuffle=shuffle)
        for name in nc.blosc.list_compressors()
        for shuffle in (1, 2)
    ),
]
CHECKSUMS = [
    nc.CRC32(),
    nc.CRC32(location="end"),
    nc.CRC32C(),
    nc.CRC32C(location="start"),
    nc.Adler32(),
    nc.Adler32(location="end"),
    nc.Fletcher32(),
    nc.JenkinsLookup3(),
    nc.JenkinsLookup3(initval=77),
]


def smooth(dtype, shape=(70, 61)):
    walk = np.random.default_rng(1).normal(size=shape).cumsum(axis=-1) + 60
    return (walk > 60 if dtype == "?" else walk).astype(dtype)


def through(codecs, values, path, **document):
    """Store `values` as one v2 chunk. Return the array, and what numcodecs decodes."""
    data = values
    for codec in codecs:
        data = codec.encode(data)
    stored = data = nc.compat.ensure_bytes(data)
    for codec in reversed(codecs):
        data = codec.decode(data)
    filters = [codec.get_config() for codec in codecs]
    document = v2_document(values.shape, dtype=values.dtype.str, filters=filters) | document
    key = ".".join("0" * values.ndim)
    return zarrow.open(write_array(path, document, {key: stored})), data


def assert_native(array):
    assert {row["backend"] for row in array.codec_capabilities()} == {"native"}


@pytest.mark.parametrize("codec", BYTE_CODECS + CHECKSUMS, ids=repr)
def test_byte_codecs_on_numbers_and_strings(tmp_path, codec):
    values = smooth("<f4")
    array, _ = through([codec], values, tmp_path / "numbers")
    assert_native(array)
    assert_same(array[...], values)
    assert_same(array[3, 4], values[3, 4])
    words = np.array([f"variant {i % 7}" * 30 for i in range(3000)], object)
    array, _ = through([nc.VLenUTF8(), codec], words, tmp_path / "words")
    assert array[...].tolist() == words.tolist()


@pytest.mark.parametrize("codec", CHECKSUMS, ids=repr)
def test_checksums_of_every_length_and_their_damage(tmp_path, codec):
    for length in range(1, 40):
        values = np.arange(200, 200 + length, dtype="u1")
        array, _ = through([codec], values, tmp_path)
        assert_same(array[...], values)
    stored = bytearray((tmp_path / "0").read_bytes())
    stored[20] ^= 1
    (tmp_path / "0").write_bytes(stored)
    with pytest.raises(zarrow.CorruptChunkError, match=r"'0'.*checksum"):
        array[0]


@pytest.mark.parametrize(
    ("dtype", "codec"),
    [
        *((t, nc.Delta(t)) for t in ["i1", "<u2", ">i4", "<i8", "<f2", "<f4", ">f8"]),
        ("<i4", nc.Delta("<i4", "i1")),
        ("<u8", nc.Delta("<u8", "<u8")),
        ("<f8", nc.Delta("<f8", "<f4")),
        ("<f4", nc.Delta("<f4", "<f8")),
        ("<f4", nc.Delta("<f4", "<i2")),
        ("<f8", nc.AsType("<f2", "<f8")),
        ("<f4", nc.AsType(">i2", "<f4")),
        ("<i8", nc.AsType("u1", "<i8")),
        ("<f2", nc.AsType("<f8", "<f2")),
        ("<f8", nc.FixedScaleOffset(60, 10, "<f8", "<i2")),
        ("<f4", nc.FixedScaleOffset(0.3, 1 / 3, "<f4", "u1")),
        ("<f4", nc.FixedScaleOffset(0.1, 7.7, "<f4")),
        ("<f2", nc.FixedScaleOffset(0.1, 1.7, "<f2")),
        ("<i4", nc.FixedScaleOffset(3, 0.7, "<i4", "<i2")),
        ("<f8", nc.Quantize(1, "<f8", "<f4")),
        ("<f4", nc.BitRound(5)),
        ("<f8", nc.Shuffle(8)),
        ("<f8", nc.Shuffle(5)),
        ("?", nc.PackBits()),
        *((t, nc.PCodec()) for t in ["<u2", "<i4", "<i8", "<f2", "<f4", "<f8"]),
    ],
    ids=repr,
)
def test_filters_match_numcodecs_bit_for_bit(tmp_path, dtype, codec):
    values = smooth(dtype)
    array, decoded = through([codec, nc.Zlib()], values, tmp_path)
    assert_native(array)
    want = np.frombuffer(nc.compat.ensure_bytes(decoded), dtype).reshape(values.shape)
    assert_same(array[...], want)


@pytest.mark.parametrize("dtype", ["<U4", "O"])
def test_categorize(tmp_path, dtype):
    values = np.array(["red", "", "grün", "red"], dtype)
    array, _ = through([nc.Categorize(["red", "grün"], dtype)], values, tmp_path)
    assert array[...].tolist() == values.tolist()


@pytest.mark.parametrize(
    "codecs",
    [
        [wrapped.Delta(dtype="<i4", astype="<i2"), BytesCodec(endian="big"), wrapped.LZ4()],
        [wrapped.AsType(encode_dtype="<i2", decode_dtype="<i4"), TransposeCodec(order=(1, 0))],
        [wrapped.PCodec()],
        [BytesCodec(), Crc32cCodec(), ZstdCodec(), wrapped.Shuffle(elementsize=1), wrapped.BZ2()],
        [ShardingCodec(chunk_shape=(10, 8)), ZstdCodec(), Crc32cCodec()],
    ],
)
@pytest.mark.filterwarnings("ignore:Combining a `sharding_indexed`")
def test_v3_chains(tmp_path, codecs):
    values = smooth("<i4")
    if isinstance(codecs[-1], TransposeCodec):
        codecs = [*codecs, BytesCodec()]
    zarr.create(values.shape, store=tmp_path, chunks=(30, 16), dtype="i4", codecs=codecs)[:] = (
        values
    )
    array = zarrow.open(tmp_path)
    assert_native(array)
    assert_same(array[...], values)
    assert_same(array[::-3, 5:40], values[::-3, 5:40])


def named(name, **configuration):
    return {"name": name, "configuration": configuration}


@pytest.mark.parametrize(
    ("data_type", "codecs", "stored", "want"),
    [
        (
            "int16",
            [named("scale_offset", scale=2, offset=5)],
            np.int16([0, -4, 2, 8]),
            [5, 3, 6, 9],
        ),
        ("float32", [named("scale_offset", scale=4)], np.float32([1, 2, 0, 8]), [0.25, 0.5, 0, 2]),
        (
            "float64",
            [
                named("scale_offset", scale=2, offset=-10),
                named("cast_value", data_type="uint8", scalar_map={"decode": [[0, "NaN"]]}),
            ],
            np.uint8([0, 1, 20, 255]),
            [np.nan, -9.5, 0, 117.5],
        ),
        ("uint8", [named("reshape", shape=[2, 2])], np.uint8([1, 2, 3, 4]), [1, 2, 3, 4]),
    ],
)
def test_v3_extension_filters(tmp_path, data_type, codecs, stored, want):
    document = v3_document(data_type=data_type, codecs=[*codecs, named("bytes", endian="little")])
    array = zarrow.open(write_array(tmp_path, document, {"c/0": stored.tobytes()}))
    assert_same(array[...], np.array(want, data_type))


def test_v3_packbits(tmp_path):
    values = smooth("?", (21,))
    document = v3_document((21,), data_type="bool", fill_value=False, codecs=[named("packbits")])
    stored = np.packbits(values, bitorder="little").tobytes()
    assert_same(zarrow.open(write_array(tmp_path, document, {"c/0": stored}))[...], values)


def unsized_zstd(data):
    """A frame of one raw block whose header gives no content size."""
    return b"\x28\xb5\x2f\xfd\x00\x00" + (len(data) << 3 | 1).to_bytes(3, "little") + data


SKIPPABLE = struct.pack("<II", 0x184D2A50, 2) + b"hi"


@pytest.mark.parametrize(
    ("codec", "encode"),
    [
        ("zstd", unsized_zstd),
        ("zstd", lambda data: nc.Zstd().encode(data[:3]) + SKIPPABLE + unsized_zstd(data[3:])),
        ("gzip", lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:])),
        ("gzip", zlib.compress),
        ("zlib", gzip.compress),
        ("bz2", lambda data: nc.BZ2().encode(data[:3]) + nc.BZ2().encode(data[3:])),
        ("blosc", lambda data: nc.Blosc().encode(data) + bytes(9)),
    ],
)
def test_unusual_but_valid_streams(tmp_path, codec, encode):
    document = v2_document(dtype="<u2", compressor={"id": codec, "level": 1, "typesize": 9})
    write_array(tmp_path / "a", document, {"0": encode(np.uint16([1, 2, 3, 4]).tobytes())})
    assert zarrow.open(tmp_path / "a")[...].tolist() == [1, 2, 3, 4]
    words = ["a", "", "bc", "d"]
    stored = encode(bytes(nc.VLenUTF8().encode(np.array(words, object))))
    write_array(tmp_path / "b", document | {"dtype": "|O", "filters": [{"id": "vlen-utf8"}]})
    (tmp_path / "b/0").write_bytes(stored)
    assert zarrow.open(tmp_path / "b")[...].tolist() == words


class Invert(nc.abc.Codec):
    codec_id = "tests.invert"

    def encode(self, buf):
        return ~np.frombuffer(nc.compat.ensure_bytes(buf), "u1")

    def decode(self, buf, out=None):
        return self.encode(buf)


nc.register_codec(Invert)


@pytest.mark.parametrize("codec", [nc.ZFPY(), nc.Base64(), Invert()], ids=repr)
def test_other_codecs_go_through_numcodecs(tmp_path, codec):
    values = smooth("<f8")
    array, _ = through([codec], values, tmp_path)
    (row,) = array.codec_capabilities()
    assert (row["reads"], row["backend"], row["partial_reads"]) == (True, "numcodecs", False)
    assert row in zarrow.codec_capabilities()
    assert_same(array[...], values)


def test_objects_through_numcodecs_must_be_strings(tmp_path):
    array, _ = through([nc.JSON()], np.array(["a", "é"], object), tmp_path)
    assert array[...].tolist() == ["a", "é"]
    array, _ = through([nc.JSON()], np.array(["a", 1.5], object), tmp_path)
    with pytest.raises(zarrow.UnsupportedError, match=r"json2.*float"):
        array[...]


def test_without_numcodecs_the_error_says_what_to_install(tmp_path, monkeypatch):
    array, _ = through([nc.Base64()], smooth("u1"), tmp_path)
    monkeypatch.setitem(sys.modules, "numcodecs.registry", None)
    assert not array.codec_capabilities()[0]["reads"]
    with pytest.raises(zarrow.UnsupportedError, match=r"base64.*numcodecs"):
        array[...]


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (v2_document(compressor={"id": "no-such-codec"}), "no-such-codec"),
        (v2_document(compressor={"id": "pickle"}), "pickle"),
        (v2_document(dtype="|O", filters=[{"id": "pickle"}]), "pickle"),
        (v3_document(codecs=[named("numcodecs.pickle")]), "pickle"),
        (v3_document(codecs=["bytes", named("no-such-codec")]), "no-such-codec"),
    ],
)
def test_unknown_codecs_and_pickle_are_refused(tmp_path, document, name):
    array = zarrow.open(write_array(tmp_path, document))
    assert not array.codec_capabilities()[-1]["reads"]
    with pytest.raises(zarrow.UnsupportedError, match=name):
        array[...]


def test_a_checksum_rules_out_partial_reads(tmp_path):
    for codecs, partial in [(["bytes", "blosc"], True), (["bytes", "blosc", "crc32c"], False)]:
        array = zarrow.open(write_array(tmp_path, v3_document(codecs=codecs)))
        assert array.codec_capabilities()[1]["partial_reads"] is partial
