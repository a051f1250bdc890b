"""The Numba plug-in, as far as it goes without a GPU."""

import itertools
import math
import os
import re
import subprocess
import sys

import numba_cuda
import pytest
from conftest import HELPER, KERNEL, descendants
from cuda.bindings.nvvm import nvvmError
from kernels import PLANT_TYPES, VALVE_TYPES, chain, nested_valve, valve
from llvmlite import ir
from no_gpu import as_for_an_h100, jit
from numba import cuda, float32, float64, void
from numba.cuda.cudadrv import driver, nvvm
from numba.cuda.cudadrv.error import NvvmWarning
from numba.cuda.extending import intrinsic

import warplink
from warplink.numba import install, optimized_ir, statistics

VECTOR = (float32[::1],)


def arithmetic(x):
    x[0] = math.sqrt(x[1]) / x[2] + math.sin(x[3]) * x[4]


def instructions(ptx):
    return re.findall(r"^\t([a-z][\w.]+)\s", ptx, re.MULTILINE)


@pytest.mark.parametrize(("function", "types"), [(valve, VALVE_TYPES), (nested_valve, PLANT_TYPES)])
def test_line_info_that_numba_alone_fails_on(function, types, request):
    with pytest.raises(nvvmError):
        cuda.compile_ptx(function, types, lineinfo=True, cc=(9, 0))
    request.getfixturevalue("plugin")
    ptx, _ = cuda.compile_ptx(function, types, lineinfo=True, cc=(9, 0))
    last_line = max(line for *_, line in function.__code__.co_lines() if line)
    assert re.search(rf"\.loc\s+1 {last_line} ", ptx) and "kernels.py" in ptx
    assert ", debug" not in ptx
    for lto in (True, False):
        cubin = jit(cuda.jit(function, lineinfo=True, lto=lto), types).get_cubin((9, 0, "a")).code
        assert b".debug_line" in cubin and b"kernels.py" in cubin


@pytest.mark.parametrize("lto", [True, False])
def test_every_chain_of_debug_and_plain_functions_links(plugin, lto):
    for levels in itertools.product([False, True], repeat=3):
        library = jit(chain(*levels, lto=lto), (float64[::1], float64))
        (ptx,) = library.get_asm_strs((9, 0, "a"))
        assert (", debug" in ptx) == levels[0], levels
        (kernel,) = warplink.inspect(library.get_cubin((9, 0, "a")).code).kernels
        assert "top" in kernel.symbol


@pytest.mark.parametrize("options", [{}, {"fastmath": True}, {"opt": False}])
def test_the_instructions_are_numbas_own(options, request):
    expected, _ = cuda.compile_ptx(arithmetic, VECTOR, cc=(8, 0), **options)
    request.getfixturevalue("plugin")
    ptx, _ = cuda.compile_ptx(arithmetic, VECTOR, cc=(8, 0), **options)
    assert "Warplink" in ptx and "Warplink" not in expected
    assert instructions(ptx) == instructions(expected) != []


@as_for_an_h100()
def test_a_device_function_keeps_its_name_and_drops_its_helpers(plugin):
    helper = cuda.jit(lambda x: x + x, device=True)
    options = {"abi_info": {"abi_name": "doubled"}, "cc": (9, 0)}
    ptx, _ = cuda.compile(lambda x: helper(x), (float32,), **options)
    assert re.search(r"\.visible \.func .* doubled\(", ptx) and ptx.count(".func") == 1
    lto_ir, _ = cuda.compile(lambda x: 2 * x, (float32,), output="ltoir", **options)
    assert lto_ir.startswith(b"\xed\x43\x4e\x7f")


@pytest.mark.parametrize("lto", [True, False])
def test_other_code_is_linked_in_and_its_absence_is_explained(plugin, lto):
    def kernel_with(**options):
        outside = cuda.declare_device("outside", "float32(float32)", abi="c", **options)
        return cuda.jit(lambda x: x.fill(outside(x[0])), lto=lto)

    # With no driver, cuda.core compiles CUDA C++ to LTO-IR alone.
    source = cuda.CUSource('extern "C" __device__ float outside(float x) { return x * 3; }')
    if not lto:
        name = {"abi_name": "outside"}
        ptx, _ = cuda.compile(lambda x: x * x, (float32,), abi_info=name, cc=(9, 0))
        source = cuda.PTXSource(ptx.encode())
    cubin = jit(kernel_with(link=[source]), VECTOR).get_cubin((9, 0, "a")).code
    assert warplink.check(cubin, gpu="H100").gpus[0].loads == 1
    with pytest.raises(warplink.Error, match="`outside` is used but never defined"):
        jit(kernel_with(), VECTOR)


def test_a_dead_back_end_is_an_exception_that_names_the_function(plugin):
    @intrinsic
    def unknown(_):
        def generate(context, builder, *_):
            signature = ir.FunctionType(ir.VoidType(), [])
            builder.call(ir.Function(builder.module, signature, "llvm.nvvm.made.up"), [])

        return void(), generate

    @cuda.jit(device=True)
    def helper():
        unknown()

    with pytest.raises(nvvmError, match=r"libNVVM failed on `[^`[]*::helper`") as caught:
        jit(cuda.jit(lambda x: helper()), VECTOR)
    assert isinstance(caught.value, warplink.Error)
    assert caught.value.diagnostics[0].places[0].file.startswith("helper (Numba IR")
    assert b".entry k" in nvvm.compile_ir([KERNEL.decode(), HELPER.decode()])


def test_a_crash_of_nvjitlink_is_an_exception(plugin):
    # Left to itself, it optimizes LTO-IR with full debug info, and dies.
    library = jit(chain(True, True, True, lto=True), (float64[::1], float64))
    linker = driver._Linker(cc=(9, 0, "a"), lto=True)
    linker.add_ltoir(library.get_ltoir((9, 0, "a")))
    with pytest.raises(warplink.Error, match="nvJitLink was killed by signal 11"):
        linker.complete()
    assert b".entry k" in nvvm.compile_ir([KERNEL.decode(), HELPER.decode()])


def test_libnvvms_options_and_warnings_pass_through(plugin):
    modules = [KERNEL.decode().replace("%p) {", "%p) noinline {"), HELPER.decode()]
    for _ in ("compiled", "cached"):
        with pytest.warns(NvvmWarning, match="overriding noinline"):
            assert b".entry k" in nvvm.compile_ir(modules, jump_table_density=50)
    with pytest.raises(warplink.Error, match="made-up"):
        nvvm.compile_ir(modules, made_up=2)


def test_one_pair_of_processes_serves_every_kernel(plugin):
    jit(cuda.jit(arithmetic), VECTOR)
    first, before = descendants(), statistics()
    jit(cuda.jit(valve), VALVE_TYPES)
    assert descendants() == first and len(first) == 2
    assert (statistics().compiled - before.compiled, statistics().linked - before.linked) == (2, 1)


def test_the_llvm_back_end(plugin):
    install(backend="llvm")
    before = statistics()
    library = jit(cuda.jit(arithmetic), VECTOR)
    assert "NVIDIA NVVM Compiler" not in library.get_asm_str((9, 0, "a"))
    assert (statistics().compiled - before.compiled, statistics().linked - before.linked) == (1, 1)


def test_optimized_ir_needs_an_llvm_and_says_so(monkeypatch):
    ir = optimized_ir(cuda.jit(valve), VALVE_TYPES, cc=(9, 0))
    assert "ptx_kernel" in ir and "alloca" not in ir
    monkeypatch.setenv("WARPLINK_LLVM", "nowhere")
    with pytest.raises(warplink.Error, match="conda install"):
        optimized_ir(valve, VALVE_TYPES)
    with pytest.raises(warplink.Error, match="0 signatures"):
        optimized_ir(valve)


def test_an_unknown_version_is_refused_unless_forced(monkeypatch):
    original = nvvm.compile_ir
    monkeypatch.setattr(numba_cuda, "__version__", "0.99.1")
    with pytest.raises(warplink.Error, match=r"this is 0\.99\.1[^$]*numba-cuda==0\.30"):
        install()
    assert nvvm.compile_ir is original
    install(force=True)
    assert nvvm.compile_ir is not original
    warplink.numba.uninstall()
    assert nvvm.compile_ir is original


def python(program, **variables):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
    assert done.returncode == 0, done.stderr
    return done.stdout.strip() + done.stderr


def test_the_variable_is_enough_and_a_second_process_compiles_nothing():
    program = """if True:
        import sys
        assert "numba" not in sys.modules
        from kernels import *
        import no_gpu, warplink.numba
        cuda.compile_ptx(valve, VALVE_TYPES, lineinfo=True, cc=(9, 0))
        no_gpu.jit(chain(False, False, True), (float64[::1], float64))
        counts = warplink.numba.statistics()
        print(counts.compiled, counts.linked, counts.cached)
    """
    variables = {"WARPLINK_NUMBA": "1", "WARPLINK_LLVM": "nowhere", "PATH": ""}
    assert python(program, **variables) == "3 1 0"
    assert python(program, **variables) == "3 1 4"


def test_numba_is_untouched_without_the_variable_or_with_a_wrong_one():
    program = """if True:
        import sys
        print("warplink" in sys.modules, end=" ")
        import warplink.numba
        from numba.cuda.cudadrv import nvvm
        print(nvvm.compile_ir.__module__)
    """
    assert python(program) == "False numba.cuda.cudadrv.nvvm"
    output = python(program, WARPLINK_NUMBA="gcc")
    assert output.startswith("True numba.cuda.cudadrv.nvvm") and "without Warplink" in output
