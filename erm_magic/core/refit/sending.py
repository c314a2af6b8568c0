"""How a task travels to a worker, on each of joblib's back ends."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pickle import PicklingError
from typing import Any

from joblib import effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel

from erm_magic.core.refit.job import RefitJob

# Tasks for each worker between two looks at the budget, where results do not stream.
_ROUND = 4


def as_they_finish(feed: Iterator[Any], n_jobs: Any, batch: Any) -> Iterator[Any]:
    """Yield the results of joblib's calls; in rounds, on a back end that returns only lists."""
    if get_active_backend()[0].supports_return_generator:
        yield from Parallel(n_jobs, return_as="generator_unordered", batch_size=batch)(feed)
        return
    # Such a back end uses the standard pickle, which refuses lambdas and a notebook's classes.
    wrapped: Iterator[Any] = (
        (call, [wrap_non_picklable_objects(arg, keep_wrapper=False) for arg in args], {})
        for call, args, _ in feed
    )
    try:
        with Parallel(n_jobs, batch_size=1) as pool:
            while calls := list(islice(wrapped, _ROUND * effective_n_jobs(n_jobs))):
                yield from pool(calls)
    except TypeError as error:  # No refit's own error gets this far.
        raise PicklingError from error


def sent_once(job: RefitJob) -> Any:
    """Return what tasks take for the job: under Dask, a handle to the cluster's one copy.

    Data that is scattered dies with its worker, and joblib then waits for ever. The result of a
    task is made again by the scheduler.
    """
    client = getattr(get_active_backend()[0], "client", None)
    return job if client is None else client.submit(partial(replace, job), pure=False)


def keyed(work: Any, job: Any, key: int, task: Any, deadline: float) -> tuple[int, Any]:
    """Run a task on a worker, unless it comes too late, and return its cells with its key."""
    if time.time() > deadline:
        return key, []
    # On a cluster that is down to one thread, joblib runs the task here, with the handle as it is.
    return key, work(job if isinstance(job, RefitJob) else job.result(), task)


def imported() -> None:
    """Do nothing. A worker that is sent this function imports the package to find it."""
