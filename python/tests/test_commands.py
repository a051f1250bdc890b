"""`link`, `inspect` and `check`."""

import pickle
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import HELPER, KERNEL

import warplink


def cubin(*inputs, **options):
    return warplink.link(inputs or [KERNEL, HELPER], emit="cubin", backend="nvvm", **options)


def test_paths_and_bytes_give_the_same_code():
    Path("-k.ll").write_bytes(KERNEL)
    Path("@h.ll").write_bytes(HELPER)
    from_paths = warplink.link(["-k.ll", Path("@h.ll")], output="-", emit="ptx", arch="9.0")
    from_bytes = warplink.link(bytearray(KERNEL), memoryview(HELPER), arch="sm_90")
    assert from_paths.code == from_bytes.code == Path("-").read_bytes()
    assert (from_bytes.kind, from_bytes.archs, from_bytes.kernels) == ("ptx", ("sm_90",), ("k",))
    assert ".entry k(" in from_bytes.text and from_bytes.path is None


def test_options_reach_the_link():
    fatbin = warplink.link(KERNEL, HELPER, output="k.fatbin", arch=["8.0", "9.0+PTX"], jobs=1)
    assert [(each.arch, each.kind) for each in warplink.inspect(fatbin.path).images] == [
        ("sm_80", "cubin"),
        ("sm_90", "cubin"),
        ("sm_90", "ptx"),
    ]
    assert ".extern .func" in warplink.link(KERNEL, relocatable=True).text
    assert ".visible .func" in warplink.link(KERNEL, HELPER, exports="twice").text
    assert "call" in warplink.link(KERNEL, HELPER, opt=0).text
    assert ".version 8.0" in warplink.link(KERNEL, HELPER, flags=["--ptx-version", "8.0"]).text
    with pytest.raises(warplink.Error, match="is text, and this is fatbin"):
        _ = fatbin.text


def test_an_error_carries_its_diagnostics_through_a_pickle():
    with pytest.raises(warplink.Error) as caught:
        warplink.link(KERNEL, output="k.ptx")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.code == "undefined-symbol"
    assert error.diagnostics[0].places[0].file == "input-1"
    assert "kernel `k` -> `twice`" in str(error)
    assert not Path("k.ptx").exists()


@pytest.mark.parametrize(
    ("call", "code", "text"),
    [
        (lambda: warplink.link("absent.ll"), "io", "absent.ll"),
        (lambda: warplink.link(), "usage", "no inputs"),
        (lambda: warplink.link(b""), "damaged-input", "`input-1`"),
        (lambda: warplink.link(KERNEL.decode()), "usage", "text.encode()"),
        (lambda: warplink.link("a\0b"), "io", "null byte"),
        (lambda: warplink.link(KERNEL, arch="--help"), "usage", "--help"),
        (lambda: warplink.link(KERNEL, debug=True), "usage", "`debug` is True"),
        (lambda: warplink.link(KERNEL, HELPER, output="no/k.ptx"), "io", "no/k.ptx"),
        (lambda: warplink.inspect(cubin().code[:100]), "damaged-input", "input-1"),
        (lambda: warplink.check("absent.so"), "io", "absent.so"),
        (lambda: warplink.check(cubin(), gpu="Voodoo"), "usage", "Voodoo"),
    ],
)
def test_bad_input_is_named(call, code, text):
    with pytest.raises(warplink.Error) as caught:
        call()
    assert caught.value.code == code and text in str(caught.value)


def test_warnings_are_kept_and_shown():
    with pytest.warns(warplink.Warning, match="no-kernels") as shown:
        linked = warplink.link(HELPER)
    assert [each.code for each in linked.warnings] == ["no-kernels"]
    assert shown[0].filename == __file__


def test_inspect_and_check_take_a_result():
    linked = cubin(arch="sm_80")
    (kernel,) = warplink.inspect(linked).kernels
    assert (kernel.name, kernel.arch, kernel.file) == ("k", "sm_80", "input-1")
    assert kernel.registers > 0
    assert warplink.check(linked, gpu="A100")
    report = warplink.check(linked, gpu=["A100", "H100"], kernels=True)
    assert not report and [each.works for each in report.gpus] == ["yes", "no"]
    assert report.kernels[1].error == "cudaErrorNoKernelImageForDevice"
    with pytest.raises(warplink.Error, match="no-kernel-image"):
        report.raise_for_errors()


def test_inspect_gives_parameters():
    ptx = b".version 8.0\n.target sm_90\n.entry k(.param .u32 n, .param .u64 p) { ret; }\n"
    assert warplink.inspect(ptx).kernels[0].parameters == ((0, 4), (8, 8))


def test_check_says_what_it_could_not_see():
    Path("ext.c").write_text("void PyInit_ext(void) {}")
    for command in ("-o libcore.so", "-Wl,--no-as-needed libcore.so -o ext.so"):
        subprocess.run(["gcc", "-shared", "ext.c", *command.split()], check=True)
    with zipfile.ZipFile("ext-1-py3-none-any.whl", "w") as wheel:
        wheel.write("ext.so")
    report = warplink.check("ext-1-py3-none-any.whl")
    assert report.ok and [each.names for each in report.unchecked] == [("libcore.so",)]
    assert "not checked: libcore.so" in repr(report)


def test_tables_show_names_as_text():
    name = "<script>\x1b&.cubin"
    Path(name).write_bytes(cubin(arch="sm_80").code)
    for result in (warplink.inspect(name), warplink.check(name, gpu="H100", kernels=True)):
        assert "<table>" in result._repr_html_() and "<script>" not in result._repr_html_()
        assert r"&lt;script&gt;\x1b&amp;.cubin" in result._repr_html_()
        assert r"<script>\x1b&.cubin" in repr(result) and "\x1b" not in repr(result)
    long = warplink.Table(warplink.inspect(name).kernels * 103)
    assert repr(long).endswith("and 3 more") and long._repr_html_().count("<tr>") == 101


def test_a_result_becomes_cuda_cores_object_code():
    linked = cubin()
    assert (linked.to_cuda_core().code_type, linked.to_cuda_core().code) == ("cubin", linked.code)
