"""Statistics of the genotypes. Rust reduces them; this divides the work and joins the results."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from zarrow._integrations.cluster import Sealed
from zarrow._progress import Callback, bar
from zarrow.vcf import _fields
from zarrow.vcf._indexes import Array, Index, as_key, take
from zarrow.vcf._messages import warn
from zarrow.vcf._view import Calls, View

T = TypeVar("T")

# The variants in one step, which bounds the memory of its counters.
_MOST_VARIANTS = 1 << 18
# The calls between two reports of progress, or two writes of a stream.
_CALLS_PER_STEP = 1 << 28
# The calls in one task of an executor, while that gives neither too few tasks nor too many.
_CALLS_PER_TASK = 1 << 31
_FEWEST_TASKS = 32
_MOST_TASKS = 2048


class Executor(Protocol):
    """A `concurrent.futures.Executor` or a Dask `Client`."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any:
        """Start `function(*arguments)`, and return a future."""


class Runner(NamedTuple):
    """Where the work runs, and who is told of its progress."""

    executor: Executor | None = None
    progress: bool | Callback | None = False

    def run(
        self, view: View, task: Callable[[Calls], T], description: str
    ) -> Generator[tuple[Index, T], None, None]:
        """Apply `task` to parts of `view`. Yields each part's places and result."""
        for source in view.cohort.sources:
            source.require(_fields.GENOTYPES)
        parts = [
            (take(span, piece.places), view.calls(piece))
            for span in view.cohort.spans(view.rows, self._step(view))
            for piece in view.cohort.pieces(take(view.rows, span))
        ]
        results = self._map(task, [calls for _, calls in parts])
        with bar(self.progress, description) as report, closing(results):
            done = 0
            if report:
                report(done, len(view.rows))
            for (places, _), result in zip(parts, results, strict=True):
                done += len(places)
                if report:
                    report(done, len(view.rows))
                yield places, result

    def _step(self, view: View) -> int:
        if self.executor is None:
            return stream_step(view) if self.progress else _whole_chunks(view, _MOST_VARIANTS)
        variants = len(view.rows)
        step = min(_CALLS_PER_TASK // _stored_samples(view), variants // _FEWEST_TASKS)
        return _whole_chunks(view, max(step, variants // _MOST_TASKS))

    def _map(self, task: Callable[[Calls], T], parts: list[Calls]) -> Generator[T, None, None]:
        executor: Any = self.executor
        if executor is None:
            yield from map(task, parts)
            return
        if not hasattr(executor, "submit"):
            raise TypeError(
                f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}"
            )
        # Dask would otherwise hash each task, and reuse results from before a store changed.
        options = {"pure": False} if hasattr(executor, "scheduler_info") else {}
        futures: deque[Any] = deque()
        try:
            futures.extend(
                executor.submit(_call, Sealed(partial(task, calls)), **options) for calls in parts
            )
            while futures:
                yield futures[0].result()
                futures.popleft()
        finally:
            for future in futures:
                future.cancel()


def _call(task: Sealed) -> Any:
    return task.content()


def _stored_samples(view: View) -> int:
    return max(1, view.cohort.sources[0].n_columns)


def _whole_chunks(view: View, variants: int) -> int:
    return max(variants, *(source.chunk_rows for source in view.cohort.sources))


def stream_step(view: View) -> int:
    """How many variants make a step that is short, yet keeps every thread busy."""
    return _whole_chunks(view, min(_MOST_VARIANTS, _CALLS_PER_STEP // _stored_samples(view)))


def allele_counts(view: View, runner: Runner) -> Array:
    (width,) = _fields.find(view.cohort, "variant_allele").trailing
    counts = np.empty((len(view.rows), width), np.int64)
    unlisted = 0
    for places, (part, extra) in runner.run(view, partial(_count_alleles, width), "allele counts"):
        counts[as_key(places)] = part.reshape(len(places), width)
        unlisted += extra
    if unlisted:
        warn(
            f"{unlisted} alleles in the genotypes have numbers above {width - 1}, the last in "
            "variant_allele, and are left out of the counts"
        )
    return counts


def _count_alleles(width: int, calls: Calls) -> tuple[Array, int]:
    return calls.native().allele_counts(width)


def variant_stats(view: View, runner: Runner) -> dict[str, Array]:
    counts = np.empty((5, len(view.rows)), np.int64)
    p_hwe = np.empty(len(view.rows))
    for places, (part, p_values) in runner.run(view, _tally_variants, "variant statistics"):
        counts[:, as_key(places)] = part.reshape(-1, 5).T
        p_hwe[as_key(places)] = p_values
    an, ac, called, het, hom_alt = counts
    contig, position = view.read_all(_fields.find_all(view.cohort, ["CHROM", "POS"]))
    return {
        "contig": contig,
        "position": position,
        "an": an,
        "ac": ac,
        "af": _ratio(ac, an),
        **_call_columns(called, het, hom_alt, len(view.samples)),
        "p_hwe": p_hwe,
    }


def _tally_variants(calls: Calls) -> tuple[Array, Array]:
    return calls.native().variant_stats()


def sample_stats(view: View, runner: Runner) -> dict[str, Array]:
    counts = np.zeros((3, len(view.samples)), np.int64)
    for _, part in runner.run(view, _tally_samples, "sample statistics"):
        counts += part.reshape(-1, 3).T
    uncalled, het, hom_alt = counts
    return {
        "sample": view.sample_ids.copy(),
        **_call_columns(len(view.rows) - uncalled, het, hom_alt, len(view.rows)),
    }


def _tally_samples(calls: Calls) -> Array:
    return calls.native().sample_stats()


def af_dist(view: View, runner: Runner) -> Array:
    bins = np.zeros(10, np.int64)
    for _, part in runner.run(view, _bin_calls, "genotype probabilities"):
        bins += part
    return bins


def _bin_calls(calls: Calls) -> list[int]:
    return calls.native().af_dist()


def _call_columns(called: Array, het: Array, hom_alt: Array, total: int) -> dict[str, Array]:
    return {
        "n_called": called,
        "call_rate": _ratio(called, total),
        "n_hom_ref": called - het - hom_alt,
        "n_het": het,
        "n_hom_alt": hom_alt,
    }


def _ratio(part: Array, whole: Array | int) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(part / whole)
