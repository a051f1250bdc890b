"""Runs numba-cuda's `cudapy` tests with the plug-in, and those that fail again without it.

A process runs one module, and claims each test by creating a file. So once every module has been
started, a free core can join the one with the most tests left, and a crash loses only one test.
"""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
import unittest
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PACKAGE = "numba.cuda.tests.cudapy"
RESULTS = Path(os.environ["RESULTS"])
JOURNAL = RESULTS / "cudapy.jsonl"
CLAIMS = Path("claims").absolute()
Record = dict[str, Any]


def write(**record: object) -> None:
    with JOURNAL.open("ab", buffering=0) as journal:
        journal.write(json.dumps(record).encode() + b"\n")


def tests_of(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for each in suite:
        yield from tests_of(each) if isinstance(each, unittest.TestSuite) else [each]


def work(module: str, only: list[str]) -> None:
    """With `only`, this is the run without the plug-in."""
    from numba.cuda.cudadrv import nvvm

    import warplink.numba

    direct = {"direct": 0}
    compile_directly = nvvm.CompilationUnit.compile

    def compile_and_count(unit: object) -> object:
        direct["direct"] += 1
        return compile_directly(unit)

    nvvm.CompilationUnit.compile = compile_and_count

    def counts() -> Counter[str]:
        return Counter(vars(warplink.numba.statistics()) | direct)

    suite = unittest.defaultTestLoader.loadTestsFromName(f"{PACKAGE}.{module}")
    tests = {test.id(): test for test in tests_of(suite)}.values()
    common = {"module": module, "plugin": not only, "pid": os.getpid()}
    write(event="found", count=len(tests), **common)
    counted: Counter[str] = Counter()
    for test in tests:
        try:
            if not only:
                (CLAIMS / test.id()).touch(exist_ok=False)
            elif test.id() not in only:
                continue
        except FileExistsError:
            continue
        write(event="start", test=test.id(), **common)
        result, start = unittest.TestResult(), time.time()
        unittest.TestSuite([test]).run(result)
        log = "\n".join(f"{case}\n{text}" for case, text in result.errors + result.failures)
        is_skipped = any(case is test for case, _ in result.skipped) or not result.testsRun
        outcome = "failed" if not result.wasSuccessful() else "skipped" if is_skipped else "passed"
        new, counted = counts() - counted, counts()
        fields = {"outcome": outcome, "log": log, "wall": time.time() - start, "counts": new}
        write(event="end", test=test.id(), **fields, **common)


@dataclass
class Job:
    module: str
    plugin: bool
    process: "subprocess.Popen[bytes]"
    log: Path
    test: str | None = None
    has_loaded: bool = False


class Run:
    def __init__(self, modules: list[str]) -> None:
        self.modules, self.waiting = modules, modules.copy()
        self.jobs: dict[int, Job] = {}
        self.found: dict[str, int] = {}
        self.started: Counter[str] = Counter()
        self.ended: dict[bool, dict[str, Record]] = {True: {}, False: {}}
        self.to_repeat: dict[str, list[str]] = {}
        JOURNAL.write_text("")
        self.journal = JOURNAL.open("rb")

    def start(self, module: str, only: list[str]) -> None:
        log = Path(f"{module}-{time.time_ns()}.log")
        variables = {**os.environ, "WARPLINK_NUMBA": "0" if only else "1", "OMP_NUM_THREADS": "1"}
        command = [sys.executable, __file__, "--work", module, *only]
        with log.open("wb") as file:
            process = subprocess.Popen(
                command, stdout=file, stderr=file, env=variables, start_new_session=True
            )
        self.jobs[process.pid] = Job(module, not only, process, log)

    def start_one(self) -> bool:
        joining = Counter(job.module for job in self.jobs.values() if not job.has_loaded)
        left = {name: n - self.started[name] - 3 * joining[name] for name, n in self.found.items()}
        fullest = max(left, key=left.__getitem__, default=None)
        repeating = {job.module for job in self.jobs.values() if not job.plugin}
        if ready := self.to_repeat.keys() - repeating:
            self.start(min(ready), self.to_repeat.pop(min(ready)))
        elif self.waiting:
            self.start(self.waiting.pop(0), [])
        elif fullest and left[fullest] > 0:
            self.start(fullest, [])
        else:
            return False
        return True

    def read_journal(self) -> None:
        for line in self.journal:
            if not line.endswith(b"\n"):
                self.journal.seek(-len(line), os.SEEK_CUR)
                break
            record = json.loads(line)
            job, module = self.jobs[record["pid"]], record["module"]
            job.has_loaded = True
            job.test = record["test"] if record["event"] == "start" else None
            if record["event"] == "end":
                self.ended[job.plugin][record["test"]] = record
                if job.plugin and record["outcome"] == "failed":
                    self.to_repeat.setdefault(module, []).append(record["test"])
            elif job.plugin and record["event"] == "start":
                self.started[module] += 1
            elif job.plugin:
                self.found[module] = record["count"]

    def collect(self) -> None:
        dead = {pid: job for pid, job in self.jobs.items() if job.process.poll() is not None}
        self.read_journal()
        for pid, job in dead.items():
            if job.test or not job.has_loaded:
                log = (
                    f"exit {job.process.returncode}\n{job.log.read_text(errors='replace')[-5000:]}"
                )
                fields = {"outcome": "failed", "log": log, "wall": 0, "counts": {}}
                common = {"module": job.module, "plugin": job.plugin, "pid": pid}
                write(event="end", test=job.test or job.module, **fields, **common)
                self.read_journal()
            del self.jobs[pid]

    def until(self, deadline: float) -> None:
        try:
            while time.time() < deadline:
                self.collect()
                while len(self.jobs) < len(os.sched_getaffinity(0)) and self.start_one():
                    pass
                if not self.jobs:
                    return
                time.sleep(0.1)
            self.collect()
        finally:
            for pid in self.jobs:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)

    def report(self) -> bool:
        ours, theirs = self.ended[True], self.ended[False]
        done = Counter(record["module"] for record in ours.values())
        unfinished = [name for name in self.modules if done[name] < self.found.get(name, 1)]
        failed = {test: record for test, record in ours.items() if record["outcome"] == "failed"}
        without = {test: theirs.get(test, {}).get("outcome", "not run") for test in failed}
        only_ours = [test for test, outcome in without.items() if outcome != "failed"]
        counts: Counter[str] = Counter()
        seconds: Counter[str] = Counter()
        for record in ours.values():
            counts.update(record["counts"])
            seconds.update({record["module"]: record["wall"]})
        again = sorted({*unfinished, *(failed[test]["module"] for test in only_ours)})
        (RESULTS / "cudapy.json").write_text(json.dumps({"again": again, "seconds": seconds}))
        lines = [
            f"with the plug-in: {dict(Counter(record['outcome'] for record in ours.values()))}",
            f"Warplink compiled {counts['compiled']} programs and linked {counts['linked']} cubins",
            f"its cache answered {counts['cached']}; direct calls of libNVVM: {counts['direct']}",
            *(f"failed: {test} (without the plug-in: {it})" for test, it in without.items()),
            f"{'FAIL' if unfinished else 'PASS'} {len(unfinished)} of {len(self.modules)} modules "
            f"are unfinished {' '.join(unfinished)}",
            f"{'FAIL' if only_ours else 'PASS'} {len(only_ours)} failures with the plug-in alone",
        ]
        logs = [f"\n==== {test}\n{record['log']}" for test, record in failed.items()]
        (RESULTS / "cudapy.log").write_text("\n".join(lines + logs))
        print("\n".join(lines))
        return not (unfinished or only_ours)


def all_modules() -> list[str]:
    """What an earlier run left open, then the longest: by that run's times, else by size."""
    package: Any = importlib.util.find_spec("numba_cuda")
    files = Path(package.origin).parent.joinpath(*PACKAGE.split(".")).glob("test_*.py")
    sizes = {file.stem: file.stat().st_size for file in files}
    path = Path(__file__).with_name("earlier.json")
    earlier: Record = (
        json.loads(path.read_text()) if path.exists() else {"again": [], "seconds": {}}
    )
    return sorted(
        sizes, key=lambda m: (m not in earlier["again"], -earlier["seconds"].get(m, 0), -sizes[m])
    )


if __name__ == "__main__":
    if sys.argv[1] == "--work":
        work(sys.argv[2], sys.argv[3:])
    else:
        CLAIMS.mkdir()
        run = Run(sys.argv[2:] or all_modules())
        run.until(float(os.environ["STARTED"]) + float(sys.argv[1]) - 2)
        sys.exit(not run.report())
