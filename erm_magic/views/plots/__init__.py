"""One module per part of a Report, whose ``draw(report, ax)`` plots that part."""
