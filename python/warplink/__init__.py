"""Link, build, inspect and check CUDA device code. Each call runs the `warplink` executable."""

from ._check import Report, Support, Verdict, check
from ._diagnostics import Diagnostic, Error, Place, Warning
from ._inspect import File, Image, Inspection, Kernel, inspect
from ._link import Linked, link
from ._table import Table

__all__ = [
    "Diagnostic",
    "Error",
    "File",
    "Image",
    "Inspection",
    "Kernel",
    "Linked",
    "Place",
    "Report",
    "Support",
    "Table",
    "Verdict",
    "Warning",
    "check",
    "inspect",
    "link",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("warplink")
    if name == "numba":
        from importlib import import_module

        return import_module(".numba", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
