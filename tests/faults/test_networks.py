"""Arrays and groups behind servers that misbehave."""

import functools
import os

import numpy as np
import pytest
import zarr

import zarrow
from support.backends import write_folder
from support.fault_server import after, cut_short, hang, reset, stall, status, trickle
from support.seeds import pack_shard, written

VALUES = np.random.default_rng(0).integers(1, 1000, (8, 64), dtype="i4")
SELECTIONS = [..., np.s_[1, 3], np.s_[[6, 0], 5::9]]
LAYOUTS = {
    "chunks": {"chunks": (4, 64)},
    "shards": {"chunks": (2, 16), "shards": (4, 64)},
    "index first": {"chunks": (2, 16), "shards": {"shape": (4, 64), "index_location": "start"}},
}
CHUNK = "/c/0/0$"


@functools.cache
def files_of(layout):
    return written(VALUES, **LAYOUTS[layout])


@pytest.fixture(params=LAYOUTS)
def server(request, tmp_path, serve):
    return serve(write_folder(tmp_path, files_of(request.param)))


def opened(server, **options):
    return zarrow.open(server.url, storage_options=options)


FAULTS = [status(429), status(500), status(503), reset, cut_short]


def test_a_passing_fault_is_retried(server):
    for number, fault in enumerate(FAULTS):
        selection = SELECTIONS[number % len(SELECTIONS)]
        server.on(CHUNK, fault, times=1)
        assert np.array_equal(opened(server)[selection], VALUES[selection])


def test_a_lasting_fault_is_an_error_and_never_a_fill_value(server):
    for fault in [*FAULTS, status(401), status(400), status(204)]:
        array = opened(server, retries=0)
        server.on(CHUNK, fault)
        for selection in SELECTIONS:
            with pytest.raises(zarrow.StoreError, match="c/0/0"):
                array[selection]
        server.rules.clear()
        assert np.array_equal(array[...], VALUES)


def test_slow_downloads_complete_and_stalled_ones_time_out(tmp_path, serve):
    server = serve(write_folder(tmp_path, files_of("shards")))
    server.on(CHUNK, trickle(12, 0.1))
    assert np.array_equal(opened(server, timeout=1, retries=0)[...], VALUES)
    array = opened(server, timeout=0.5, retries=0)
    for fault, selection in zip((stall, hang), SELECTIONS, strict=False):
        server.on(CHUNK, fault)
        with pytest.raises(zarrow.StoreError, match=r"c/0/0.*timed out"):
            array[selection]


def test_a_forbidden_chunk(server):
    server.on(CHUNK, status(403))
    for selection in SELECTIONS:
        with pytest.raises(zarrow.StoreError, match=r"c/0/0.*forbidden_is_missing"):
            opened(server)[selection]
    values = opened(server, forbidden_is_missing=True)[...]
    assert not values[:4].any()
    assert np.array_equal(values[4:], VALUES[4:])


def test_a_signature_that_expires_never_gives_fill_values(server):
    options = {"forbidden_is_missing": True}
    array = zarrow.open(f"{server.url}?sig=a%2Bb", storage_options=options)
    assert np.array_equal(array[1], VALUES[1])
    assert {request.query for request in server.requests} == {"sig=a%2Bb"}
    server.on("", status(403))
    for selection in SELECTIONS:
        with pytest.raises(zarrow.StoreError) as caught:
            array[selection]
        assert "a%2Bb" not in f"{caught.value} {caught.value.store} {array!r} {array._repr_html_()}"


def test_a_shard_that_is_refused_after_its_index_was_read(tmp_path, serve):
    server = serve(write_folder(tmp_path, files_of("shards")))
    server.on(CHUNK, status(404), when=lambda request: "=-" not in request.range)
    with pytest.raises(zarrow.StaleSourceError, match="c/0/0"):
        opened(server)[1, 3]


@pytest.mark.parametrize(
    "habits",
    [
        {"ranges": "ignore"},
        {"ranges": "cap"},
        {"suffixes": "ignore"},
        {"suffixes": "refuse", "head": False},
        {"suffixes": "misread"},
        {"framing": "chunked", "ranges": "ignore"},
        {"framing": "close"},
        {"gzip": "whole"},
        {"gzip": "stored"},
        {"etags": False, "dates": False},
    ],
    ids=str,
)
def test_habits_of_servers(server, habits):
    vars(server.habits).update(habits)
    array = opened(server)
    for selection in SELECTIONS * 2:
        assert np.array_equal(array[selection], VALUES[selection])


def test_redirects(server, serve):
    def redirect(handler):
        status(307, Location=server.url + handler.path)(handler)

    front = serve(server.folder)
    front.on("", redirect)
    for selection in SELECTIONS:
        assert np.array_equal(opened(front)[selection], VALUES[selection])


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("absent", [403, 404])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_server_that_cannot_list_or_forbids_what_it_lacks(zarr_format, absent, tmp_path, serve):
    zarr.create_group(tmp_path, zarr_format=zarr_format).create_array("a/b", data=VALUES)
    url = serve(tmp_path, absent=absent).url
    group = zarrow.open(url)
    assert np.array_equal(group["a/b"][...], VALUES)
    for listing in (list, len, zarrow.ZarrGroup.arrays, zarrow.ZarrGroup.children):
        with pytest.raises(zarrow.StoreError, match="only by name"):
            listing(group)
    zarr.consolidate_metadata(tmp_path)
    assert zarrow.open(url).children(recursive=True) == [("a", "group"), ("a/b", "array")]


@pytest.mark.parametrize("evidence", ["etags", "nginx", "dates", None])
@pytest.mark.parametrize("moment", ["between reads", "between index and data"])
def test_a_replaced_shard_is_never_read_by_the_old_index(
    evidence, moment, tmp_path, serve, monkeypatch
):
    """The new shard has the size and the date of the old, and its chunks in other places."""
    files = written(np.ones(8, "u1"), chunks=(2,), shards=(8,), compressors=None)
    old = pack_shard([b"\1\1", b"\2\2", b"\3\3", None], checksum=True)
    new = pack_shard([None, b"\4\4", b"\5\5", b"\6\6"], checksum=True)
    path = write_folder(tmp_path, files | {"c/0": old}) / "c/0"
    server = serve(tmp_path, etags=evidence in ("etags", "nginx"), dates=bool(evidence))
    # Ahead of the clock, so that it is as recent however slowly this runs.
    moment_written = (int(path.stat().st_mtime) + 600,) * 2
    os.utime(path, moment_written)
    if evidence == "nginx":
        tag = f'"{int(moment_written[0]):x}-{len(old):x}"'
        monkeypatch.setattr("support.fault_server.etag_of", lambda data: tag)

    def replace():
        path.write_bytes(new)
        os.utime(path, moment_written)

    array = opened(server)
    if moment == "between reads":
        assert array[2] == 2
        replace()
    else:
        server.on("/c/0$", after(replace), when=lambda request: "=-" not in request.range)
    assert array[2] == 4
    assert array[6] == 6
