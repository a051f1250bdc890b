"""Takes a `@cuda.jit` kernel all the way to its cubin on a machine with no GPU."""

from types import SimpleNamespace
from typing import Any
from unittest import mock

from numba.cuda import dispatcher
from numba.cuda.cudadrv import devices

H100 = SimpleNamespace(compute_capability=(9, 0))


def jit(kernel: Any, argument_types: tuple[Any, ...]) -> Any:
    """What the first launch does, short of loading the cubin. Gives the kernel's code library."""
    with (
        mock.patch.object(dispatcher, "get_current_device", lambda: H100),
        mock.patch.object(devices, "get_context", lambda: SimpleNamespace(device=H100)),
    ):
        library = dispatcher._Kernel(kernel.py_func, argument_types, **kernel.targetoptions).library
        library.get_cubin()
    return library
