"""Lightning under its older name."""

from erm_magic.capture.adapters.lightning import ADAPTER

__all__ = ["ADAPTER"]
