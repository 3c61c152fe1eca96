"""Writes to a server that misbehaves, and exit in the middle of one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import zarrow
from support.backends import read_folder, write_folder
from support.fault_server import cut_short, reset, status
from support.isolated import isolated
from support.seeds import written

VALUES = np.arange(1, 129, dtype="f4").reshape(8, 16)
LAYOUTS = {"chunks": {"chunks": (4, 16)}, "shards": {"chunks": (2, 4), "shards": (4, 16)}}


@pytest.fixture(params=LAYOUTS)
def server(request, tmp_path, serve):
    files = written(VALUES, fill_value=np.nan, **LAYOUTS[request.param])
    return serve(write_folder(tmp_path, files), webdav=True)


def opened(server):
    return zarrow.open(server.url, mode="r+", storage_options={"retries": 0})


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_failed_request_leaves_the_object_as_it_was(server, method):
    """Above all, a failed download must not pass for an absent chunk, which is then replaced."""
    before, array = read_folder(server.folder), opened(server)
    for fault in (status(403), status(507), reset, *[cut_short] * (method == "GET")):
        server.on("/c/0/0$", fault, when=lambda request: request.method == method)
        with pytest.raises(zarrow.StoreError, match="c/0/0"):
            array[0, 0] = -1
        assert read_folder(server.folder) == before
    server.rules.clear()
    array[0, 0] = -1
    assert array[0, :2].tolist() == [-1, 2]


def test_threads_keep_each_others_writes(server):
    def write(column):
        opened(server)[:, column] = -column

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(16)))
    assert (opened(server)[...] == -np.arange(16)).all()


def test_regrown_cells_and_nan_payloads(server):
    array = opened(server)
    array.resize((3, 16))
    array.resize((8, 16))
    assert np.array_equal(array[:3], VALUES[:3])
    assert np.isnan(array[3:]).all()
    array[4:] = np.uint32(0x7FC00001).view("f4")
    assert (opened(server)[4:].view("u4") == 0x7FC00001).all()


def test_exit_with_a_write_in_flight_tears_nothing(tmp_path):
    code = """
        array = zarrow.create_array(path, shape=(64, 1 << 16), chunks=(1, 1 << 16), dtype="i4")
        def keep_writing():
            for value in range(1, 10**9):
                array[...] = value
        threading.Thread(target=keep_writing, daemon=True).start()
        while not array[:, 0].all():
            time.sleep(0.01)
    """
    isolated(code, path=tmp_path / "a")
    values = zarrow.open(tmp_path / "a")[...]
    assert values.all()
    assert (values == values[:, :1]).all()
