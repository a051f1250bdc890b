"""Link, build, inspect and check CUDA device code. Each call runs the `warplink` executable."""

from ._build import Built, Step, build
from ._check import Report, Support, Unchecked, Verdict, check
from ._diagnostics import Diagnostic, Error, Place, Warning
from ._inline import build_inline, load, load_inline
from ._inspect import File, Image, Inspection, Kernel, inspect
from ._link import Linked, link
from ._size import Growth, Part, Saving, Sizes, size
from ._table import Table

__all__ = [
    "Built",
    "Diagnostic",
    "Error",
    "File",
    "Growth",
    "Image",
    "Inspection",
    "Kernel",
    "Linked",
    "Part",
    "Place",
    "Report",
    "Saving",
    "Sizes",
    "Step",
    "Support",
    "Table",
    "Unchecked",
    "Verdict",
    "Warning",
    "build",
    "build_inline",
    "check",
    "inspect",
    "link",
    "load",
    "load_inline",
    "size",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("warplink")
    if name in ("numba", "torch"):
        from importlib import import_module

        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
