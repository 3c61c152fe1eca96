"""Keeps several Dask workers on one machine from each using all of its cores."""

import os
import sys

from zarrow._settings import configure

_settled_process: int | None = None


def share_cores() -> None:
    """In a Dask worker, decode on no more threads than the worker was given.

    Unpickling a store calls this, because all work that reaches a worker brings one along.
    It acts once a process, and never against ZARROW_THREADS.
    """
    global _settled_process
    module = sys.modules.get("distributed.worker")
    if module is None or _settled_process == os.getpid() or os.environ.get("ZARROW_THREADS"):
        return
    # get_worker() only answers inside a task, and a task's arguments are unpickled before that.
    workers = list(getattr(getattr(module, "Worker", None), "_instances", ()))
    # Workers with an inproc address are threads of the user's own process, and share one pool.
    threads = sum(w.state.nthreads for w in workers if not w.scheduler.address.startswith("inproc"))
    if threads:
        _settled_process = os.getpid()
        configure(threads=min(threads, configure()["threads"]))
