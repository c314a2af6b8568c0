"""TensorFlow: its confusion matrix. Its models are Keras's."""

from collections.abc import Iterator
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Measured


def _table(call: Call, _: Any) -> Iterator[Fact]:
    truth, guess = call.arguments["labels"], call.arguments["predictions"]
    yield Measured(truth, guess, ["accuracy"], None, call.arguments["weights"], "confusion matrix")


ADAPTER = Adapter((Watched("confusion_matrix", "tensorflow.python.ops.confusion_matrix", _table),))
