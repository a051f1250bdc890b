"""`warplink.pth` imports this when WARPLINK_NUMBA or WARPLINK_TORCH is set, to install a plug-in
once the program has imported the module that it changes. Numba's own entry point for extensions
misses `compile_ptx`, and PyTorch has none."""

import importlib.util
import os
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from ._diagnostics import Error, Warning

OFF = ("", "0", "false", "no", "off")
ON = ("1", "true", "yes", "on")


def install_for_numba(value: Any) -> None:
    from . import numba

    numba.install(backend="nvvm" if value in ON else value)


def install_for_torch(value: Any) -> None:
    # `warplink.torch` itself may be what is importing PyTorch's module.
    from .torch._install import install

    install(compiler=None if value in ON else value)


# For each module, its variable, its owner's name, and what installs the plug-in.
PLUGINS = {
    "numba.cuda": ("WARPLINK_NUMBA", "Numba", install_for_numba),
    "torch.utils.cpp_extension": ("WARPLINK_TORCH", "PyTorch", install_for_torch),
}


def install(module: str) -> None:
    variable, owner, install_with = PLUGINS[module]
    value = os.environ.get(variable, "").strip().lower()
    try:
        if value not in OFF:
            install_with(value)
    except Error as cause:
        message = f"{variable} is set, but {owner} will compile without Warplink:\n{cause}"
        warnings.warn(message, Warning, stacklevel=1)


class Loader:
    """The real loader, followed by `install`."""

    def __init__(self, real: Any, plugin: str) -> None:
        self.real, self.plugin = real, plugin

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: ModuleType) -> None:
        self.real.exec_module(module)
        install(self.plugin)


class Finder:
    is_searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        # numba-cuda's finder asks all the others again, this one too.
        if name not in PLUGINS or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None:
            spec.loader = cast(Any, Loader(spec.loader, name))
        return spec


sys.meta_path.insert(0, Finder())
