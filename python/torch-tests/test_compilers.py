"""Choosing a compiler, and what is said when a build fails or takes long."""

import ctypes
import io
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from conftest import output_of, start_python, steps_run, value_of, write
from torch.utils import cpp_extension

import warplink
import warplink.torch
from warplink.torch import _progress, load_inline

IS_CLANG = """
extern "C" int value() {
#ifdef __clang__
  return 1;
#else
  return 0;
#endif
}
"""


def test_what_clang_rejects_goes_to_nvcc_with_one_warning(sandbox, capsys, salt):
    name = f"k{salt}.cu"
    # Only nvcc defines this macro.
    result = f"{salt} + 0 * __CUDACC_VER_BUILD__"
    source = f'__global__ void k() {{}}\nextern "C" int value() {{ return {result}; }}\n'
    write(sandbox, {name: source, "a.cpp": "int other;"})
    with pytest.raises(warplink.Error, match=f"{name}:2"):
        value_of("fallback", [name], compiler="clang")
    with pytest.warns(warplink.Warning, match=f"`{name}` is compiled by nvcc.*VER_BUILD") as caught:
        assert value_of("fallback", [name, "a.cpp"]) == salt
    assert len(caught) == 1 and "clang reports this" in capsys.readouterr().err

    write(sandbox, {"a.cpp": f"int other = {salt};"})
    assert value_of("fallback", [name, "a.cpp"], verbose=True) == salt
    log = capsys.readouterr().err
    assert steps_run(log) == ["compile a.cpp", "link"] and "clang reports" not in log


MIN_AND_MAX = r"""
#include <cstdio>
#include <cmath>
#include <typeinfo>
template <class T> void show(T x) { printf("%s %Lg\n", typeid(x).name(), (long double)x); }
template <class A, class B> void mixed(A a, B b) {
  show(min(a, a)), show(min(a, b)), show(min(b, a)), show(min(b, b));
  show(max(a, a)), show(max(a, b)), show(max(b, a)), show(max(b, b));
}
__host__ __device__ int both(int a) { return min(a, 7); }
__global__ void k(int* p) { *p = both(max(*p, 1)); }
extern "C" int value() {
  mixed(-1, 2u), mixed(-1l, 2ul), mixed(-1ll, 2ull), mixed((short)-3, 'a');
  mixed(-0.1f, 0.1), mixed(NAN, 2.0);
  show(umin(-1, 2)), show(llmin(-1, 2)), show(ullmin(-1, 2));
  show(umax(-1, 2)), show(llmax(-1, 2)), show(ullmax(-1, 2));
  fflush(stdout);
  return both(9);
}
"""


def test_host_code_has_the_min_and_max_of_nvcc(sandbox, capfd):
    write(sandbox, {"a.cu": MIN_AND_MAX, "empty.h": ""})

    def printed(name, **options):
        assert value_of(name, "a.cu", **options) == 7
        return capfd.readouterr().out.splitlines()

    expected = printed("by_nvcc", compiler="nvcc")
    assert len(expected) == 54
    assert printed("precompiled", compiler="clang") == expected
    forced = ["-include", str(sandbox / "empty.h")]
    assert printed("not_precompiled", compiler="clang", extra_cuda_cflags=forced) == expected


def test_a_cured_header_brings_a_source_back_to_clang(sandbox, salt):
    name, rejected = f"a{salt}.cpp", "#ifdef __clang__\n#error no\n#endif\n"
    write(sandbox, {name: f'// {salt}\n#include "own.h"\n{IS_CLANG}', "own.h": rejected})
    with pytest.warns(warplink.Warning, match="the host compiler"):
        assert value_of("cured", name) == 0
    write(sandbox, {"own.h": ""})
    assert value_of("cured", name) == 1
    assert value_of("cured", name, compiler="nvcc") == 0


def test_openmp_uses_the_host_compilers_library(sandbox, salt):
    source = """extern "C" int value() {
      int count = 0;
      #pragma omp parallel num_threads(3) reduction(+: count)
      count++;
      return count;
    }"""
    write(sandbox, {f"a{salt}.cpp": source})
    with pytest.warns(warplink.Warning, match="OpenMP"):
        flags = {"extra_cflags": ["-fopenmp"], "extra_ldflags": ["-fopenmp"]}
        assert value_of("openmp", f"a{salt}.cpp", **flags) == 3


def test_without_clang_one_line_says_how_to_get_it(sandbox, monkeypatch, salt):
    (sandbox / "bin").mkdir()
    for name in ("c++", "as", "ld", "sh"):
        (sandbox / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(sandbox / "bin"))
    monkeypatch.delenv("WARPLINK_CLANG", raising=False)
    write(sandbox, {"a.cpp": f"// {salt}\n{IS_CLANG}"})
    with pytest.warns(warplink.Warning, match="install.* clang") as caught:
        assert value_of("no_clang", "a.cpp") == 0
    assert [str(each.message).count("\n") for each in caught] == [0]
    assert value_of("no_clang", "a.cpp") == 0


def test_a_toolkit_of_another_major_version_is_refused(sandbox, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "11.8")
    write(sandbox, {"k.cu": ""})
    with pytest.raises(RuntimeError, match=r"is CUDA 1[2-9]\.\d, but PyTorch .* with CUDA 11\.8"):
        warplink.torch.load("mismatch", "k.cu")


def test_the_users_line_comes_before_the_templates():
    source = "struct Plain {};\n\nvoid sort(Plain* p) { std::sort(p, p + 9); }"
    with pytest.raises(warplink.Error) as caught:
        load_inline("noisy", source, functions="sort", compiler="clang")
    places = caught.value.diagnostics[0].places
    assert (places[0].file, places[0].line) == ("noisy.cpp", 3)
    assert "include/c++" in places[1].file and "precompiled" not in str(caught.value)


@pytest.mark.parametrize(
    ("definition", "near"),
    [
        ("int scale(long) { return 0; }", "`scale(long)`"),
        ("int scael(int) { return 0; }", "`scael(int)`"),
        ('extern "C" int scale(int) { return 0; }', '`scale`, which is `extern "C"`'),
    ],
)
def test_an_undefined_symbol_names_its_near_match(sandbox, definition, near):
    write(sandbox, {"a.cpp": "int scale(int);\nint f() { return scale(1); }", "b.cpp": definition})
    with pytest.raises(warplink.Error, match=r"`scale\(int\)` is used") as caught:
        warplink.torch.load("undefined", ["a.cpp", "b.cpp"])
    assert caught.value.code == "undefined-symbol" and near in str(caught.value)


def test_a_library_that_pytorch_needs_may_define_a_symbol(sandbox):
    source = """extern "C" int omp_get_num_procs();
    extern "C" int value() { return omp_get_num_procs(); }"""
    write(sandbox, {"a.cpp": source})
    assert value_of("indirect", "a.cpp") == len(os.sched_getaffinity(0))


@pytest.mark.parametrize("is_notebook", [False, True])
def test_a_long_build_shows_progress(sandbox, monkeypatch, salt, is_notebook):
    monkeypatch.setattr(_progress, "REDRAWN" if is_notebook else "LOGGED", (0, 0.01))
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    if is_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    write(sandbox, {"a.cpp": f"// {salt}\n{IS_CLANG}"})
    value_of("slow", "a.cpp")
    shown = sys.stderr.getvalue()
    assert "building slow, 0 of 2 steps done" in shown
    assert ("\r" in shown, "\n" in shown) == (is_notebook, not is_notebook)


def test_install_reaches_code_that_imports_from_pytorch(sandbox):
    write(sandbox, {"a.cpp": IS_CLANG})
    original = cpp_extension.load
    try:
        for compiler, is_clang in [(None, 1), ("nvcc", 0)]:
            warplink.torch.install(compiler=compiler)
            path = cpp_extension.load("installed", ["a.cpp"], is_python_module=False)
            assert ctypes.CDLL(path).value() == is_clang
    finally:
        warplink.torch.uninstall()
    assert cpp_extension.load is original


def test_the_variable_installs_it_whatever_is_imported_first():
    show = "from torch.utils.cpp_extension import *; "
    show += "print(load.__module__, BuildExtension.__module__)"
    scripts = [show, "import warplink.torch; " + show]
    for process in [start_python("-c", script, WARPLINK_TORCH="1") for script in scripts]:
        assert "warplink.torch._jit warplink.torch._setuptools" in output_of(process)


def test_what_is_out_of_scope_goes_to_pytorch(monkeypatch):
    calls = []
    originals = warplink.torch._pytorch.ORIGINAL
    for name in ("load", "load_inline"):
        monkeypatch.setitem(originals, name, lambda **given: calls.append(given))
    warplink.torch.load("a", ["a.sycl"], verbose=True)
    load_inline("b", "text", sycl_sources="more", compiler="nvcc")
    monkeypatch.setattr(torch.version, "hip", "6.0")
    warplink.torch.load("c", "c.cu")
    assert calls == [
        {"name": "a", "sources": ["a.sycl"], "verbose": True},
        {"name": "b", "cpp_sources": "text", "sycl_sources": "more"},
        {"name": "c", "sources": "c.cu"},
    ]


@pytest.mark.parametrize("flags", [[], ["--use_fast_math"]])
def test_clang_rounds_and_approximates_where_nvcc_does(sandbox, flags):
    calls = ["sqrtf(x)", "sqrt(x)", "x / p[1]", "expf(x)", "powf(x, p[2])", "tanhf(x)", "logf(x)"]
    calls += ["log2f(x)", "log10f(x)", "exp10f(x)"]
    body = "".join(f"p[{index + 3}] = {call};" for index, call in enumerate(calls))
    write(sandbox, {"k.cu": f"__global__ void k(float* p) {{ float x = *p; {body} }}"})

    def instructions(compiler):
        images = ["-gencode=arch=compute_90,code=compute_90"]
        if compiler == "nvcc":
            images.append("--no-compress")
        options = {"extra_cuda_cflags": flags + images, "is_python_module": False}
        library = Path(warplink.torch.load("math", "k.cu", compiler=compiler, **options))
        return set(
            re.findall(rb"\b(?:sqrt|div|ex2|lg2|tanh|fma)\.[a-z.]+f32", library.read_bytes())
        )

    assert instructions("clang") == instructions("nvcc") != set()
