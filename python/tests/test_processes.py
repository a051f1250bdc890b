"""Threads, fork and Ctrl-C."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import HELPER, KERNEL, descendants, interrupt, is_running, wait_until
from numba.cuda.cudadrv import nvvm

import warplink


def by_link(factor):
    helper = HELPER.replace(b"%x, 2", b"%%x, %d" % factor)
    return f", {factor};" in warplink.link(KERNEL, helper, backend="nvvm").text


def by_numba(factor):
    helper = HELPER.decode().replace("%x, 2", f"%x, {factor}")
    return b", %d;" % factor in nvvm.compile_ir([KERNEL.decode(), helper])


def by_build(factor):
    source = b"__global__ void k(int* p) { *p = %d; }" % factor
    return f", {factor};" in warplink.build(source, emit="ptx", compiler="nvrtc", arch="9.0").text


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("work", [by_link, by_build, by_numba])
def test_threads_and_forks_each_get_their_own_result(plugin, work):
    assert work(999)
    with ThreadPoolExecutor(3) as threads:
        from_threads = threads.map(work, range(1001, 1019, 2))
        with multiprocessing.get_context("fork").Pool(2) as forks:
            assert all(forks.map_async(work, range(2001, 2009, 2)).get(60))
        assert all(from_threads)
    assert work(3001)


def test_ctrl_c_stops_a_link_and_its_assembler(monkeypatch, sandbox):
    ptxas = sandbox / "slow/bin/ptxas"
    ptxas.parent.mkdir(parents=True)
    ptxas.write_text(f"#!{sys.executable}\nimport time\ntime.sleep(100)\n")
    ptxas.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(sandbox / "slow"))
    interrupt(lambda: warplink.link(KERNEL, HELPER, output="k.cubin"), "ptxas")
    assert not Path("k.cubin").exists()


def test_ctrl_c_stops_numbas_compile_and_the_next_one_works(plugin):
    steps = "".join(f"%v{n + 1} = udiv i32 %x, %v{n}\n" for n in range(100_000))
    slow = f"define i32 @twice(i32 %x) {{\n%v0 = add i32 %x, 1\n{steps}ret i32 %v100000\n}}"
    interrupt(lambda: nvvm.compile_ir([KERNEL.decode(), slow]), "--warplink-worker")
    assert by_numba(5)


@pytest.mark.parametrize("victim", ["serve", "--warplink-worker"])
def test_an_idle_process_that_dies_is_replaced(plugin, victim):
    assert by_numba(5)
    (pid,) = (pid for pid, line in descendants().items() if victim in line)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid) and len(list(Path(f"/proc/{pid}/task").glob("*"))) < 2)
    assert by_numba(7)
