"""One module per part of a Report, whose ``word(report)`` says what that part shows."""
