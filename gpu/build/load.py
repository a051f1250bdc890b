"""Loads the modules given as FILE:FACTOR into one process, then checks each one's results."""

import ctypes
import sys
from collections.abc import Callable

COUNT = 64
Values = ctypes.c_int * COUNT


def library(path: str) -> Callable[[Values], None]:
    transform = ctypes.CDLL(path, ctypes.RTLD_GLOBAL).transform

    def run(values: Values) -> None:
        if error := transform(values, COUNT):
            sys.exit(f"{path}: CUDA error {error}")

    return run


def module(path: str) -> Callable[[Values], None]:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if error := getattr(driver, name)(*arguments):
            sys.exit(f"{path}: {name} gave {error}")

    context, loaded, kernel, memory = (ctypes.c_void_p() for _ in range(4))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoad", ctypes.byref(loaded), path.encode())
    call("cuModuleGetFunction", ctypes.byref(kernel), loaded, b"transform")

    def run(values: Values) -> None:
        size = ctypes.c_size_t(ctypes.sizeof(values))
        call("cuMemAlloc_v2", ctypes.byref(memory), size)
        call("cuMemcpyHtoD_v2", memory, values, size)
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
        call("cuLaunchKernel", kernel, 1, 1, 1, COUNT, 1, 1, 0, None, arguments, None)
        call("cuMemcpyDtoH_v2", values, memory, size)

    return run


def main() -> None:
    pairs = [argument.rsplit(":", 1) for argument in sys.argv[1:]]
    runners = [(library if path.endswith(".so") else module)(path) for path, _ in pairs]
    for run, (path, factor) in zip(runners, pairs, strict=True):
        values = Values(*range(COUNT))
        run(values)
        if list(values) != [int(factor) * (x + 1) for x in range(COUNT)]:
            sys.exit(f"{path}: got {values[:4]} for a factor of {factor}")


if __name__ == "__main__":
    main()
