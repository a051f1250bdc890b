"""`warplink.pth` imports this when WARPLINK_NUMBA is set, to install the plug-in once the program
has imported `numba.cuda`. Numba's own entry point for extensions misses `compile_ptx`."""

import importlib.util
import os
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from ._diagnostics import Error, Warning


def install() -> None:
    from . import numba

    value: Any = os.environ.get("WARPLINK_NUMBA", "").strip().lower()
    try:
        if value not in ("", "0", "false", "no", "off"):
            numba.install(backend="nvvm" if value in ("1", "true", "yes", "on") else value)
    except Error as cause:
        message = f"WARPLINK_NUMBA is set, but Numba will compile without Warplink:\n{cause}"
        warnings.warn(message, Warning, stacklevel=1)


class Loader:
    """The real loader, followed by `install`."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: ModuleType) -> None:
        self.real.exec_module(module)
        install()


class Finder:
    is_searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        # numba-cuda's finder asks all the others again, this one too.
        if name != "numba.cuda" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None:
            spec.loader = cast(Any, Loader(spec.loader))
        return spec


sys.meta_path.insert(0, Finder())
