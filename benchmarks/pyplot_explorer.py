"""The explorer's peer: the fit, the terms and their stack, drawn afresh with pyplot."""

from matplotlib import pyplot as plt

from erm_magic import theory

TERMS = ["bayes", "approximation", "estimation", "optimization"]


def redraw(lesson):
    curves, table = lesson.curves, lesson.table
    figure, (fits, terms, stack) = plt.subplots(1, 3, figsize=(12, 3.6))
    fits.scatter(curves["x"], curves["y"], s=12, color="grey")
    for name in ("bayes", "best", "exact", "found"):
        fits.plot(curves["grid"], curves[name], label=name)
    fits.set(title="Fits to one sample", xlabel="x", ylim=(-2, 2))
    fits.legend()
    terms.bar_label(terms.barh(TERMS, [lesson.values[name] for name in TERMS]), fmt="%.4f")
    terms.set(title="Mean risk")
    stack.stackplot(table["capacity"], [table[name] for name in TERMS], labels=TERMS)
    stack.plot(table["capacity"], table["risk"], label="risk")
    stack.set(title="Mean risk against degree", xlabel="degree", ylim=(0, 0.32))
    stack.legend()
    figure.tight_layout()
    return figure


def show(degree=3, n=30, noise=0.2, steps=100):
    redraw(theory.decompose(capacity=degree, n=n, noise=noise, steps=steps).lesson)
    plt.show()
