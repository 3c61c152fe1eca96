"""Damaged chunks: every path through the reader names the key, and none returns a value."""

import functools
import struct
import zipfile

import numcodecs
import numpy as np
import pytest
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, ZstdCodec

import zarrow
from support.backends import write_folder, write_zip
from support.seeds import ABSENT, written
from support.vcf_stores import random_genotypes, write_store


def v3(compressors=None, **options):
    return {"compressors": compressors, **options}


def v2(compressor, **options):
    return {"zarr_format": 2, "compressors": compressor, **options}


def shards(*codecs, outer=None, shape=(4, 32), **options):
    return v3(outer, serializer=ShardingCodec(chunk_shape=shape, codecs=codecs, **options))


def blosc(name, shuffle, level=3):
    return BloscCodec(cname=name, clevel=level, shuffle=shuffle, blocksize=1 << 16)


BYTES, CRC = BytesCodec(), Crc32cCodec()
CHECKED_ZSTD = ZstdCodec(level=1, checksum=True)
# The type, the number of columns in a chunk of 16 rows, and the codecs.
LAYOUTS = {
    "raw": ("i4", 64, v3()),
    "raw in windows": ("i4", 1 << 14, v3()),
    "zstd": ("i4", 64, v3(ZstdCodec())),
    "streamed zstd": ("i4", 1 << 16, v3(ZstdCodec(level=1))),
    "blosc blocks": ("i4", 1 << 14, v3(blosc("lz4", "shuffle"))),
    "blosc bit planes": ("i1", 1 << 14, v3(blosc("zstd", "bitshuffle"))),
    "blosc with no compression": ("i4", 1 << 12, v3(blosc("lz4", "shuffle", level=0))),
    "blosclz": ("i4", 1 << 12, v3(blosc("blosclz", "shuffle"))),
    "lz4 after a filter": ("i4", 64, v2(numcodecs.LZ4(), filters=[numcodecs.Delta("<i4")])),
    "big-endian, Fortran order": (">i4", 64, v2(None, order="F")),
    "strings": ("T", 64, v3()),
    "compressed strings": ("T", 64, v3(ZstdCodec())),
    "shard": ("i4", 64, shards(BYTES, ZstdCodec())),
    "shard, index first": ("i4", 64, shards(BYTES, index_location="start")),
    "shard, unchecked index": ("i4", 64, shards(BYTES, index_codecs=[BYTES])),
    "nested shards": ("i4", 64, shards(ShardingCodec(chunk_shape=(2, 16)))),
}
CHECKED = {
    "crc32c": ("i4", 1 << 14, v3(CRC)),
    "zstd checksum": ("i4", 64, v3(CHECKED_ZSTD)),
    "streamed zstd checksum": ("i4", 1 << 16, v3(CHECKED_ZSTD)),
    "blosc blocks, crc32c": ("i4", 1 << 14, v3([blosc("lz4", "shuffle"), CRC])),
    "bit planes, crc32c": ("i1", 1 << 14, v3([blosc("zstd", "bitshuffle"), CRC])),
    "gzip": ("i4", 64, v3(GzipCodec())),
    "bz2": ("i4", 64, v2(numcodecs.BZ2())),
    "lzma": ("i4", 64, v2(numcodecs.LZMA(preset=0))),
    "strings, crc32c": ("T", 64, v3(CRC)),
    "shard under gzip": ("i4", 64, shards(BYTES, outer=GzipCodec())),
    "shard under crc32c": ("i4", 64, shards(BYTES, outer=CRC)),
}
LAYOUTS |= CHECKED

# Each lies within the first chunk, or covers it.
SELECTIONS = [..., np.s_[0, 0], np.s_[1:3, 5:9], np.s_[15, 60:64], np.s_[[9, 2], ::-7]]
PAGE = b"<!DOCTYPE html><html><body>" + b"Please sign in. " * 40 + b"</body></html>"


@functools.cache
def stored(layout, widen=1):
    """The values of an array of two chunks, its files, and the first chunk's key."""
    dtype, columns, options = LAYOUTS[layout]
    shape = (16, int(columns * widen))
    chunk = np.random.default_rng(0).integers(1, 4, shape).astype(dtype)
    values = np.concatenate([chunk, chunk[::-1]])
    files = written(values.astype(dtype), chunks=shape, **options)
    return values, files, "c/0/0" if "zarr.json" in files else "0.0"


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


@pytest.fixture
def places(tmp_path, serve):
    """`places(files)` gives them as a folder and as a zip, each on disk and over HTTP."""
    url = serve(tmp_path).url

    def place(files):
        write_folder(tmp_path / "a", files)
        write_zip(tmp_path / "a.zip", files)
        return [f"{root}/{name}" for root in (tmp_path, url) for name in ("a", "a.zip")]

    return place


def assert_refused(target, key, selections=SELECTIONS, match=None):
    array = zarrow.open(target)
    for selection in selections:
        with pytest.raises(zarrow.CorruptChunkError, match=match) as caught:
            array[selection]
        assert caught.value.key == key
        assert f"'{key}' in {target}" in str(caught.value)
    return array


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_chunk_that_is_cut_replaced_or_of_another_size(layout, places):
    values, files, key = stored(layout)
    chunk = files[key]
    damages = [(chunk[:-1], None), (chunk[:-16], None), (chunk[: len(chunk) // 2], None)]
    damages += [(chunk[:3], None), (b"", "empty"), (PAGE, None if "shard" in layout else "HTML")]
    damages += [(stored(layout, 0.5)[1][key], None)]
    # A larger shard whose index has no checksum can hold a whole, valid smaller one.
    if "unchecked" not in layout:
        damages += [(stored(layout, 2)[1][key], None)]
    for damaged, cause in damages:
        for target in places(files | {key: damaged}):
            array = assert_refused(target, key, match=cause)
            assert np.array_equal(array[16:18], values[16:18])


@pytest.mark.parametrize("layout", CHECKED)
def test_a_checksum_covers_the_bytes_that_a_read_does_not_need(layout, places):
    _, files, key = stored(layout)
    for share in (0.3, 0.8):
        for target in places(files | {key: flipped(files[key], int(len(files[key]) * share))}):
            assert_refused(target, key)


@pytest.mark.parametrize(
    "layout", ["raw", "raw in windows", "streamed zstd", "blosc blocks", "blosc bit planes"]
)
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zips_checksum_guards_chunks_that_have_none(layout, method, tmp_path, serve):
    _, files, key = stored(layout)
    path = write_zip(tmp_path / "a.zip", files, method)
    with zipfile.ZipFile(path) as archive:
        entry = archive.getinfo(key)
    at = entry.header_offset + 30 + len(key) + entry.compress_size * 2 // 3
    path.write_bytes(flipped(path.read_bytes(), at))
    for target in (str(path), f"{serve(tmp_path).url}/a.zip"):
        assert_refused(target, key, match="zip entry is damaged")


@pytest.mark.parametrize(
    "entry",
    [(1 << 40, 512), (0, 1 << 40), (ABSENT, 512), (0, ABSENT), (ABSENT - 5, 10), (4000, 200)],
    ids=["far offset", "long", "half absent", "length absent", "wraps around", "into the index"],
)
def test_one_impossible_entry_condemns_the_whole_index(entry, places):
    _, files, key = stored("shard, unchecked index")
    for target in places(files | {key: files[key][:-16] + struct.pack("<QQ", *entry)}):
        assert_refused(target, key, match="bad shard index")


@pytest.mark.parametrize(("layout", "at"), [("shard", -30), ("shard, index first", 30)])
def test_an_index_that_fails_its_checksum(layout, at, places):
    _, files, key = stored(layout)
    for target in places(files | {key: flipped(files[key], at % len(files[key]))}):
        assert_refused(target, key, match="bad shard index: crc32c")


@pytest.mark.parametrize("length", [0, 511, 513])
def test_an_inner_chunk_of_the_wrong_length(length, places):
    values, files, key = stored("shard, unchecked index")
    shard = files[key][:-120] + struct.pack("<Q", length) + files[key][-112:]
    for target in places(files | {key: shard}):
        array = assert_refused(target, key, SELECTIONS[:3], r"inner chunk \[0, 0\]")
        assert np.array_equal(array[4:], values[4:])


def test_a_damaged_inner_chunk_under_its_own_checksum(places):
    values = np.arange(1024).reshape(16, 64)
    files = written(values, chunks=(16, 64), **shards(BYTES, CRC))
    for target in places(files | {"c/0/0": flipped(files["c/0/0"], 1000)}):
        assert_refused(target, "c/0/0", SELECTIONS[:3], "crc32c")


@pytest.mark.parametrize("layout", ["blosc blocks", "blosc bit planes"])
@pytest.mark.parametrize(
    ("at", "word"),
    [(4, 2**31 - 1), (8, 0), (8, 2**32 - 1), (12, 2**31), (12, 17), (16, 0), (20, 2**31)],
)
def test_a_blosc_header_or_table_that_lies(layout, at, word, places):
    _, files, key = stored(layout)
    frame = files[key][:at] + struct.pack("<I", word) + files[key][at + 4 :]
    for target in places(files | {key: frame}):
        assert_refused(target, key, match="blosc")


def test_a_folder_or_file_in_the_wrong_place_is_no_absent_chunk(tmp_path):
    document = stored("raw")[1]["zarr.json"]
    array = zarrow.open(write_folder(tmp_path, {"zarr.json": document, "c/0/0/0": b"", "c/1": b""}))
    with pytest.raises(zarrow.StoreError, match=r"c/0/0.*it is a folder"):
        array[0]
    with pytest.raises(zarrow.StoreError, match=r"c/1/0.*a file is where"):
        array[16]


def test_every_way_to_read_reports_damage(tmp_path):
    _, files, key = stored("zstd")
    array = zarrow.open(write_folder(tmp_path, files | {key: files[key][:-1]}))
    for read in (
        lambda: array.oindex[[0], [1]],
        lambda: array.vindex[[0], [1]],
        lambda: array.blocks[0],
        lambda: array.read(masked=True),
        lambda: array.read(progress=lambda done, total: None),
        lambda: list(array),
        lambda: list(array.iter_chunks()),
        lambda: np.asarray(array),
        lambda: array.lazy()[0],
        lambda: array.lazy().sum(),
        lambda: array.to_dask().compute(),
    ):
        with pytest.raises(zarrow.CorruptChunkError, match=key):
            read()


@pytest.mark.parametrize(
    "options", [None, {"compressors": None}, {"compressors": numcodecs.Zstd()}]
)
def test_genotype_statistics_report_damage(options, tmp_path, serve):
    calls = random_genotypes(np.random.default_rng(0), 64, 256)
    path = write_store(tmp_path / "a", calls, chunks=(32, 128), options=options)
    other = write_store(tmp_path / "b", calls, chunks=(16, 128), options=options)
    key = "call_genotype/1.1.0"
    chunk, url = (path / key).read_bytes(), serve(path).url
    for damaged in (chunk[:-1], b"", PAGE, (other / key).read_bytes()):
        (path / key).write_bytes(damaged)
        for target in (path, url):
            whole = zarrow.ZarrVcf.open(target)
            for view in (whole, whole.select(variants=[33], samples=[200])):
                for name in ["allele_counts", "variant_stats", "sample_stats", "af_dist", "dosage"]:
                    with pytest.raises(zarrow.CorruptChunkError, match=key):
                        getattr(view, name)()
                with pytest.raises(zarrow.CorruptChunkError, match=key):
                    list(view.batches(10))
            assert np.array_equal(whole.genotypes(variants=slice(32)), calls[:32])
