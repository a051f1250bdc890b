"""`build`, `build_inline` and `load_inline`. The modules' host functions run with no GPU."""

import inspect
import os
import shutil
from pathlib import Path

import pytest
import tvm_ffi.cpp
from conftest import interrupt, pinned

import warplink

KERNEL = b'extern "C" __global__ void fill(int* p) { *p = VALUE; }'


def test_build_takes_bytes_and_explains_its_steps():
    def build(value):
        return warplink.build(KERNEL, compiler="nvrtc", arch="sm_90", defines=f"VALUE={value}")

    first, again, other = build(1), build(1), build(2)
    assert [each.name for each in warplink.inspect(first).kernels] == ["fill"]
    assert first.kind == "fatbin" and first.to_cuda_core().code == first.path.read_bytes()
    assert again.path == first.path != other.path
    assert all(step.cached for step in again.steps) and "VALUE=2" in other.steps[0].reason


def test_build_writes_a_file_and_names_a_faulty_line():
    Path("-a b.cu").write_bytes(b"\n" + KERNEL)
    options = {"output": "k.ptx", "compiler": "nvrtc", "arch": "sm_80"}
    with pytest.raises(warplink.Error, match="VALUE") as caught:
        warplink.build("-a b.cu", **options)
    assert caught.value.diagnostics[0].places[0].line == 2 and not Path("k.ptx").exists()
    assert ", 1234;" in warplink.build("-a b.cu", defines=["VALUE=1234"], **options).text


def test_a_build_sees_the_folder_and_environment_of_the_moment(monkeypatch):
    for folder, arch in [("a", "8.0"), ("b", "8.0"), ("b", "9.0")]:
        Path("..", folder).mkdir(exist_ok=True)
        monkeypatch.chdir(Path("..", folder))
        monkeypatch.setenv("TVM_FFI_CUDA_ARCH_LIST", arch)
        Path("k.cu").write_bytes(KERNEL.replace(b"fill", folder.encode()))
        (kernel,) = warplink.inspect(
            warplink.build("k.cu", compiler="nvrtc", defines="VALUE")
        ).kernels
        assert (kernel.name, kernel.arch) == (folder, "sm_" + arch.replace(".", ""))


def test_a_crate_becomes_ptx(monkeypatch):
    flags = f"--sysroot={pinned('SYSROOT')}"
    monkeypatch.setenv("CARGO_TARGET_NVPTX64_NVIDIA_CUDA_RUSTFLAGS", flags)
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    for name in ("RUSTFLAGS", "CARGO_TARGET_DIR"):
        monkeypatch.delenv(name, raising=False)
    example = Path(__file__).parents[2] / "examples/rust-host/kernels"
    shutil.copytree(example, "kernels", ignore=shutil.ignore_patterns("target"))
    built = warplink.build("kernels", arch="sm_80")
    assert ".target sm_80" in built.text and ".entry saxpy" in built.text


def test_ctrl_c_stops_the_compiler():
    source = b"#include <thrust/sort.h>\n__global__ void k() {}"
    interrupt(lambda: warplink.build(source, output="k.so", arch="sm_90"), "nvcc")
    assert not Path("k.so").exists()


@pytest.mark.parametrize("name", ["load", "load_inline", "build_inline"])
def test_the_arguments_are_tvm_ffis(name):
    ours, theirs = (
        inspect.signature(getattr(it, name)).parameters for it in (warplink, tvm_ffi.cpp)
    )
    for each in theirs.values():
        assert (ours[each.name].kind, ours[each.name].default) == (each.kind, each.default)


def test_an_edited_header_gives_new_code_in_the_same_process(monkeypatch):
    monkeypatch.setenv("WARPLINK_CLANG", pinned("CLANG"))
    header = Path("my headers/value.h").absolute()
    header.parent.mkdir()

    def load(text):
        header.write_text(text)
        os.utime(header, (1, 1))
        return warplink.load_inline(
            "ops/1",
            cuda_sources=[
                '#include "value.h"',
                "__global__ void k() {}\nint value() { return V; }",
            ],
            functions="value",
            extra_cuda_cflags=[f"-I{header.parent}"],
            build_directory="build",
            compiler="clang",
            arch="sm_90",
        )

    first, second = load("#define V 1"), load("#define V 2")
    assert isinstance(first, tvm_ffi.Module) and (first.value(), second.value()) == (1, 2)
    assert tvm_ffi.load_module("build/ops_1.so").value() == 2
    assert warplink.check("build/ops_1.so", gpu="H100").gpus[0].loads == 1


def test_load_builds_files_and_sees_their_edits(sandbox):
    (sandbox / "k.cu").write_text("__global__ void k() {}\nint inner() { return 40; }")
    for value in (1, 2):
        (sandbox / "a.cpp").write_text(
            "#include <tvm/ffi/function.h>\nint inner();\n"
            f"int value() {{ return inner() + {value}; }}\n"
            "TVM_FFI_DLL_EXPORT_TYPED_FUNC(value, value);"
        )
        module = warplink.load("files", sources="a.cpp", cuda_files=[sandbox / "k.cu"])
        assert isinstance(module, tvm_ffi.Module) and module.value() == 40 + value
    with pytest.raises(warplink.Error, match="no `sources`"):
        warplink.load("files")


def test_flags_docstrings_and_cubins_arrive_as_they_were_given():
    source = """
        #include <string>
        extern "C" const char __tvm_ffi__cubin_k[], __tvm_ffi__cubin_k_end[];
        std::string text() { return A + std::to_string(B); }
        tvm::ffi::Bytes cubin() {
            return {__tvm_ffi__cubin_k, size_t(__tvm_ffi__cubin_k_end - __tvm_ffi__cubin_k)};
        }"""
    doc, cubin = 'a "quote", ??/ \\ and\na line: é', bytes(range(256)) + b')"'
    module = warplink.load_inline(
        "host",
        cpp_sources=source,
        functions={"text": doc, "cubin": ""},
        extra_cflags=["""'-DA="$(x) y"' -DB=7""", "-O0", "-DTVM_FFI_DLL_EXPORT_INCLUDE_METADATA=1"],
        embed_cubin={"k": cubin},
    )
    assert (module.text(), bytes(module.cubin())) == ("$(x) y7", cubin)
    assert module.get_function_doc("text") == doc


def test_an_error_has_the_line_in_the_users_text():
    with pytest.raises(warplink.Error) as caught:
        warplink.build_inline("ops", cpp_sources='#include <vector>\n\n#include "absent.h"\n')
    place = caught.value.diagnostics[0].places[0]
    assert (caught.value.code, place.source, place.line) == ("compile-failed", "ops.cpp", 3)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"cpp_sources": None}, "neither"),
        ({"functions": "f); int g("}, "no C++ identifier"),
        ({"cpp_sources": "// \udcff"}, "not UTF-8"),
        ({"backend": "hip"}, "CUDA alone"),
        ({"extra_cflags": ["-DA='"]}, "cannot split"),
    ],
)
def test_wrong_arguments_are_refused(options, text):
    with pytest.raises(warplink.Error) as caught:
        warplink.load_inline("ops", **{"cpp_sources": "int f();", **options})
    assert text in str(caught.value)
