"""Workers, progress, budgets and interrupts."""

import os
import pickle
import random
import signal
import threading
import time
import warnings
from contextlib import suppress

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

import erm_magic as erm
from erm_magic.core.refit import Reader, RefitJob, Runner, SeededSplit, refit, runner
from erm_magic.core.refit.quiet import QuietThread, caught_warnings
from erm_magic.core.refit.scratch import Scratch

X, y = make_friedman1(100, 5, noise=1, random_state=0)
SPLITS = [SeededSplit(np.arange(50), np.arange(50, 100), seed) for seed in range(8)]


def acting(act):
    """Return a regressor that calls ``act`` in each fit, and predicts what it returned."""

    class Actor(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.value_ = act() or 0.0
            return self

        def predict(self, X):
            return np.full(len(X), self.value_)

    return Actor()


def generator_states():
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def run(model, **options):
    job = RefitJob(model, X, y, Reader("predict", lambda y, stack, classes: stack[:, 0]))
    return [o and o.test for o in refit(job, SPLITS, Runner(**options)).flat]


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(3),
        make_pipeline(GaussianRandomProjection(3), Lasso(0.001)),
        acting(lambda: np.random.rand() + random.random()),  # noqa: NPY002
    ],
)
def test_unseeded_models_give_the_same_for_any_workers_and_leave_the_generators_alone(model):
    before = generator_states()
    here = run(model, n_jobs=1)
    assert len(set(here)) == len(SPLITS)
    assert here == run(model, n_jobs=2) == run(model)
    assert before == generator_states()


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_cores_are_used_only_when_that_pays(monkeypatch):
    monkeypatch.setattr(runner, "active_children", list)
    monkeypatch.setattr(runner._Pool, "forgone", 0.0)
    model = acting(lambda: time.sleep(0.02) or os.getpid())
    monkeypatch.setattr(runner, "_START_COST", 1e6)
    assert set(run(model)) == {os.getpid()}
    monkeypatch.setattr(runner, "_START_COST", 0.01)
    assert set(run(model)) - {os.getpid()}
    monkeypatch.undo()
    assert set(run(model)) - {os.getpid()}  # The workers are up now.
    with joblib.parallel_config(n_jobs=1):
        assert set(run(model)) == {os.getpid()}


def test_a_model_that_cannot_be_pickled_runs_here_unless_workers_were_asked_for(monkeypatch):
    monkeypatch.setattr(runner, "_START_COST", 0.0)
    lock = threading.Lock()
    model = acting(lambda: time.sleep(0.02) or lock.locked() + 1)
    assert run(model) == [1] * len(SPLITS)
    with pytest.raises(erm.InputError, match="n_jobs=1"):
        run(model, n_jobs=2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_back_end_gives_the_same_and_takes_local_classes():
    here = run(RandomForestRegressor(3), n_jobs=1)
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert run(RandomForestRegressor(3)) == here
        assert os.getpid() not in run(acting(os.getpid))
        lock = threading.Lock()
        with pytest.raises(erm.InputError, match="n_jobs=1"):
            run(acting(lambda: lock.locked()))


def test_the_refits_of_a_worker_that_dies_run_again(tmp_path):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return 1

    assert run(acting(die_once), n_jobs=2) == [1] * len(SPLITS)


def test_progress_counts_every_refit():
    calls = []
    run(Lasso(), n_jobs=1, progress=lambda *call: calls.append(call))
    assert calls == [(done, 8) for done in range(1, 9)]


def test_the_bar_appears_only_for_long_work(capsys, monkeypatch):
    monkeypatch.setattr(runner, "_QUIET_SECONDS", 1e6)
    erm.learning_curve(Lasso(), X, y, n_jobs=1)
    assert "".join(capsys.readouterr()) == ""
    monkeypatch.setattr(runner, "_QUIET_SECONDS", 0)
    erm.learning_curve(Lasso(), X, y, n_jobs=1)
    assert "Refitting" in "".join(capsys.readouterr())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_spent_budget_still_gives_one_refit_and_says_so(n_jobs):
    report = erm.learning_curve(Lasso(), X, y, n_jobs=n_jobs, time_budget=1e-9)
    assert np.shape(report.curve.test_scores) == (1, 1)
    assert "time budget after 1 of 25" in str(report)


def test_cancelling_stops_the_run():
    cancel = threading.Event()
    found = run(acting(lambda: cancel.set() or 1), n_jobs=1, cancel=cancel)
    assert found == [1] + [None] * 7


def interrupt():
    raise KeyboardInterrupt


def swallow_interrupt():
    warnings.warn("Training interrupted by user.", stacklevel=1)


def swallow_signal():
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("stop", [interrupt, swallow_interrupt, swallow_signal])
def test_an_interrupt_keeps_the_finished_splits(stop):
    calls = iter(range(100))
    report = erm.learning_curve(acting(lambda: next(calls) == 12 and stop()), X, y, n_jobs=1)
    whole = erm.learning_curve(acting(lambda: 0), X, y, n_jobs=1)
    assert report.curve.test_scores == tuple(row[:2] for row in whole.curve.test_scores)
    assert [finding.code for finding in report.findings] == ["stopped-early"]
    with pytest.raises(KeyboardInterrupt):
        erm.learning_curve(acting(stop), X, y, n_jobs=1)


@pytest.fixture
def ring():
    """A function that sets off a handler which raises TimeoutError, as a timer's would."""

    def handler(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGTERM, handler)
    yield lambda: signal.raise_signal(signal.SIGTERM)
    assert signal.signal(signal.SIGTERM, before) is handler


@pytest.mark.parametrize(
    "analyse",
    [
        erm.learning_curve,
        erm.diagnose,
        lambda model, X, y, **options: erm.bias_variance(model, X, y, X, y, **options),
        lambda model, X, y, **options: erm.random_labels(model, X, y, X, y, **options),
    ],
)
def test_a_handlers_exception_ends_the_refits_and_reaches_the_caller(ring, analyse):
    calls = iter(range(1000))
    with pytest.raises(TimeoutError):
        analyse(acting(lambda: next(calls) == 1 and ring()), X, y, n_jobs=1)
    assert next(calls) == 2


@pytest.mark.parametrize("at", range(0, 14, 2))
def test_a_handlers_exception_gets_out_of_a_metric_and_a_shortcut(ring, at):
    calls = iter(range(1000))

    def metric(y, predicted):
        if next(calls) == at:
            ring()
        return np.abs(y - predicted).mean()

    options = {"param_name": "n_estimators", "param_range": [1, 2], "scoring": metric, "cv": 3}
    with pytest.raises(TimeoutError):
        erm.validation_curve(RandomForestRegressor(), X, y, n_jobs=1, **options)


def test_a_timeout_that_no_handler_raised_is_a_failed_fit(ring):
    calls = iter(range(100))

    def fail_once():
        if next(calls) == 3:
            raise TimeoutError

    report = erm.learning_curve(acting(fail_once), X, y, n_jobs=1)
    assert [finding.code for finding in report.findings] == ["skipped-fits"]


def test_a_background_thread_does_not_rewind_the_global_generator():
    drawn = []
    thread = threading.Thread(
        target=run, args=[acting(lambda: drawn.append(random.random()))], kwargs={"n_jobs": 1}
    )
    random.seed(0)
    thread.start()
    thread.join()
    stream = random.Random(0)
    assert [*drawn, random.random()] == [stream.random() for _ in range(9)]


def test_a_quiet_thread_hides_its_own_warnings_and_no_others():
    inside, done, categories = threading.Event(), threading.Event(), []

    def work():
        with caught_warnings() as caught:
            warnings.warn("theirs", FutureWarning, stacklevel=1)
            categories.extend(warning.category for warning in caught)
            inside.set()
            done.wait(60)

    for earlier in threading.enumerate():
        if isinstance(earlier, QuietThread):
            earlier.join(60)
    with warnings.catch_warnings(record=True, action="always") as shown:
        before, thread = list(warnings.filters), QuietThread(target=work)
        thread.start()
        assert inside.wait(60)
        warnings.warn("mine", stacklevel=1)
        done.set()
        thread.join()
        assert warnings.filters == before
    assert [str(warning.message) for warning in shown] == ["mine"]
    assert categories == [FutureWarning]


def test_lent_rows_are_reused_only_when_nothing_refers_to_them():
    table, scratch = np.arange(200_000.0).reshape(-1, 10), Scratch()
    first, second = np.arange(5000), np.arange(5000, 10_000)
    kept = scratch.take(table, first)[::2].T
    other = scratch.take(table, second)
    place = other.ctypes.data
    del other
    again = scratch.take(table, first)
    assert again.ctypes.data == place
    assert np.array_equal(again, table[first])
    again[:] = 0
    assert np.array_equal(kept, table[first][::2].T)
