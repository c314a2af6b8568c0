"""The engine on a real Dask cluster of worker processes, on loopback."""

import os
import time
from pathlib import Path

import dask
import distributed
import joblib
import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor

import erm_magic as erm

X, y = make_friedman1(300, noise=1, random_state=0)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    folder = str(tmp_path_factory.mktemp("dask"))
    with (
        # A peer that calls the killed worker would otherwise wait half a minute for it.
        dask.config.set({"distributed.comm.timeouts.connect": "10s"}),
        distributed.LocalCluster(n_workers=2, local_directory=folder, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def logged_tree(folder, dies_at=None):
    """Return a tree that logs the process of each fit, and ends that process once, at one fit."""

    class Tree(DecisionTreeRegressor):
        def fit(self, X, y):
            (folder / f"{os.getpid()}-{time.time_ns()}.fit").touch()
            if (
                dies_at
                and len(list(folder.glob("*.fit"))) >= dies_at
                and not (folder / "died").exists()
            ):
                (folder / "died").touch()
                os._exit(1)
            time.sleep(0.02)
            return super().fit(X, y)

    return Tree()


def processes(folder: Path):
    return {int(path.name.split("-")[0]) for path in folder.glob("*.fit")}


def test_the_cluster_gives_the_local_result_and_gets_the_data_once(client, tmp_path):
    sent = []

    class Rows(list):
        def __reduce__(self):
            sent.append(1)
            return list, (list(self),)

    with joblib.parallel_config(backend="dask"):
        report = erm.learning_curve(logged_tree(tmp_path), Rows(X.tolist()), y, progress=False)
    local = erm.learning_curve(DecisionTreeRegressor(), X, y, n_jobs=1)
    np.testing.assert_array_equal(report.curve.test_scores, local.curve.test_scores)
    assert processes(tmp_path) <= set(client.run(os.getpid).values())
    assert 1 <= len(sent) <= 2  # Of 25 tasks. Dask pickles a second time for a local class.


def test_a_worker_killed_mid_run_loses_nothing(client, tmp_path):
    with joblib.parallel_config(backend="dask"):
        report = erm.learning_curve(logged_tree(tmp_path, dies_at=5), X, y, progress=False)
    local = erm.learning_curve(DecisionTreeRegressor(), X, y, n_jobs=1)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(report.curve.test_scores, local.curve.test_scores)
    assert not report.findings


def test_a_diagnosis_on_the_cluster_is_the_local_one(client):
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        found = erm.diagnose(DecisionTreeRegressor(), X, y, cv=2, progress=False).decomposition
    local = erm.diagnose(DecisionTreeRegressor(), X, y, cv=2, n_jobs=1).decomposition

    def figures(d):
        terms = {r["term"]: r["value"] for r in d.to_rows()}
        return terms | {r.name: r.risk for r in d.references} | {f.code: f.low for f in d.fixes}

    assert found.advice == local.advice
    assert found.fixes
    assert figures(found) == pytest.approx(figures(local), rel=1e-9)
