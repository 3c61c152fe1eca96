"""Where a command's table goes, and the progress line beside it."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_SECONDS_BETWEEN_REPORTS = 0.1


def is_parquet(path: str | None) -> bool:
    return path is not None and path.lower().endswith((".parquet", ".pq"))


@contextmanager
def create(path: str | None) -> Iterator[Any]:
    """Open a binary file, or standard output. A failure leaves no half-written file behind."""
    if path is None or path == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    # Devices, pipes and links such as /dev/stdout must be written to, not replaced.
    in_place = os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path))
    draft = path if in_place else f"{path}.{os.getpid()}.partial"
    try:
        with open(draft, "wb") as file:
            if path.lower().endswith(".gz"):
                import gzip

                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    yield packed
            else:
                yield file
        if not in_place:
            os.replace(draft, path)
    except BaseException as error:
        if not in_place:
            with suppress(OSError):
                os.remove(draft)
        if isinstance(error, OSError) and error.filename == draft:
            error.filename = path
        raise


@contextmanager
def progress(total: int, output: str | None) -> Iterator[Callable[[int, int], None]]:
    """Keep a line of progress on standard error, if that is a terminal, and wipe it at the end."""
    # Rows that go to the same terminal show their own progress, and would tear the line.
    shown = sys.stderr.isatty() and not (output in (None, "-") and sys.stdout.isatty())
    last, width = -_SECONDS_BETWEEN_REPORTS, 0

    def report(done: int, total: int) -> None:
        nonlocal last, width
        if shown and time.monotonic() - last >= _SECONDS_BETWEEN_REPORTS:
            line = f"{done:,} of {total:,} variants ({done / max(1, total):.0%})"
            last, width = time.monotonic(), len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    report(0, total)
    try:
        yield report
    finally:
        if shown:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
