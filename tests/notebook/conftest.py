import pytest

CLASSIFICATION = """\
import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier
import erm_magic as erm

X, y = make_classification(400, 6, flip_y=0.15, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
"""


@pytest.fixture(scope="session")
def classification():
    """A cell that imports the usual names and splits 400 rows into 300 and 100."""
    return CLASSIFICATION


@pytest.fixture
def data(run, shell):
    """The namespace of a shell that has run that cell."""
    run(CLASSIFICATION)
    return shell.user_ns


@pytest.fixture
def refusal(run):
    """Run a cell that must end in a one-line UsageError, and return the line."""

    def refusal(source):
        ran = run(source, fails=True)
        assert type(ran.error).__name__ == "UsageError", ran.stdout
        assert ran.stderr == f"UsageError: {ran.error}\n"
        assert "\n" not in str(ran.error)
        assert not ran.reports
        return str(ran.error)

    return refusal
