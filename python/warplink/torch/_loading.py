"""Loading a library into this process, also beside an earlier version of itself."""

import importlib.util
import mmap
import re
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import torch

from .._diagnostics import error
from ._request import BuildError

# The object whose constructor registers operators. Its symbol has the length of its name.
REGISTRATION = re.compile(rb"_ZL(\d+)(TORCH_LIBRARY_(?:FRAGMENT_|IMPL_)?static_init_\w+)")
OWNER = "TORCH_LIBRARY_static_init_"

_lock = threading.RLock()
# How many libraries have been loaded under each name.
_versions: Counter[str] = Counter()
# For each library as it was first built, the name and the file under which it was loaded.
_loaded: dict[Path, tuple[str, Path]] = {}
_modules: dict[Path, ModuleType] = {}
_namespaces: set[str] = set()


def registrations(library: Path) -> set[str]:
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
        found = REGISTRATION.findall(contents)
    return {symbol[: int(length)].decode() for length, symbol in found}


def choose(name: str, build: Callable[[str], Path]) -> tuple[str, Path]:
    """Builds the extension, and gives the name to import it by and its file."""
    first = library = build(name)
    with _lock:
        if first in _loaded:
            return _loaded[first]
        version, symbols = _versions[name], registrations(library)
        # pybind11 hands out the old module for a name that it knows. A prefix makes the name new
        # and leaves the entry point's as it is, so that the bindings need not be compiled again.
        import_name = f"{name}_v{version}.{name}" if version else name
        if version and any(symbol.partition("_init_")[2].startswith(name) for symbol in symbols):
            # The namespace may be TORCH_EXTENSION_NAME, to which PyTorch adds the version.
            import_name = f"{name}_v{version}"
            library = build(import_name)
            symbols = registrations(library)
        namespaces = {each.removeprefix(OWNER) for each in symbols if each.startswith(OWNER)}
        for taken in sorted(namespaces & _namespaces):
            # PyTorch would throw while the library is being loaded, which ends the process.
            problem = error(
                "duplicate-symbol",
                f"this process has already loaded another `TORCH_LIBRARY({taken}, ...)`",
                help="restart Python, or name the namespace `TORCH_EXTENSION_NAME`, which changes "
                "with each edit",
            )
            raise BuildError(name, *problem.diagnostics)
        _namespaces.update(namespaces)
        _versions[name] += 1
        _loaded[first] = import_name, library
        return import_name, library


def import_module(name: str, library: Path) -> ModuleType:
    with _lock:
        if library not in _modules:
            spec = importlib.util.spec_from_file_location(name, library)
            assert spec and spec.loader, "a file that ends in `.so` has a loader"
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            _modules[library] = module
        return _modules[library]


def load_operators(library: Path) -> None:
    torch.ops.load_library(str(library))
