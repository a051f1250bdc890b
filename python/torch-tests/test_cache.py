"""What is compiled again, and what is not."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from conftest import output_of, start_python, steps_run, value_of, write

import warplink
from warplink.torch import load_inline

KERNEL = """
__global__ void fill(float* x) { *x = %d; }
int64_t value(torch::Tensor x) {
  if (x.is_cuda()) fill<<<1, 1>>>(x.data_ptr<float>());
  return %d;
}"""
# This header of PyTorch's takes a second to compile, where `torch/extension.h` takes half a minute.
SMALL = "c10/util/Exception.h"
RETURN = 'extern "C" int value() { return VALUE; }\n'
LOAD = """
import ctypes, warplink.torch
path = warplink.torch.load("moved", ["src/a.cpp"], extra_include_paths=["include"],
                           is_python_module=False, verbose=True)
print("value", ctypes.CDLL(path).value(), "in", path)
"""


def test_an_edited_kernel_leaves_the_bindings_and_the_headers_alone(capsys, salt):
    def build(name, value):
        declaration, kernel = "int64_t value(torch::Tensor x);", KERNEL % (value, value)
        module = load_inline(name, declaration, kernel, functions="value", verbose=True)
        assert module.value(torch.zeros(1)) == value
        return steps_run(capsys.readouterr().err)

    build("kernel", salt)
    edit = build("kernel", salt + 1)
    assert any("kernel.cu" in step for step in edit)
    assert not any("kernel.cpp" in step or "precompile" in step for step in edit)
    assert build("kernel", salt) == []
    another = build(f"kernel_{salt}", salt)
    assert another and not any("precompile" in step for step in another)


@pytest.mark.parametrize(
    "start",
    [
        f'/* A comment. */\n#include "{SMALL}"',
        '#include "once.h"',
        '#include "guarded.h"\n#include <vector>',
    ],
)
def test_headers_are_shared_however_they_are_reached(sandbox, capsys, salt, start):
    files = {
        "plain.cpp": f"#include <{SMALL}>\n#define VALUE 1\n{RETURN}",
        "once.h": f"// Mine.\n#pragma once\n#include <{SMALL}>\nconst int own = {salt};\n",
        "guarded.h": '#ifndef MY_GUARD\n#define MY_GUARD\n#include "once.h"\n#endif\n',
        "other.cpp": f"{start}\n#define VALUE {salt}\n{RETURN}",
    }
    write(sandbox, files)
    assert value_of("plain", "plain.cpp") == 1
    assert value_of("other", "other.cpp", verbose=True) == salt
    assert "precompile headers for C++: cached" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("start", "has_effect"),
    [
        (f"#include <{SMALL}>\n#define NDEBUG", False),
        (f"#define NDEBUG\n#include <{SMALL}>", True),
        ('#include "defines.h"', True),
        ('#include "guard.h"', True),
    ],
)
def test_a_macro_counts_where_it_stands(sandbox, start, has_effect):
    """With NDEBUG, this header of PyTorch's defines a check that does not evaluate its argument."""
    count = """
    extern "C" int value() {
      int count = 0;
      TORCH_INTERNAL_ASSERT_DEBUG_ONLY(++count);
      return count;
    }"""
    files = {
        "defines.h": f"#pragma once\n#define NDEBUG\n#include <{SMALL}>\n",
        "guard.h": f"#ifndef NDEBUG\n#define NDEBUG\n#include <{SMALL}>\n#endif\n",
        "a.cpp": start + count,
    }
    write(sandbox, files)
    assert value_of("macro", "a.cpp") == (0 if has_effect else 1)


def test_an_edited_header_is_seen(sandbox):
    write(sandbox, {"a.cpp": f'#include "own.h"\n{RETURN}'})
    for value in (1, 2, 1):
        write(sandbox, {"own.h": f"#include <{SMALL}>\n#define VALUE {value}\n"})
        assert value_of("header", "a.cpp") == value


def project(folder, value):
    source = f"#include <{SMALL}>\n#include <own.h>\nconst char* file = __FILE__;\n{RETURN}"
    write(folder, {"src/a.cpp": source, "include/own.h": f"#define VALUE {value}\n"})


def test_a_moved_checkout_is_a_hit_and_still_sees_edits(sandbox, monkeypatch, capsys, salt):
    def build(folder):
        monkeypatch.chdir(sandbox / folder)
        value = value_of("moved", ["src/a.cpp"], extra_include_paths=["include"], verbose=True)
        return value, steps_run(capsys.readouterr().err)

    project(sandbox / "old", salt)
    assert build("old")[0] == salt
    shutil.copytree(sandbox / "old", sandbox / "new place", copy_function=shutil.copy)
    assert build("new place") == (salt, [])
    project(sandbox / "new place", salt + 1)
    assert build("new place") == (salt + 1, ["compile src/a.cpp", "link"])
    assert build("old") == (salt, [])


def test_a_path_that_the_result_holds_keeps_it_from_moving(sandbox, monkeypatch):
    for name in ("a", "longer"):
        write(sandbox / name, {"a.cpp": f"#define VALUE sizeof(HOME)\n{RETURN}"})
        monkeypatch.chdir(sandbox / name)
        flags = [f"""'-DHOME="{Path.cwd()}"'"""]
        assert value_of("fixed", "a.cpp", extra_cflags=flags) == len(str(Path.cwd())) + 1


@pytest.mark.long
def test_a_new_environment_is_a_hit_and_shares_the_headers(sandbox, salt):
    """The second PyTorch has copies of the headers and libraries, and links to everything else."""
    package, copy = Path(torch.__file__).parent, sandbox / "site/torch"
    for folder in ("include", "lib"):
        shutil.copytree(package / folder, copy / folder, copy_function=shutil.copy)
    for entry in [*package.iterdir(), *package.parent.glob("nvidia")]:
        link = (copy if entry.parent == package else copy.parent) / entry.name
        if not link.exists():
            link.symlink_to(entry)
    elsewhere = {"PYTHONPATH": ":".join([str(copy.parent), *sys.path[1:]])}

    def build(**variables):
        output = output_of(start_python("-c", LOAD, **variables))
        return output.splitlines()[-1], steps_run(output)

    project(sandbox, salt)
    result, _ = build()
    assert build(**elsewhere) == (result, [])
    project(sandbox, salt + 1)
    result, steps = build(**elsewhere)
    assert f"value {salt + 1} " in result and steps == ["compile src/a.cpp", "link"]
    with (copy / "include" / SMALL).open("a") as header:
        header.write("\n#define value() value() { return -1; } int unused()\n")
    assert "value -1 " in build(**elsewhere)[0]


def test_another_pytorch_is_a_miss(sandbox, monkeypatch, capsys, salt):
    write(sandbox, {"a.cpp": f"#define VALUE {salt}\n{RETURN}"})
    value_of("version", "a.cpp")
    monkeypatch.setattr(torch, "__version__", "1.0")
    value_of("version", "a.cpp", verbose=True)
    assert "compile a.cpp" in steps_run(capsys.readouterr().err)


def test_eight_ranks_compile_once(sandbox, salt):
    project(sandbox, salt)
    ranks = f"""
import os, warplink.torch
children = []
for rank in range(8):
    children.append(os.fork())
    if children[-1] == 0:
        exec({LOAD!r})
        os._exit(0)
assert all(os.waitpid(child, 0)[1] == 0 for child in children)
"""
    output = output_of(start_python("-u", "-c", ranks))
    assert output.count(str(salt)) == 8
    assert output.count("compile src/a.cpp: cached") == 7 and output.count("link: cached") == 7


def test_operators_in_the_extensions_namespace_can_be_edited():
    def build(namespace, value):
        source = f"""
        #define LIBRARY(name, m) TORCH_LIBRARY(name, m)
        LIBRARY({namespace}, m) {{ m.def("f", []() -> int64_t {{ return {value}; }}); }}"""
        load_inline("fixed_ops" if namespace == "mine" else "named", source, is_python_module=False)

    build("TORCH_EXTENSION_NAME", 1)
    build("TORCH_EXTENSION_NAME", 2)
    assert (torch.ops.named.f(), torch.ops.named_v1.f()) == (1, 2)
    build("mine", 1)
    with pytest.raises(warplink.Error, match=r"already loaded another `TORCH_LIBRARY\(mine"):
        build("mine", 2)
    assert torch.ops.mine.f() == 1
