"""The disk cache."""

import hashlib
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
import zlib

import pytest

import zarrow
from support import fault_server as fault
from support.backends import filled, write_folder
from zarrow import ZarrStore

LONG_AGO = 1_600_000_000


@pytest.fixture
def server(serve, tmp_path):
    server = serve(tmp_path / "served", webdav=True)
    put(server, b"first")
    return server


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def put(server, data, time=LONG_AGO):
    write_folder(server.folder, {"key": data})
    os.utime(server.folder / "key", (time, time))


def methods(server):
    return [request.method for request in server.take()]


def records(cache):
    return list(cache.glob("*/*/*"))


@pytest.mark.parametrize(
    ("validate", "asked"), [("last_modified_size", ["HEAD"]), ("etag", ["HEAD"]), ("none", [])]
)
def test_a_hit_costs_what_its_validation_does(server, cache, validate, asked):
    assert ZarrStore.open(server.url).cached(cache, validate=validate).read("key") == b"first"
    assert methods(server) == ["GET"]
    store = pickle.loads(pickle.dumps(ZarrStore.open(server.url).cached(cache, validate=validate)))
    assert store.read("key") == b"first"
    assert methods(server) == asked
    assert (store.stats().cache_hits, store.stats().bytes_read) == (1, 0)


@pytest.mark.parametrize(
    ("validate", "data", "time", "expected"),
    [
        ("last_modified_size", b"longer", LONG_AGO, b"longer"),
        ("last_modified_size", b"later", LONG_AGO + 1, b"later"),
        ("last_modified_size", b"alike", LONG_AGO, b"first"),
        ("etag", b"alike", LONG_AGO, b"alike"),
        ("none", b"longer", LONG_AGO + 1, b"first"),
    ],
)
def test_validation_is_as_asked(server, cache, validate, data, time, expected):
    store = ZarrStore.open(server.url).cached(cache, validate=validate)
    store.read("key")
    put(server, data, time)
    assert store.read("key") == expected


def test_two_writes_in_one_second(server, cache):
    store = ZarrStore.open(server.url).cached(cache)
    now = cache.stat().st_mtime + 100
    for data in (b"one", b"two"):
        put(server, data, now)
        assert store.read("key") == data


@pytest.mark.parametrize("validate", ["last_modified_size", "etag"])
def test_with_no_evidence_nothing_is_trusted(server, cache, validate):
    server.habits.etags = server.habits.dates = False
    store = ZarrStore.open(server.url).cached(cache, validate=validate)
    store.read("key")
    put(server, b"alike")
    assert store.read("key") == b"alike"


def test_a_key_that_went_away_or_cannot_be_checked(server, cache):
    store = ZarrStore.open(server.url).cached(cache)
    store.read("key")
    server.on("key", fault.status(401), times=1)
    with pytest.raises(zarrow.StoreError, match="401"):
        store.read("key")
    (server.folder / "key").unlink()
    with pytest.raises(zarrow.NotFoundError):
        store.read("key")
    assert records(cache) == []


def test_ranged_reads_go_to_the_parent(server, cache):
    store = ZarrStore.open(server.url).cached(cache, validate="none")
    assert store.read("key", 1, 3) == b"ir"
    assert records(cache) == []
    store.read("key")
    put(server, b"second")
    assert store.read("key", 1, 3) == b"ec"


def test_a_write_invalidates_for_every_user_of_the_folder(server, cache):
    reader = ZarrStore.open(server.url).cached(cache, validate="none")
    writer = ZarrStore.open(server.url, mode="r+").cached(cache, validate="none")
    reader.read("key")
    writer.replace("key", b"second")
    assert reader.read("key") == b"second"
    writer.delete("key")
    with pytest.raises(zarrow.NotFoundError):
        reader.read("key")


def test_a_read_that_a_write_overtakes_is_not_kept(server, cache):
    store = ZarrStore.open(server.url, mode="r+").cached(cache, validate="none")

    def overtaken(handler):
        store.replace("key", b"second")
        handler.answer(200, b"first")

    server.on("key", overtaken, times=1)
    assert store.read("key") == b"first"
    assert store.read("key") == b"second"


def test_stores_that_share_a_folder_are_kept_apart(server, cache):
    server.on("key", lambda handler: handler.answer(200, handler.asked.query.encode()))
    stores = [filled(ZarrStore.memory(), {"key": data}) for data in (b"a", b"b")]
    stores += [ZarrStore.open(f"{server.url}?{query}") for query in ("id=1", "id=2", "id=1&sig=x")]
    values = [store.cached(cache, validate="none").read("key") for store in stores]
    assert values == [b"a", b"b", b"id=1", b"id=2", b"id=1"]


def test_damage_anywhere_is_fetched_again(server, cache):
    store = ZarrStore.open(server.url).cached(cache, validate="none")
    store.read("key")
    (record,) = records(cache)
    sound = record.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in range(len(sound))]
    for damaged in [b"", sound[:-1], sound + b"x", *flipped]:
        record.write_bytes(damaged)
        assert store.read("key") == b"first"
    assert store.stats().cache_hits == 0
    assert record.read_bytes() == sound


def test_the_cache_recovers_from_being_cleared(server, cache):
    store = ZarrStore.open(server.url).cached(cache)
    for spoil in (
        lambda: shutil.rmtree(cache),
        lambda: next(cache.glob("*/ledger")).write_text("?"),
    ):
        spoil()
        hits = store.stats().cache_hits
        assert [store.read("key") for _ in range(3)] == [b"first"] * 3
        assert store.stats().cache_hits > hits


def test_the_size_is_bounded_and_recent_keys_stay(cache):
    contents = {str(number): bytes([number]) * 10_000 for number in range(40)}
    parent = filled(ZarrStore.memory(), contents | {"huge": bytes(200_000)})
    write_folder(cache, {"mine": bytes(500_000)})
    store = parent.cached(cache, max_bytes=100_000)
    for key in [*contents, "huge"]:
        assert store.read_many(["0", key]) == parent.read_many(["0", key])
        assert sum(record.stat().st_size for record in records(cache)) <= 100_000
    assert store.stats().cache_hits == 41
    parent.cached(cache, max_bytes=0)
    assert records(cache) == []
    assert (cache / "mine").exists()


def test_processes_share_a_cache(tmp_path, cache):
    folder = write_folder(tmp_path / "data", {str(n): bytes([n]) * 5000 for n in range(100)})
    script = """if True:
        import random, sys, zarrow
        store = zarrow.ZarrStore.open(sys.argv[1]).cached(sys.argv[2], max_bytes=200_000)
        for number in random.Random(sys.argv[3]).choices(range(100), k=400):
            assert store.read(str(number)) == bytes([number]) * 5000
        assert store.stats().cache_hits
    """
    workers = [
        subprocess.Popen([sys.executable, "-c", script, folder, cache, seed]) for seed in "abc"
    ]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert 0 < sum(record.stat().st_size for record in records(cache)) <= 200_000


def test_records_of_version_1_stay_readable(server, cache):
    name = hashlib.sha256(f"{server.url}/data/key".encode()).hexdigest()[:32]
    header = json.dumps({"name": name}).encode()
    checked = struct.pack("<I", len(header)) + header + b"kept"
    record = b"zarrow-cache-1\n" + struct.pack("<I", zlib.crc32(checked)) + checked
    write_folder(cache, {f"zarrow-cache-1/{name[:2]}/{name}": record})
    store = ZarrStore.open(f"{server.url}/data").cached(cache, validate="none")
    assert store.read("key") == b"kept"


def test_wrong_arguments(cache):
    with pytest.raises(ValueError, match="validate"):
        ZarrStore.memory().cached(cache, validate="always")
    with pytest.raises(ValueError, match="max_bytes"):
        ZarrStore.memory().cached(cache, max_bytes=-1)
