"""Accelerate: its loader reads one batch ahead of the one that it hands on."""

from erm_magic.capture.calls import Adapter, Watched
from erm_magic.capture.facts import Fed

ADAPTER = Adapter(
    (
        Watched(
            "DataLoaderShard.__iter__",
            "accelerate.data_loader",
            lambda _, batch: [Fed(None, batch)],
            yields=True,
            by_anyone=True,
            located=False,
        ),
    )
)
