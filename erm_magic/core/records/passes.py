"""One pass of a network over rows that the user named."""

from dataclasses import dataclass
from typing import Any

from erm_magic.core.metrics.outputs import Outputs
from erm_magic.core.records.rows import Rows


@dataclass(frozen=True, eq=False)
class NetworkPass:
    """A network's outputs and the fingerprints of its inputs, from a loader or from none."""

    outputs: Outputs
    rows: Rows
    loader: Any = None
