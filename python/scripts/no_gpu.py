"""Takes a `@cuda.jit` kernel all the way to its cubin on a machine with no GPU."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

from numba.cuda import dispatcher
from numba.cuda.cudadrv import devices

H100 = SimpleNamespace(compute_capability=(9, 0))


@contextlib.contextmanager
def as_for_an_h100() -> Iterator[None]:
    with (
        mock.patch.object(dispatcher, "get_current_device", lambda: H100),
        mock.patch.object(devices, "get_context", lambda: SimpleNamespace(device=H100)),
    ):
        yield


@as_for_an_h100()
def jit(kernel: Any, argument_types: tuple[Any, ...]) -> Any:
    """What the first launch does, short of loading the cubin. Gives the kernel's code library."""
    library = dispatcher._Kernel(kernel.py_func, argument_types, **kernel.targetoptions).library
    library.get_cubin()
    return library
