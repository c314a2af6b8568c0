"""Observe the calls in a cell and turn them into records. No model or function is patched."""

from erm_magic.capture.cell import Recording, Subject
from erm_magic.capture.recorder import Recorder

__all__ = ["Recorder", "Recording", "Subject"]
