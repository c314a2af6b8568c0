"""Every feature through every interface, on a table of 5,000 rows and on one of 50,000.

Ten times the rows may cost 15 times as much. A magic's time includes its card.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import nbformat
from customers import CELLS, FIT, SEARCH, SETUP, SPLIT
from harness import Case, cell, command, notebook_shell, seconds_of

import erm_magic as erm

ROWS = 5000
HELD = f"""{SPLIT}\n{FIT}\n{SEARCH}
import erm_magic as erm
test, train = (X_test, y_test), (X_train, y_train)
rival = prepared(DecisionTreeClassifier(max_depth=4, random_state=0)).fit(*train)
tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X_train[numbers], y_train)
guess, account = model.predict(X_test), df.account[X_test.index]
losses, folds = guess != y_test, cross_val_score(model, X, y)
stumps = np.column_stack([(X.use_0 > cut) != (y == "yes") for cut in np.arange(50) / 10])
saved = erm.bound(model, *test, train=train).to_dict()
"""
# A feature, as a function and as the arguments of %erm_bound.
BOUNDS = {
    "a model, with checks": (
        "bound(model, *test, train=train)",
        "model X_test y_test --train X_train y_train",
    ),
    "AUC": ("bound(model, *test, metric='roc_auc')", "model X_test y_test --metric roc_auc"),
    "macro F1 of predictions": (
        "bound_predictions(y_test, guess, metric='f1_macro')",
        "y_test guess --metric f1_macro",
    ),
    "losses": ("bound_losses(losses, loss_range=(0, 1))", "--losses losses --range 0 1"),
    "groups": ("bound(model, *test, groups=account)", "model X_test y_test --groups account"),
    "ordered rows": ("bound(model, *test, ordered=True)", "model X_test y_test --ordered"),
    "subgroups": ("bound(model, *test, by='region')", "model X_test y_test --by region"),
    "two models": ("compare(model, rival, *test)", "model X_test y_test --vs rival"),
    "fold scores": ("bound_cv(folds, n=n)", "--cv folds --n n"),
    "a search": ("bound_search(search, *train)", "search --train X_train y_train"),
    "a certificate": (
        "certify(tree, X_train[numbers], y_train)",
        "tree --train X_train[numbers] y_train",
    ),
    "a VC class": ("bound_class(errors=n // 9, n=n, vc_dim=9)", "--errors n//9 --n n --vc 9"),
    "a loss matrix": (
        "bound_rademacher(stumps, loss_range=(0, 1))",
        "--loss-matrix stumps --range 0 1",
    ),
    "a plan": ("plan(risk=0.1, target=0.1 + n**-0.5)", "--risk 0.1 --target 0.1+n**-0.5"),
}
# As a function, and as an option of %%erm_experiment.
REFITS = {
    "a learning curve": ("learning_curve(model, *train)", "--curve"),
    "random labels": ("random_labels(model, *train, *test)", "--random-labels"),
    "a diagnosis": ("diagnose(model, *train)", "--diagnose"),
}
FUNCTIONS = {
    "a validation curve": "validation_curve(rival, *train, param_range=[2, 4, 6], "
    "param_name='decisiontreeclassifier__max_depth')",
    "bias and variance": "bias_variance(model, *train, *test, rounds=20)",
    "a saved report, drawn": "load_report(saved)._repr_mimebundle_()",
}


def sources():
    for name, (call, line) in BOUNDS.items():
        yield f"{name}: function", f"report = erm.{call}"
        yield f"{name}: magic", f"%erm_bound {line}"
    for name, (call, option) in REFITS.items():
        yield f"{name}: function", f"report = erm.{call}"
        yield f"{name}: magic", f"%%erm_experiment {option}\n{CELLS['a score']}"
    for name, call in FUNCTIONS.items():
        yield f"{name}: function", f"report = erm.{call}"
    yield (
        "a sweep of 10 runs: magic",
        (
            f"%%erm_experiment --sweep depth=2,5 --repeat 5\n{SPLIT.replace('=0', '=seed')}\n"
            "swept = prepared(DecisionTreeClassifier(max_depth=depth)).fit(X_train, y_train)\n"
            "swept.score(X_test, y_test)"
        ),
    )


def timed(shell, held, source, before=()):
    """Return the seconds of a cell, in a session that has run only the cells ``before``."""
    shell.extension_manager.reload_extension("erm_magic")
    shell.user_ns.update(held)
    for earlier in before:
        cell(shell, earlier)()
    return seconds_of(shell, source)


def explored(held, *, whole):
    start = time.perf_counter()
    explorer = erm.explore(held["model"], *held["train"])
    while explorer.busy and (whole or not explorer.report.lesson):
        time.sleep(0.01)
    elapsed = time.perf_counter() - start
    explorer.cancel()
    explorer.wait().close()
    return elapsed


def annotated(folder, rows):
    path = Path(folder, f"{rows}.ipynb")
    cells = map(nbformat.v4.new_code_cell, [SETUP.format(rows=rows), *CELLS.values()])
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), path)
    outputs = "--html", path.with_suffix(".html"), "--json", path.with_suffix(".json")
    return command(folder, "erm-magic", "annotate", path, *outputs)


def cases():
    sizes, usual = (10 * ROWS, ROWS), f"{ROWS:,} rows"
    both = [{} for _ in sizes]
    for rows, held in zip(sizes, both, strict=True):
        exec(SETUP.format(rows=rows) + HELD, held)

    def case(name, work):
        return Case(name, *(partial(work, held) for held in both), usual, 1 / 15, self_timed=True)

    with notebook_shell() as shell:
        for name, source in sources():
            yield case(name, partial(timed, shell, source=source))
        for name, source in CELLS.items():
            yield case(f"{name}: unwatched", partial(timed, shell, source=source))
            work = partial(timed, shell, source=source, before=["%erm_watch on"])
            yield case(f"{name}: watched", work)
        before = ["%erm_watch on", *CELLS.values()]
        yield case(
            "the summary: magic", partial(timed, shell, source="%erm_watch report", before=before)
        )
    yield case("the first picture: widget", partial(explored, whole=False))
    yield case("all settings and fixes: widget", partial(explored, whole=True))
    with tempfile.TemporaryDirectory() as folder:
        runs = (annotated(folder, rows) for rows in sizes)
        yield Case("all watched cells: command line", *runs, usual, 1 / 15)
