"""Progress reports for long reads, writes and statistics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zarrow._extras import require

Callback = Callable[[int, int], object]
"""Called with the units of work done so far, and their total."""


@contextmanager
def bar(progress: bool | Callback | None, description: str) -> Iterator[Callback | None]:
    """Turn a `progress=` argument into a callback, or into None if no report is wanted.

    True draws a tqdm bar on standard error, or a widget in a notebook.
    """
    if callable(progress):
        yield progress
    elif not progress:
        yield None
    else:
        with require("tqdm.auto", "progress").tqdm(desc=description, unit="") as meter:

            def report(done: int, total: int) -> None:
                meter.total = total
                meter.update(done - meter.n)

            yield report
