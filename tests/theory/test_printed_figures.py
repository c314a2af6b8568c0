"""Figures printed in teaching texts on empirical risk minimization, to their last digit."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

from erm_magic import theory


def printed(report, column, style):
    return [format(value, style) for value in report.lesson.table[column]]


def test_empirical_risk_of_three_losses():
    assert theory.empirical_risk([1, 0, 4]).lesson.values["empirical_risk"] == 5 / 3


def test_uniform_slack_of_a_thousand_models_on_a_thousand_rows():
    report = theory.finite_class([1000], n_models=1000, delta=0.05)
    assert printed(report, "uniform_slack", ".4f") == ["0.0704"]
    assert "0.0704" in str(report)


def test_degree_table():
    report = theory.degree_gap([1, 3, 9, 20])
    for fit in ("", "polyfit_"):
        train, test, gap = (fit + column for column in ("train", "test", "gap"))
        assert printed(report, train, ".4f") == ["0.1638", "0.0383", "0.0349", "0.0268"]
        assert printed(report, test, ".3e") == ["2.148e-01", "4.448e-02", "6.463e-02", "9.683e+01"]
        assert printed(report, gap, ".3e") == ["5.097e-02", "6.136e-03", "2.968e-02", "9.681e+01"]
    assert not any(report.lesson.table["ill_conditioned"])


def test_degree_forty_by_polyfit_is_ill_conditioned_and_near_the_printed_value():
    [row] = theory.degree_gap([40]).lesson.to_rows()
    assert row["ill_conditioned"]
    # The last digits depend on the linear algebra library.
    assert row["polyfit_train"] == pytest.approx(0.0138, abs=1e-4)
    assert row["polyfit_test"] == pytest.approx(6.102e12, rel=0.05)


def test_degree_forty_fitted_exactly_agrees_with_long_arithmetic():
    rng = np.random.default_rng(2)
    sets = []
    for n in (60, 2000):
        x = np.sort(rng.uniform(-1, 1, n))
        sets.append((x, np.sin(3 * x) + 0.2 * rng.normal(size=n)))
    (x, y), (x_test, y_test) = sets
    with mpmath.workdps(120):
        design = mpmath.matrix([[mpmath.mpf(v) ** k for k in range(40, -1, -1)] for v in x])
        weights = np.array(list(mpmath.lu_solve(design, mpmath.matrix(y.tolist()))))
        predictions = np.polyval(weights, x_test.astype(object)).astype(float)
    [test] = theory.degree_gap([40]).lesson.table["test"]
    assert test == pytest.approx(np.mean((predictions - y_test) ** 2), rel=1e-9)
    assert f"{test:.2e}" == "1.14e+14"


def test_learning_curve_table():
    report = theory.learning_curve()
    assert report.lesson.table["n"] == (15, 30, 60, 250, 1000)
    assert printed(report, "train", ".4f") == ["0.0131", "0.0260", "0.0341", "0.0386", "0.0397"]
    assert printed(report, "test", ".4f") == ["9.6369", "0.0879", "0.0506", "0.0420", "0.0407"]
    assert printed(report, "gap", ".4f") == ["9.6149", "0.0682", "0.0180", "0.0036", "0.0011"]


def test_ridge_table():
    report = theory.ridge_path([0, 1e-6, 1e-3, 1e-1, 10])
    assert printed(report, "train", ".4f") == ["0.0110", "0.0211", "0.0253", "0.0428", "0.2822"]
    assert printed(report, "test", ".4f") == ["1369.5112", "1.2931", "0.0484", "0.0605", "0.3208"]
    assert printed(report, "norm", ".1f") == ["83279.1", "167.7", "8.1", "2.6", "0.5"]


def test_ridge_at_the_penalty_whose_printed_digits_depend_on_the_library():
    [row] = theory.ridge_path([1e-12]).lesson.to_rows()
    assert f"{row['train']:.4f}" == "0.0111"
    assert (row["test"], row["norm"]) == pytest.approx((1213.0929, 74373.7), rel=1e-4)


def test_random_label_table():
    report = theory.random_labels()
    assert printed(report, "train", ".3f") == ["1.000", "1.000"]
    assert printed(report, "test", ".3f") == ["0.960", "0.515"]


def test_no_free_lunch_table():
    assert theory.no_free_lunch().lesson.to_rows() == [
        {"learner": name, "correct": 512, "predictions": 1024, "accuracy": 0.5}
        for name in ("majority", "always 0", "parity")
    ]


def test_best_of_table():
    assert printed(theory.best_of(), "simulated", ".4f") == ["0.4998", "0.5548", "0.5885", "0.6143"]


def worked(losses, sample, comparator):
    table = {name: dict(zip("AB", row, strict=True)) for name, row in losses.items()}
    [row] = theory.basic_inequality(table, sample=sample, comparator=comparator).lesson.to_rows()
    return row, (row["excess_risk"], row["empirical_excess"], row["discrepancy"])


def test_worked_example_of_a_minimizer_with_higher_risk():
    row, identity = worked({"a": (0, 4), "b": (1, 1)}, "AA", "b")
    assert (row["minimizer"], identity) == ("a", (1, -1, 2))
    assert row["probability"] == pytest.approx(Fraction(1, 4))


def test_worked_example_of_a_comparator_that_is_not_the_best():
    row, identity = worked({"a": (0, 2), "b": (1, 1), "c": (3, 3)}, "A", "c")
    assert (row["minimizer"], identity) == ("a", (-2, -3, 1))


def test_worked_example_of_the_uniform_deviation():
    row, identity = worked({"p": (0, 2), "q": (0.5, 0.5)}, "AAAB", "q")
    assert (row["minimizer"], identity) == ("p", (0.5, 0, 0.5))
    assert (row["pairwise_supremum"], row["two_delta"]) == (0.5, 1)
