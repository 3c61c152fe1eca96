"""What a reader is given, and what it hands back to be timed."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benches.workloads import Selection, Shape, Workload

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Job:
    """`run` is timed. The others aren't."""

    run: Callable[[], Any]
    answer: Callable[[Any], list[Any]] | None = lambda result: result
    """Turns the result into arrays that every reader must agree on."""
    before: Callable[[], object] = lambda: None
    seconds: Callable[[Any], float] | None = None
    """Takes the time from the result, for a job that keeps its own."""


@dataclass(frozen=True)
class Setting:
    """A workload, and where its data is."""

    workload: Workload
    data: Path
    url: str
    scratch: Path

    @property
    def path(self) -> Path:
        """The array's folder."""
        return self.data / self.workload.array

    @property
    def location(self) -> str:
        """The array's folder or URL, whichever the workload reads."""
        return f"{self.url}/{self.workload.array}" if self.workload.http else str(self.path)

    @property
    def metadata(self) -> Any:
        """The array's JSON document."""
        v2 = self.path / ".zarray"
        return json.loads((v2 if v2.exists() else self.path / "zarr.json").read_text())

    @property
    def shape(self) -> Shape:
        """The array's shape."""
        return tuple(self.metadata["shape"])

    @property
    def layout(self) -> tuple[Shape, Shape | None]:
        """The shapes of the array's chunks and, if it has them, its shards."""
        metadata = self.metadata
        if metadata["zarr_format"] == 2:
            return tuple(metadata["chunks"]), None
        outer = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        first = metadata["codecs"][0]
        if first["name"] == "sharding_indexed":
            return tuple(first["configuration"]["chunk_shape"]), outer
        return outer, None

    @property
    def selections(self) -> list[Selection]:
        """The workload's selections, one a call."""
        return self.workload.selections(self.shape)
