"""The shared computation: no IPython, ipywidgets or matplotlib."""
