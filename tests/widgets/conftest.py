import pytest

import erm_magic as erm


@pytest.fixture
def explore():
    """Open explorers, and close them afterwards."""
    opened = []

    def explore(*args, **settings):
        opened.append(erm.explore(*args, **settings))
        return opened[-1]

    yield explore
    for explorer in opened:
        explorer.close()


@pytest.fixture
def pictures():
    """Return the PNGs that an explorer shows."""
    return lambda explorer: [bytes(image.value) for image in explorer.children[2].children]
