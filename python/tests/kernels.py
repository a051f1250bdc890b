"""Python functions that Numba cannot compile without the plug-in."""

import numpy as np
from numba import cuda, float64, from_dtype, int32, uint64

VALVE_TYPES = (uint64[::1], float64[::1], int32, int32)

LIMITS = np.dtype([("low", "f8"), ("high", "f8")], align=True)
STATE = np.dtype([("word", "u8"), ("limits", LIMITS)], align=True)
PLANT = np.dtype([("state", STATE), ("target", LIMITS)], align=True)
PLANT_TYPES = (from_dtype(PLANT)[::1], from_dtype(PLANT)[::1], int32, int32)


def valve(status, out, manual, locked):
    word = manual
    if word & 1:
        out[3] = 7.0
    out[3] = 0.0
    word = status[0]
    if manual:
        if locked:
            out[1] = 7.0
        if word & 1:
            out[3] = 2.0
        out[3] = 1.0


def nested_valve(status, out, manual, locked):
    word = manual
    if word & 1:
        out[3]["target"]["high"] = 7.0
    out[3]["target"]["high"] = 0.0
    word = status[0]["state"]["word"]
    if manual:
        if locked:
            out[1]["state"]["limits"]["low"] = 7.0
        if word & 1:
            out[3]["target"]["high"] = 2.0
        out[3]["target"]["high"] = 1.0


def chain(kernel_debug, middle_debug, leaf_debug, **options):
    """A kernel that sets `out[0]` to `2 * (x + 1) + 3` through two device functions."""

    @cuda.jit(device=True, debug=leaf_debug, opt=not leaf_debug)
    def leaf(x):
        return x + 1

    @cuda.jit(device=True, debug=middle_debug, opt=not middle_debug)
    def middle(x):
        return 2 * leaf(x)

    def top(out, x):
        out[0] = middle(x) + 3

    # As a decorator with arguments, `cuda.jit` loses `lto`.
    return cuda.jit(top, debug=kernel_debug, opt=not kernel_debug, **options)
