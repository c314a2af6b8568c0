"""The formulas. Failure probabilities travel as logarithms, since δ/M can underflow."""
