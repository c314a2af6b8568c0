import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.error import UsageError

from erm_magic import InputError
from erm_magic.notebook import bound, experiment
from erm_magic.notebook.arguments import evaluate, keywords, parse, split, usage_errors

TRICKY_TEXT = st.text(" '\"\\()[]{}#-=$,a1é", max_size=8)
LITERALS = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TRICKY_TEXT,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(TRICKY_TEXT, inner),
    max_leaves=6,
)
NAMES = sorted({f"--{option.name}" for option in (*bound.OPTIONS, *experiment.OPTIONS)})
LINES = st.lists(
    st.sampled_from([*NAMES, *" ", *"()[]{}'\"\\#=-,.$;?\0\t", "a", "1", "0.5", "None", "é", "f1"])
    | st.sampled_from(NAMES).map(" {} ".format)
    | st.characters(exclude_categories=["L", "N"]),
    max_size=12,
).map("".join)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            'search.best_estimator_ df[cols] df["y"]',
            ["search.best_estimator_", "df[cols]", 'df["y"]'],
        ),
        ("m  X[:, :2]\ty", ["m", "X[:, :2]", "y"]),
        ("y (p > 0.5)  # it's (fine", ["y", "(p > 0.5)"]),
        ("df['a # b'] df['--n']", ["df['a # b']", "df['--n']"]),
        (r"'it\'s )' {'a b': f(x, y)}", [r"'it\'s )'", "{'a b': f(x, y)}"]),
        ("", []),
    ],
)
def test_lines_split_outside_brackets_and_quotes(line, words):
    assert split(line) == words


@given(st.lists(LITERALS, max_size=4))
def test_any_literals_survive_the_line(values):
    words, options = parse(" ".join(map(repr, values)), bound.OPTIONS)
    assert not options
    assert [evaluate(word, {}) for word in words] == values


@settings(max_examples=1500)
@given(LINES)
def test_any_line_is_read_or_refused_in_one_line(line):
    def read_bound():
        words, options = parse(line, bound.OPTIONS)
        return [evaluate(word, {"a": 1}) for word in words], keywords(options, {"a": 1})

    for read in (read_bound, lambda: experiment.read_experiment(line, {"a": 1})):
        message = "read"
        try:
            read()
        except UsageError as error:
            message = str(error)
        assert len(message.splitlines()) == 1


@settings(max_examples=500)
@given(LINES)
def test_a_header_is_hidden_only_when_it_is_valid(line):
    expected = None
    with contextlib.suppress(UsageError):
        expected = experiment.read_experiment(line, {})
    plain = experiment.plain_experiment(f"%%erm_experiment {line}\nx = 1")
    assert plain is None or "\n" in line or plain == (expected, "# %%erm_experiment\nx = 1")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--range -1 1", {"loss_range": (-1, 1)}),
        ("--delta=0.1 --models 10**400", {"delta": 0.1, "n_models": 10**400}),
        ("--pos_label yes --n-models 2", {"pos_label": "yes", "n_models": 2}),
        ("--pos-label 'no way' --average None", {"pos_label": "no way", "average": None}),
        ("--method clopper-pearson", {"method": "clopper-pearson"}),
        ("--metric f1", {"metric": "f1"}),
        ("--metric chosen --pos-label code", {"metric": "recall", "pos_label": 7}),
        ("--metric own", {"metric": max}),
    ],
)
def test_options_become_keywords(line, expected):
    namespace = {"f1": 0.83, "chosen": "recall", "own": max, "code": 7}
    assert keywords(parse(line, bound.OPTIONS)[1], namespace) == expected


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("delta must be small. Use delta=0.05.", "--delta must be small. Use --delta 0.05."),
        ("Pass train=(X_train, y_train).", "Pass --train X_train y_train."),
        ("Pass loss_range=(0, 1) or clip=.", "Pass --range 0 1 or --clip."),
        ("Give errors=, not risk= here.", "Give --errors, not --risk here."),
        (
            "The labels of Model(n=3, weights='a') differ.",
            "The labels of Model(n=3, weights='a') differ.",
        ),
    ],
)
def test_errors_speak_in_options(message, reworded):
    with pytest.raises(UsageError) as caught, usage_errors(bound.OPTIONS):
        raise InputError(message)
    assert str(caught.value) == reworded
