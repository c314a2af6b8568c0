"""mlxtend, whose calls are watched as those of any model are."""

from erm_magic.capture.calls import Adapter

ADAPTER = Adapter(stock=True)
