"""zarrow and its peers behind one interface, each set up to do its best.

A reader imports its library when it is made, so that no process loads another reader's.
"""

import asyncio
import itertools
import json
import os
import shutil
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benches.job import CORES, Job, Setting
from benches.workloads import CONCURRENT_REQUESTS, Selection

Read = Callable[[Selection], Any]


def scattered_axis(selection: Selection) -> int | None:
    """Return the axis that `selection` indexes with an array, if there is one."""
    return next((n for n, index in enumerate(selection) if isinstance(index, np.ndarray)), None)


def count_alleles(genotypes: Any, counts: Any) -> None:
    """Count each variant's alleles into `counts`, by the fastest NumPy we have found."""
    rows = genotypes.reshape(len(genotypes), -1)
    for start in range(0, len(rows), 16):
        block, out = rows[start : start + 16], counts[start : start + 16]
        if block.view("uint8").max() <= 1:
            out[:, 1] = [np.count_nonzero(row) for row in block]
            out[:, 0] = rows.shape[1] - out[:, 1]
        else:
            for allele in range(block.max() + 1):
                bits = np.packbits(block == allele, axis=1)
                words = bits if bits.shape[1] % 8 else bits.view("uint64")
                out[:, allele] = np.bitwise_count(words).sum(axis=1)


class Reader:
    """Reads and writes one workload's array."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        # Worked out here, so that the harness's own reading of metadata isn't timed.
        self.location = setting.location
        self.metadata = setting.metadata
        self.shape = setting.shape
        self.chunks, self.shards = setting.layout
        self.output = setting.scratch / "written"

    def open(self) -> Read:
        """Open the array, and return a function that reads a selection into NumPy."""
        raise NotImplementedError

    def write(self, values: Any) -> None:
        """Store `values` at `self.output`, with the same layout and codecs as the array."""
        raise NotImplementedError

    def counts(self, n_alleles: int) -> Any:
        """Count alleles, holding at most about a gigabyte of genotypes at a time."""
        read = self.open()
        counts = np.zeros((self.shape[0], n_alleles), "int64")
        for start in range(0, self.shape[0], 20_000):
            rows = slice(start, min(start + 20_000, self.shape[0]))
            count_alleles(read((rows,)), counts[rows])
        return counts

    def job(self) -> Job:
        """Return the workload's task."""
        task, selections = self.setting.workload.task, self.setting.selections
        if task == "counts":
            alleles = json.loads((self.setting.data / "cohort/variant_allele/.zarray").read_text())
            return Job(
                partial(self.counts, alleles["shape"][1]), lambda counts: [counts.astype("int64")]
            )
        if task == "write":
            return Job(
                partial(self.write, self.open()(selections[0])),
                lambda _: [self._read_back()],
                before=partial(shutil.rmtree, self.output, ignore_errors=True),
            )
        return Job(lambda: list(map(self.open(), selections)))

    def _read_back(self) -> Any:
        written = import_module("zarr").open_array(self.output, mode="r")
        if (written.chunks, written.shards) != (self.chunks, self.shards):
            raise ValueError(f"wrote chunks of {written.chunks} in shards of {written.shards}")
        return written[...]


class Zarrow(Reader):
    """zarrow, with its default settings."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.zarrow = import_module("zarrow")

    def open(self) -> Read:
        read: Read = self.zarrow.open(self.location).__getitem__
        return read

    def counts(self, n_alleles: int) -> Any:
        return self.zarrow.ZarrVcf.open(self.location.rpartition("/")[0]).allele_counts()

    def write(self, values: Any) -> None:
        codecs = self.metadata["codecs"]
        if self.shards:
            codecs = codecs[0]["configuration"]["codecs"]
        self.zarrow.as_zarr(
            values, self.output, chunks=self.chunks, shards=self.shards, codecs=codecs
        )


class ZarrPython(Reader):
    """zarr-python with one of its codec pipelines, and obstore for HTTP."""

    def __init__(self, pipeline: str, setting: Setting) -> None:
        super().__init__(setting)
        self.zarr = import_module("zarr")
        self.obstore = import_module("obstore.store")
        import_module(pipeline.rpartition(".")[0])
        self.zarr.config.set({"codec_pipeline.path": pipeline})
        if setting.workload.http:
            self.zarr.config.set({"async.concurrency": CONCURRENT_REQUESTS})
            if pipeline.startswith("zarrs."):
                # This pipeline waits for each request on a thread of its pool.
                warnings.filterwarnings("ignore", "Successfully reconstructed a store")
                os.environ["RAYON_NUM_THREADS"] = str(CONCURRENT_REQUESTS)
                self.zarr.config.set(
                    {
                        "codec_pipeline.chunk_concurrent_minimum": CONCURRENT_REQUESTS,
                        "threading.max_workers": CONCURRENT_REQUESTS,
                        "codec_pipeline.chunk_concurrent_maximum": CONCURRENT_REQUESTS,
                    }
                )

    def open(self) -> Read:
        store: Any = self.location
        if self.setting.workload.http:
            remote = self.obstore.HTTPStore.from_url(store, client_options={"allow_http": True})
            store = self.zarr.storage.ObjectStore(remote, read_only=True)
        array = self.zarr.open_array(store, mode="r", zarr_format=self.metadata["zarr_format"])
        read: Read = array.__getitem__
        return read

    def write(self, values: Any) -> None:
        self.zarr.create_array(
            self.output,
            shape=values.shape,
            dtype=values.dtype,
            chunks=self.chunks,
            shards=self.shards,
            compressors=self.zarr.codecs.ZstdCodec(level=3),
            # Saves a comparison of every chunk with the fill value.
            config={"write_empty_chunks": True},
        )[...] = values


class TensorStore(Reader):
    """TensorStore, with no cache of decoded chunks and no fsync."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.tensorstore = import_module("tensorstore")
        if self.metadata.get("data_type") == "string":
            raise NotImplementedError("TensorStore has no variable-length strings in Zarr")

    def _open(self, kvstore: dict[str, str], **more: Any) -> Any:
        context = {
            "http_request_concurrency": {"limit": CONCURRENT_REQUESTS},
            "file_io_sync": False,
        }
        driver = "zarr" if self.metadata["zarr_format"] == 2 else "zarr3"
        spec = {"driver": driver, "kvstore": kvstore, "context": context, **more}
        return self.tensorstore.open(spec).result()

    def open(self) -> Read:
        if self.setting.workload.http:
            array = self._open({"driver": "http", "base_url": f"{self.location}/"})
        else:
            array = self._open({"driver": "file", "path": self.location})
        return lambda selection: array[selection].read().result()

    def write(self, values: Any) -> None:
        kvstore = {"driver": "file", "path": str(self.output)}
        array = self._open(kvstore, metadata=self.metadata, create=True)
        array.write(values, can_reference_source_data_indefinitely=True).result()


class Zarrista(Reader):
    """zarrista. It takes no index arrays, so those are picked from whole chunks on threads."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.zarrista = import_module("zarrista")
        self.obstore = import_module("obstore.store")
        self.loop = asyncio.new_event_loop()
        self.threads = ThreadPoolExecutor(CORES)

    def open(self) -> Read:
        if self.setting.workload.http:
            return self._open_remote()
        array = self.zarrista.Array.open(self.zarrista.store.FilesystemStore(self.location))

        def read(selection: Selection) -> Any:
            axis = scattered_axis(selection)
            if axis is not None:
                return self._gather(array, selection[axis], axis)
            kept = tuple(0 if isinstance(index, int) else slice(None) for index in selection)
            return array[selection].to_numpy()[kept]

        return read

    def _open_remote(self) -> Read:
        store = self.obstore.HTTPStore.from_url(self.location, client_options={"allow_http": True})

        def wait(call: Callable[[], Any]) -> Any:
            async def within_loop() -> Any:
                return await call()

            return self.loop.run_until_complete(within_loop())

        array = wait(partial(self.zarrista.AsyncArray.open, store))
        return lambda selection: wait(
            partial(array.retrieve_array_subset, selection, concurrent_target=CONCURRENT_REQUESTS)
        ).to_numpy()

    def _gather(self, array: Any, indexes: Any, axis: int) -> Any:
        out = np.empty((*self.shape[:axis], len(indexes), *self.shape[axis + 1 :]), "int8")

        def pick(corner: tuple[int, ...]) -> None:
            box = [slice(at, at + size) for at, size in zip(corner, self.chunks, strict=True)]
            first, last = np.searchsorted(indexes, [box[axis].start, box[axis].stop])
            if first < last:
                place = [at // size for at, size in zip(corner, self.chunks, strict=True)]
                retrieve = array.retrieve_subchunk if self.shards else array.retrieve_chunk
                picked = retrieve(place).to_numpy().take(indexes[first:last] - corner[axis], axis)
                box[axis] = slice(first, last)
                part = out[tuple(box)]
                part[...] = picked[tuple(map(slice, part.shape))]

        corners = itertools.product(*map(range, itertools.repeat(0), self.shape, self.chunks))
        list(self.threads.map(pick, corners))
        return out

    def write(self, values: Any) -> None:
        self.output.mkdir()
        store = self.zarrista.store.FilesystemStore(self.output)
        array = self.zarrista.Array.from_metadata(self.metadata, store)
        array.store_metadata()
        array[...] = values


READERS: dict[str, Callable[[Setting], Reader]] = {
    "zarrow": Zarrow,
    "zarr": partial(ZarrPython, "zarr.core.codec_pipeline.BatchedCodecPipeline"),
    "zarr-fused": partial(ZarrPython, "zarr.core.codec_pipeline.FusedCodecPipeline"),
    "zarrs": partial(ZarrPython, "zarrs.ZarrsCodecPipeline"),
    "tensorstore": TensorStore,
    "zarrista": Zarrista,
}
