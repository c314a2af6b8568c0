"""One palette for cards, plots and the explorer.

The hues are Okabe and Ito's, which stay distinct under colour blindness. Each colour, the ink
included, is legible on white and on a dark theme, so pictures have a transparent background.
"""

INK = "#7b818a"
GRID = "#7b818a33"

BLUE = "#2b8ccc"
ORANGE = "#e08e00"
GREEN = "#009e73"
VERMILION = "#d55e00"
PURPLE = "#cc79a7"
SKY = "#56b4e9"
GREY = "#9aa0a8"

TEST = BLUE
TRAIN = ORANGE
TERMS = {"floor": GREY, "approximation": PURPLE, "estimation": BLUE, "optimization": ORANGE}
SERIES = (BLUE, ORANGE, GREEN, PURPLE, VERMILION, SKY)
