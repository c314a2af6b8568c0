"""PyTorch: the rows behind a loader or a dataset, where reading them loads nothing."""

import sys
from typing import Any

from erm_magic.capture.calls import Adapter
from erm_magic.capture.facts import Labelled


def labelled(data: Any) -> Labelled:
    """Return the inputs and labels in a pair, or in a dataset of tensors; else the data itself."""
    if isinstance(data, list | tuple) and len(data) > 1:
        return data[0], data[1]
    if (library := sys.modules.get("torch.utils.data")) is not None:
        if type(data) is library.DataLoader:
            return labelled(data.dataset)
        if type(data) is library.TensorDataset:
            return labelled(data.tensors)
        if type(data) is library.Subset and (whole := labelled(data.dataset))[1] is not None:
            return whole[0][data.indices], whole[1][data.indices]
    return data, None


ADAPTER = Adapter()
