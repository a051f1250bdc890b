"""What the results of `link` and `build` have in common."""

from typing import TYPE_CHECKING, Any

from ._diagnostics import error


class Code:
    """It can be an input of any function of the package."""

    if TYPE_CHECKING:

        @property
        def code(self) -> bytes: ...
        @property
        def kind(self) -> str: ...

    def __bytes__(self) -> bytes:
        return self.code

    @property
    def text(self) -> str:
        """The PTX or the IR."""
        self._need("ptx", "llvm-ir", purpose="is text")
        return self.code.decode()

    def to_cupy(self) -> Any:
        """Loads it on the current device, as a `cupy.cuda.Module`."""
        self._need("ptx", "cubin", "fatbin", purpose="loads in CuPy")
        import cupy

        module = cupy.cuda.Module()
        module.load(self.code)
        return module

    def to_cuda_core(self) -> Any:
        """A `cuda.core.ObjectCode`."""
        self._need("ptx", "cubin", "fatbin", "lto-ir", purpose="loads in cuda.core")
        from cuda.core import ObjectCode

        return getattr(ObjectCode, "from_" + self.kind.replace("-", ""))(self.code)

    def _need(self, *kinds: str, purpose: str) -> None:
        if self.kind not in kinds:
            raise error("usage", f"only {' or '.join(kinds)} {purpose}, and this is {self.kind}")
