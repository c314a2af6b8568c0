"""Observe the calls in a cell and turn them into records. Nothing is patched or attached."""

from erm_magic.capture.recorder import Recorder, Recording, Subject

__all__ = ["Recorder", "Recording", "Subject"]
