"""Tensors and arrays of other libraries as NumPy's. None of those libraries is ever imported."""

import sys
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError

_LIBRARIES = {"torch", "jax", "jaxlib", "cupy", "tensorflow"}


def packages_of(kind: type) -> set[str]:
    """Return the packages that define a class and its bases."""
    return {str(base.__module__).partition(".")[0] for base in kind.__mro__}


def is_instance(value: Any, module: str, name: str) -> bool:
    """Whether it is of a class in a library, which cannot be so unless that has been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(data: Any) -> bool:
    """Whether it is an array of PyTorch, JAX, CuPy or TensorFlow."""
    if type(data) is np.ndarray:
        return False
    return not _LIBRARIES.isdisjoint(packages_of(type(data))) and hasattr(data, "shape")


def holds_tensors(data: Any) -> bool:
    """Whether it is a tensor, or a list that was filled with them."""
    return is_tensor(data[0] if isinstance(data, list | tuple) and data else data)


def on_host(data: Any, name: str) -> Any:
    """Return tensors as arrays in main memory, without gradients, and other data as it is."""
    if isinstance(data, list | tuple) and holds_tensors(data):
        return [on_host(item, name) for item in data]
    if is_tensor(data):
        try:
            data = _as_array(data)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"{name} is a tensor whose values cannot be read ({type(error).__name__}). "
                "Pass an ordinary tensor, or a NumPy array."
            ) from error
    # NumPy has no bfloat16 or 8-bit floats of its own. Each of their values is a float32.
    narrow = isinstance(data, np.ndarray) and data.dtype.type.__module__ == "ml_dtypes"
    return data.astype(np.float32) if narrow else data


def _as_array(tensor: Any) -> Any:
    packages = packages_of(type(tensor))
    if "torch" not in packages:
        return np.asarray(tensor.get() if "cupy" in packages else tensor)
    torch, tensor = sys.modules["torch"], tensor.detach().cpu()
    if tensor.layout is not torch.strided:
        tensor = tensor.to_dense()
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if narrow else tensor).numpy()


def joined(data: Any, name: str, *, rows: int | None = None) -> Any:
    """Return a list of batches as one array, and other data as `on_host` does.

    Equally long tensors of one dimension may as well be rows. The number of ``rows`` decides.
    """
    tensors, data = holds_tensors(data), on_host(data, name)
    if not isinstance(data, list | tuple) or not data or _plain_length(data):
        return data
    if not all(isinstance(part, np.ndarray) for part in data):
        return data
    # Squeezing a last batch of one row leaves it a dimension short.
    parts = [*data[:-1], data[-1][None] if data[-1].ndim < data[0].ndim else data[-1]]
    if len({part.shape[1:] for part in parts}) > 1 or any(not part.ndim for part in parts):
        return data
    *sizes, last = map(len, parts)
    size = len(parts[0])
    if rows is not None:
        return np.concatenate(parts) if sum(sizes) + last == rows != len(parts) else data
    if any(other != size for other in sizes) or last > size:
        return data  # Sequences of any length, whose items are no independent rows.
    if last < size or size == 1 or parts[0].ndim > 1:
        return np.concatenate(parts)
    if tensors:
        raise InputError(
            f"{name} holds {len(parts):,} tensors of {size:,} values, which may be batches or "
            "rows. Join batches with torch.cat or concatenate, and rows with stack."
        )
    return data


def joined_alike(arrays: dict[str, Any]) -> list[Any]:
    """Return `joined` of each named array. One that is no list of batches gives the rows' count."""
    rows = next(filter(None, map(_plain_length, arrays.values())), None)
    return [joined(data, name, rows=rows) for name, data in arrays.items()]


def _plain_length(data: Any) -> int:
    if isinstance(data, list | tuple):
        return len(data) if data and not getattr(data[0], "ndim", 0) else 0
    return int(next(iter(getattr(data, "shape", ())), 0))
