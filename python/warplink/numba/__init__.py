"""Numba's CUDA kernels, compiled through Warplink. Importing this changes nothing in Numba."""

import importlib.util
from typing import Any, Literal

from .._diagnostics import error
from .._server import for_numba
from . import _counts
from ._counts import Statistics

__all__ = ["Statistics", "install", "optimized_ir", "statistics", "uninstall"]

# The releases of numba-cuda whose insides `_hooks` is known to fit.
_SERIES = ("0.30",)

_is_installed = False


def _check_numba(force: bool) -> bool:
    """Whether Numba compiles at all, which its simulator does not."""
    cure = f"run `pip install 'numba-cuda=={_SERIES[-1]}.*'`"
    if importlib.util.find_spec("numba_cuda") is None:
        raise error("missing-tool", "numba-cuda is not installed", help=cure)
    import numba_cuda

    version = numba_cuda.__version__
    unknown = error(
        "unsupported-version",
        f"Warplink's plug-in knows numba-cuda {', '.join(_SERIES)}, and this is {version}",
        help=cure if force else f"{cure}, or try `warplink.numba.install(force=True)`",
    )
    if ".".join(version.split(".")[:2]) not in _SERIES and not force:
        raise unknown
    from numba.cuda.core import config

    if config.ENABLE_CUDASIM:
        return False
    try:
        from . import _hooks  # noqa: F401
    except (ImportError, AttributeError) as cause:
        raise unknown from cause
    return True


def install(*, backend: Literal["nvvm", "llvm"] = "nvvm", force: bool = False) -> None:
    """Sends all that Numba compiles from now on through Warplink.

    `force` tries a release of numba-cuda that the plug-in does not know.
    """
    global _is_installed
    if backend not in ("nvvm", "llvm"):
        raise error("usage", f'the back end is {backend!r}, not "nvvm" or "llvm"')
    if _check_numba(force):
        from . import _hooks

        _hooks.use(_hooks.replacements(backend))
        _is_installed = True


def uninstall() -> None:
    """Lets Numba compile by itself again. Kernels that are compiled stay as they are."""
    global _is_installed
    if _is_installed:
        from . import _hooks

        _hooks.use(_hooks.ORIGINAL)
        _is_installed = False
    for_numba.stop()


def statistics() -> Statistics:
    """What the plug-in has done in this process."""
    return _counts.total


def optimized_ir(
    function: Any, signature: Any = None, *, cc: tuple[int, int] | None = None, **options: object
) -> str:
    """The IR of a kernel or function as LLVM optimizes it; libNVVM never shows its own.

    `signature` may be left out for a `@cuda.jit` function that was compiled for exactly one. `cc`
    is by default the current GPU's, and `options` are those of `cuda.compile`.
    """
    if not _check_numba(force=_is_installed):
        raise error("usage", "Numba's simulator makes no IR", help="unset NUMBA_ENABLE_CUDASIM")
    from . import _hooks

    if signature is None:
        known = list(getattr(function, "overloads", ()))
        if len(known) != 1:
            message = f"the function has been compiled for {len(known)} signatures"
            raise error("usage", message, help="give one as the second argument")
        signature = known[0]
    return _hooks.optimized_ir(function, signature, cc, options)
