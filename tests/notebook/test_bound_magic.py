# ruff: noqa: E501
import inspect

import pytest
from scipy.stats import binomtest

import erm_magic as erm
from erm_magic.notebook.bound import OPTIONS

MODELS = """\
model = LogisticRegression().fit(X_train, y_train)
tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X_train, y_train)
search = GridSearchCV(tree, {"max_depth": [1, 3]}, cv=3).fit(X_train, y_train)
y_pred, other = model.predict(X_test), tree.predict(X_test)
losses = np.abs(model.predict_proba(X_test)[:, 1] - y_test)
w = np.linspace(1, 2, 100)
names = np.array(["no", "yes"])
"""
FORMS = {
    "model X_test y_test": "bound(model, X_test, y_test)",
    "model X_test y_test --train X_train y_train": "bound(model, X_test, y_test, train=(X_train, y_train))",
    "--delta 0.1 search.best_estimator_ X_test[:, :6] y_test": "bound(search.best_estimator_, X_test, y_test, delta=0.1)",
    "model X_test y_test --models 200  # the best": "bound(model, X_test, y_test, n_models=200)",
    "[model, tree] X_test y_test": "bound([model, tree], X_test, y_test)",
    "{'a b': model, '$c': tree} X_test y_test": "bound({'a b': model, '$c': tree}, X_test, y_test)",
    "model X_test y_test --vs tree": "compare(model, tree, X_test, y_test)",
    "y_test y_pred --vs other": "compare_predictions(y_test, y_pred, other)",
    "y_test y_pred --metric f1": "bound_predictions(y_test, y_pred, metric='f1')",
    "y_test y_pred --metric f1_score --average macro": "bound_predictions(y_test, y_pred, metric='f1_macro')",
    "names[y_test] names[y_pred] --metric recall --pos-label yes": "bound_predictions(names[y_test], names[y_pred], metric='recall', pos_label='yes')",
    "y_test y_pred --weights w": "bound_predictions(y_test, y_pred, weights=w)",
    "y_test y_pred --groups (np.arange(100) // 2)": "bound_predictions(y_test, y_pred, groups=np.arange(100) // 2)",
    "y_test y_pred --ordered": "bound_predictions(y_test, y_pred, ordered=True)",
    "y_test y_pred --costs [[0, 1], [5, 0]]": "bound_predictions(y_test, y_pred, costs=[[0, 1], [5, 0]])",
    "y_test losses --metric mse --clip 0.5": "bound_predictions(y_test, losses, metric='mse', clip=0.5)",
    "(y_pred == y_test) --groups (np.arange(100) // 2)": "bound(y_pred == y_test, groups=np.arange(100) // 2)",
    "(y_pred == y_test) --vs (other == y_test)": "compare(y_pred == y_test, other == y_test)",
    "{'a': y_pred == y_test, 'b': other == y_test}": "bound({'a': y_pred == y_test, 'b': other == y_test})",
    "search": "bound_search(search)",
    "search --train X_train y_train": "bound_search(search, X_train, y_train)",
    "--cv [0.8, 0.7, 0.9] --n 90": "bound_cv([0.8, 0.7, 0.9], n=90)",
    "tree --train X_train y_train": "certify(tree, X_train, y_train)",
    "--losses losses --range -1 1 --method kl": "bound_losses(losses, loss_range=(-1, 1), method='kl')",
    "--loss-matrix np.c_[y_pred, other] --range 0 1": "bound_rademacher(np.c_[y_pred, other], loss_range=(0, 1))",
    "--risk 0.1 --n 1000 --models 10**400": "bound_class(risk=0.1, n=1000, n_models=10**400)",
    "--errors 100 --n 1000 --vc 10": "bound_class(errors=100, n=1000, vc_dim=10)",
    "--risk 0.05 --target 0.07 --power 0.9": "plan(risk=0.05, target=0.07, power=0.9)",
}  # fmt: skip
MISTAKES = {
    "modle X_test y_test": "`modle` is not defined. Did you mean model?",
    "$model X_test y_test": "Write variables without $",
    "model X_test[:, 9] y_test": "`X_test[:, 9]` raised IndexError",
    "model X_test[ y_test": "never closed",
    "y_test losses > 0.5": "Put parentheses around",
    "model X_test": "needs both rows and labels",
    "model": "Add test rows",
    "model X_test y_train": "100 rows",
    "LogisticRegression() X_test y_test": "fit",
    "y_test (losses * np.nan)": "NaN",
    "model X_test y_test --delta 95": "use --delta 0.05",
    "model X_test y_test --models 0": "--models",
    "model X_test y_test --metric f11": "f11",
    "model X_test y_test --train X_train": "Write --train X_train y_train",
    "model X_test y_test --train": "Write --train X_train [y_train]",
    "losses": "only True and False",
    "(y_pred == y_test) --metric f1": "only an accuracy",
    "model X_test y_test --modles 3": "Did you mean --models?",
    "model X_test y_test --n 3 --n 4": "--n is given twice",
    "model X_test y_test --vc 3": "--vc does not go with a model with test rows",
    "--risk 0.1": "Add --n ROWS",
    "--target 0.1": "Add --risk RISK",
    "--risk 0.1 --n 100 --vc 3": "--errors",
    "--losses losses --range 0 0.1": "range",
}


@pytest.fixture
def models(run, data):
    run(MODELS)
    return data


def test_each_form_returns_what_its_function_returns(run, models):
    for line, call in FORMS.items():
        assert not run(f"report = %erm_bound {line}").outputs, line
        saved = models["report"].to_dict()
        if "comparison" in saved:  # Only a magic knows the names of the variables.
            saved["comparison"]["called"] = None
        assert saved == eval(f"erm.{call}", models).to_dict(), line


def test_each_mistake_gets_one_line_with_its_fix(refusal, models):
    for line, message in MISTAKES.items():
        assert message in refusal(f"%erm_bound {line}"), line


def test_every_keyword_of_the_api_has_an_option():
    names = [n for n in erm.__all__ if n.startswith(("bound", "compare", "certify", "plan"))]
    keywords = {
        parameter.name
        for name in names
        for parameter in inspect.signature(getattr(erm, name)).parameters.values()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    # These carry what is known from elsewhere, which the magic knows for itself.
    assert keywords - {"findings", "watched"} <= {option.keyword for option in OPTIONS}


def test_the_accuracy_interval_is_scipys(run, models):
    interval = run("%erm_bound model X_test y_test").value.evaluations[0].interval
    exact = binomtest(int((models["y_pred"] == models["y_test"]).sum()), 100).proportion_ci()
    assert (interval.low, interval.high) == pytest.approx(exact, abs=1e-9)


def test_a_functions_locals_are_visible_even_in_a_comprehension(run, models):
    run(
        "def f(m, k):\n    r = %erm_bound m X_test[:k] [y_test[i] for i in range(99) if i < k]\n    return r"
    )
    assert run("f(tree, 40)").value.evaluations[0].n == 40


def test_a_bound_shows_wherever_it_stands_as_a_statement(run, models):
    ran = run("for m in (model, tree):\n    %erm_bound m X_test y_test\n%erm_bound y_test y_pred")
    assert [r["evaluations"][0]["model"][:8] for r in ran.reports] == ["Logistic", "Decision"]
    assert ran.value.evaluations[0].model == "Predictions"


def test_a_bare_bound_takes_the_one_obvious_choice_and_says_so(run, data):
    run("clf = alias = LogisticRegression().fit(X_train, y_train)\nunfitted = LogisticRegression()")
    ran = run("%erm_bound")
    assert ran.text == "erm_magic: took %erm_bound clf X_test y_test"
    assert ran.value == erm.bound(data["clf"], data["X_test"], data["y_test"])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("del a", "Fitted models: none."),
        ("b = LogisticRegression().fit(X, y)", "Fitted models: a, b."),
        ("X_val, y_val = X[:9], y[:9]", "Test sets: X_test y_test, X_val y_val."),
        ("X_test_scaled = X_test * 2", "Test sets: X_test y_test, X_test_scaled y_test."),
        ("del X_test", "Test sets: none."),
    ],
)
def test_a_bare_bound_lists_the_candidates_when_in_doubt(run, refusal, data, cell, message):
    run(f"a = LogisticRegression().fit(X_train, y_train)\n{cell}")
    assert message in refusal("%erm_bound")
