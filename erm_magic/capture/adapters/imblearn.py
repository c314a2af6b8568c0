"""imbalanced-learn, whose calls are watched as scikit-learn's are."""

from erm_magic.capture.calls import Adapter

ADAPTER = Adapter(stock=True, pure=True)
