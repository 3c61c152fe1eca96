"""Inputs that ask for too much are refused in bounded memory, and each limit can be moved."""

import bz2
import functools
import gzip
import json
import lzma
import struct
import sys
import zipfile

import numcodecs
import numpy as np
import pytest

import zarrow
from support.arrays import v2_document, v3_document, write_array, write_files
from support.backends import write_folder, write_zip
from support.fault_server import status
from support.isolated import isolated
from support.seeds import pack_shard

MIB = 1 << 20
# A process that only imports NumPy and zarrow takes about a third of this.
MOST_MIB = 120


def sharding(chunk_shape, codecs=("bytes",)):
    configuration = {"chunk_shape": chunk_shape, "codecs": codecs, "index_codecs": ["bytes"]}
    return {"name": "sharding_indexed", "configuration": configuration}


def nested_shards(depth):
    return functools.reduce(lambda inner, _: [sharding([4], inner)], range(depth), ["bytes"])


def nested_lists(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 0)


@pytest.fixture
def refused(tmp_path, serve):
    """`refused({folder: (exception, text)})` reads each, on disk and over HTTP, under the caps."""

    def check(cases, most_mib=MOST_MIB, **settings):
        code = """
            zarrow.configure(**settings)
            for root in roots:
                for name, (kind, text) in cases.items():
                    kind = MemoryError if kind == "MemoryError" else getattr(zarrow, kind)
                    for selection in (..., (slice(1, 2), ...)):
                        message = raised(kind, lambda: zarrow.open(f"{root}/{name}")[selection])
                        assert text in message, (name, message)
                    assert peak_mib() < most_mib, (root, name, peak_mib())
        """
        roots = [str(tmp_path), serve(tmp_path).url]
        isolated(code, roots=roots, cases=cases, most_mib=most_mib, settings=settings)

    return check


def zstd_zeros(size, *, declared):
    """A frame of run-length blocks: 4 bytes for each 128 KiB."""
    header = b"\x28\xb5\x2f\xfd" + (
        b"\xc0\x38" + struct.pack("<Q", size) if declared else b"\0\x38"
    )
    return header + b"\x02\x00\x10\x00" * (size // (128 << 10) - 1) + b"\x03\x00\x10\x00"


ZEROS = bytes(4 * MIB)
GZIP_BOMB = gzip.compress(ZEROS, 9) * 100


def test_chunks_that_inflate_past_their_shape(tmp_path, refused):
    frame = numcodecs.Blosc().encode(ZEROS)
    bombs = {
        "gzip": GZIP_BOMB,
        "bz2": bz2.compress(ZEROS) * 1000,
        "lzma": lzma.compress(ZEROS, preset=0) * 1000,
        "zstd": zstd_zeros(16 << 30, declared=True),
        "zstd-undeclared": zstd_zeros(16 << 30, declared=False),
        "lz4": struct.pack("<I", 2**31 - 1) + bytes(numcodecs.LZ4().encode(ZEROS))[4:],
        "blosc": frame[:4] + struct.pack("<I", 2**31 - 1) + frame[8:],
    }
    cases = {}
    for name, bomb in bombs.items():
        codec = name.split("-")[0]
        for place, document, chunk in (
            ("small", v3_document((100,), codecs=["bytes", codec]), bomb),
            ("streamed", v3_document((5 * MIB,), codecs=["bytes", codec]), bomb),
            ("outer", v3_document((100,), codecs=["bytes", "zstd", codec]), bomb),
            ("inner", v3_document(codecs=[sharding([4], ["bytes", codec])]), pack_shard([bomb])),
            ("over-shard", v3_document(codecs=[sharding([2]), codec]), bomb),
        ):
            write_array(tmp_path / f"{name}-{place}", document, {"c/0": chunk})
            cases[f"{name}-{place}"] = ("CorruptChunkError", "'c/0'")
    refused(cases)


def test_a_long_chain_of_compressors_does_not_lift_the_limit(tmp_path, refused):
    document = v3_document(codecs=["bytes", *["zstd"] * 40])
    write_array(tmp_path / "a", document, {"c/0": zstd_zeros(16 << 30, declared=False)})
    refused({"a": ("CorruptChunkError", "'c/0'")}, max_chunk_bytes=8 * MIB)


def test_strings_that_claim_or_inflate_to_too_much(tmp_path, refused):
    plain = v3_document(data_type="string", fill_value="", codecs=["vlen-utf8"])
    count, length = struct.pack("<I", 4), struct.pack("<I", 2**32 - 1)
    write_array(tmp_path / "count", plain, {"c/0": length + bytes(16)})
    write_array(tmp_path / "length", plain, {"c/0": count + length + bytes(16)})
    packed = plain | {"codecs": ["vlen-utf8", "zstd"]}
    write_array(tmp_path / "bomb", packed, {"c/0": zstd_zeros(16 << 30, declared=False)})
    cases = dict.fromkeys(["count", "length"], ("CorruptChunkError", "'c/0'"))
    refused(cases | {"bomb": ("CorruptChunkError", "max_chunk_bytes")}, max_chunk_bytes=8 * MIB)


def test_shapes_and_types_that_are_too_large(tmp_path, refused):
    huge_text = {"name": "null_terminated_bytes", "configuration": {"length_bytes": 2**31 - 1}}
    documents = {
        "result": (v3_document((4, 1 << 50), (1, 100)), "MemoryError", "memory"),
        "capped": (v3_document((4, 3 << 30), (1, 1 << 30)), "MemoryError", ""),
        "product": (v3_document((1 << 40, 1 << 40), (1, 1)), "MetadataError", "overflows"),
        "chunk-product": (v3_document((4, 4), (1 << 40, 1 << 40)), "MetadataError", "overflows"),
        "chunk": (v3_document((4,), (1 << 40,)), "MetadataError", "max_chunk_bytes"),
        "index": (v3_document((4,), (1 << 40,), codecs=[sharding([1])]), "MetadataError", "index"),
        "element": (v3_document(data_type=huge_text, fill_value=""), "MetadataError", "element"),
        "rank": (v3_document((1,) * 100_000), "MetadataError", "max_rank"),
        "shards": (v3_document(codecs=nested_shards(20)), "MetadataError", "max_shard_depth"),
    }
    for name, (document, _, _) in documents.items():
        write_array(tmp_path / name, document, {"c/0": b"data"})
    refused({name: case[1:] for name, case in documents.items()})


def test_documents_that_are_too_deep_or_too_full(tmp_path, refused):
    write_files(tmp_path, {"deep/zarr.json": "[" * MIB, "deep2/.zarray": '{"a":' * MIB})
    # Each value takes dozens of times its two bytes once it is parsed.
    write_files(tmp_path, {"full/zarr.json": f'{{"attributes": {{"a": [{"0," * 8 * MIB}0]}}}}'})
    cases = dict.fromkeys(["deep", "deep2"], ("MetadataError", "max_json_depth"))
    refused(cases | {"full": ("MetadataError", "max_metadata_bytes")}, max_metadata_bytes=20 * MIB)
    if sys.platform == "linux":
        (tmp_path / "full.json").hardlink_to(tmp_path / "full/zarr.json")
        refused(dict.fromkeys(["full", "full.json"], ("MetadataError", "don't fit in memory")))


def test_huge_files_are_refused_unread(tmp_path):
    write_array(tmp_path / "chunk", v3_document(codecs=["bytes", "gzip"]), {"c/0": b""})
    write_array(tmp_path / "document", v3_document())
    for name in ("chunk/c/0", "document/zarr.json"):
        with (tmp_path / name).open("ab") as sparse:
            sparse.truncate(8 << 30)
    code = """
        assert "c/0" in raised(zarrow.CorruptChunkError, lambda: zarrow.open(f"{root}/chunk")[0])
        message = raised(zarrow.MetadataError, lambda: zarrow.open(f"{root}/document"))
        assert "max_metadata_bytes" in message
        assert peak_mib() < most
    """
    isolated(code, root=tmp_path, most=MOST_MIB)


def test_answers_that_inflate_or_claim_too_much(tmp_path, serve):
    def claim(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", 1 << 40)
        handler.end_headers()
        handler.close_connection = True

    server = serve(tmp_path)
    server.on("^/bomb-.*/c/0", status(200, GZIP_BOMB, Content_Encoding="gzip"))
    server.on("^/claim-.*/c/0", claim)
    names = [f"{fault}-{layout}" for fault in ("bomb", "claim") for layout in ("chunk", "shard")]
    for name in names:
        codecs = [sharding([2])] if name.endswith("shard") else ["bytes"]
        write_array(tmp_path / name, v3_document(codecs=codecs))
    code = """
        for name in names:
            array = zarrow.open(f"{url}/{name}", storage_options={"retries": 0})
            assert "c/0" in raised((zarrow.CorruptChunkError, zarrow.StoreError), array.read)
            assert peak_mib() < most, name
    """
    isolated(code, url=server.url, names=names, most=MOST_MIB)


def test_a_remote_shard_may_have_large_gaps(tmp_path, serve):
    shard = b"ab" + bytes(8 * MIB) + b"cd" + struct.pack("<4Q", 0, 2, 8 * MIB + 2, 2)
    write_array(tmp_path, v3_document(codecs=[sharding([2])]), {"c/0": shard})
    assert zarrow.open(serve(tmp_path).url)[...].tobytes() == b"abcd"


def test_a_zip_entry_that_inflates_past_its_shape(tmp_path, refused):
    files = {"zarr.json": json.dumps(v3_document()), "c/0": bytes(150 * MIB)}
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, data in files.items():
            archive.writestr(key, data)
    refused({"a.zip": ("CorruptChunkError", "'c/0'")})


@pytest.fixture
def _settings_restored():
    before = zarrow.configure()
    yield
    zarrow.configure(**before)


@pytest.mark.usefixtures("_settings_restored")
@pytest.mark.parametrize(
    ("setting", "needed", "document"),
    [
        ("max_metadata_bytes", len(json.dumps(v3_document())), v3_document()),
        ("max_json_depth", 120, v3_document(attributes={"a": nested_lists(118)})),
        ("max_shard_depth", 12, v3_document(codecs=nested_shards(12))),
        ("max_rank", 5, v3_document((1,) * 5)),
        ("max_chunk_bytes", 4, v3_document()),
        ("max_zip_directory_bytes", 46 * 2 + len("zarr.jsonc/0"), v3_document()),
    ],
)
def test_each_limit_is_exact_and_can_be_moved(setting, needed, document, tmp_path):
    files = {"zarr.json": json.dumps(document), "c/0": b"abcd"}
    if setting == "max_shard_depth":
        files["c/0"] = functools.reduce(lambda data, _: pack_shard([data]), range(12), b"abcd")
    path = write_zip(tmp_path / "a.zip", files)
    zarrow.configure(**{setting: needed - 1})
    kind = zarrow.StoreError if "zip" in setting else zarrow.MetadataError
    with pytest.raises(kind, match=rf"limit is {needed - 1}.*configure\({setting}="):
        zarrow.open(path)[...]
    zarrow.configure(**{setting: needed})
    assert zarrow.open(path)[...].tobytes() == (b"\0" if setting == "max_rank" else b"abcd")


def test_limits_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("ZARROW_MAX_RANK", "7")
    assert isolated("print(zarrow.configure()['max_rank'])") == "7\n"


@pytest.mark.parametrize("key", ["zarr.json", ".zarray", ".zattrs"])
@pytest.mark.parametrize(
    "text", [b"", b'{"shape": [4', b"<html>Sign in</html>", b"[1]", b"\xff\xfe", b'{"a": 1} x']
)
def test_broken_json_names_its_file(key, text, tmp_path, serve):
    write_array(tmp_path, v2_document(), {key: text})
    for target in (tmp_path, serve(tmp_path).url):
        with pytest.raises(zarrow.MetadataError) as caught:
            zarrow.open(target)
        assert caught.value.key == key


@pytest.mark.parametrize(
    "dtype",
    [[["", "u1"], ["f0", "u1"]], [["a", "u1", [1] * 70]], [["a", "u1"], ["b", "u1", [0, 2**40]]]],
)
def test_a_structure_that_numpy_refuses_is_bad_metadata(dtype, tmp_path):
    with pytest.raises(zarrow.MetadataError, match=r"\.zarray.*NumPy"):
        zarrow.open(write_array(tmp_path, v2_document(dtype=dtype)))[...]


def test_pickle_is_never_run_even_inside_another_codec(tmp_path, monkeypatch):
    class Wrapper:
        """As zarr-python 2's N5 codec, which takes any other."""

        codec_id = "wrapper"

        @classmethod
        def from_config(cls, configuration):
            return numcodecs.get_codec(configuration["inner"])

    monkeypatch.setitem(numcodecs.registry.codec_registry, "wrapper", Wrapper)
    proof = tmp_path / "was-run"
    chunk = b"cos\nmkdir\n(V" + bytes(proof) + b"\ntR."
    for document, key in (
        (v2_document(dtype="|O", filters=[{"id": "pickle"}]), "0"),
        (v2_document(compressor={"id": "pickle"}), "0"),
        (v2_document(compressor={"id": "wrapper", "inner": {"id": "pickle"}}), "0"),
        (v3_document(codecs=[sharding([4], ["bytes", "numcodecs.pickle"])]), "c/0"),
    ):
        with pytest.raises(zarrow.UnsupportedError, match="pickle"):
            zarrow.open(write_array(tmp_path, document, {key: chunk}))[...]
    assert not proof.exists()


def test_consolidated_metadata_cannot_lead_out_of_the_store(tmp_path, serve):
    write_array(tmp_path / "secret", v2_document(), {"0": b"abcd"})
    group = {"zarr_format": 2}
    copies = {".zgroup": group, "../secret/.zarray": v2_document(), "../.zgroup": group}
    documents = {".zgroup": group, ".zmetadata": {"metadata": copies}}
    write_folder(tmp_path / "a", {key: json.dumps(v).encode() for key, v in documents.items()})
    for target in (tmp_path / "a", f"{serve(tmp_path).url}/a"):
        assert zarrow.open(target).children(recursive=True) == []
        with pytest.raises(ValueError, match=r"'\.\.'"):
            zarrow.open(target)["../secret"]


def test_a_zip_entry_that_is_absolute_below_the_enclosing_folder(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"top/zarr.json": "{}", "top/\\x": ""})
    with pytest.raises(zarrow.StoreError, match="absolute path"):
        zarrow.ZarrStore.open(path)


def test_a_rectilinear_grid_of_very_many_chunks_can_be_read(tmp_path):
    grid = {"name": "rectilinear", "configuration": {"chunk_shapes": [[[1, 10**12]]]}}
    write_array(tmp_path, v3_document((10**12,), chunk_grid=grid), {"c/5": np.uint8(9).tobytes()})
    code = """
        array = zarrow.open(path)
        assert array[4:7].tolist() == [0, 9, 0]
        raised(MemoryError, lambda: array.chunks)
    """
    isolated(code, path=tmp_path)
