"""Holds `warplink check` against real wheels, healthy and then broken in three ways.

usage: real_wheels.py WARPLINK CUOBJDUMP FOLDER [NAME...]

The oracle is importing the package, and for a GPU that it lacks cuobjdump's list of its images.
FOLDER keeps the downloads, an environment for each set of requirements, and each report.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TORCH = "torch==2.16.0 torchvision==0.29.2 torchaudio==2.11.1 torchao==0.18.0 bitsandbytes==0.51.0"
ENVIRONMENTS = {
    "catboost": "catboost==1.2.10",
    "ct2": "ctranslate2==4.9.5",
    "cupy": "cupy-cuda13x[ctk]==14.2.0",
    "faiss": "faiss-gpu-cu12==1.14.1.post1",
    "jax": "jax[cuda13]==0.10.2",
    "numba": "numba-cuda[cu13]==0.30.4",
    "nvimg": "nvidia-nvimgcodec-cu13==0.9.0.20",
    "ort": "onnxruntime-gpu[cuda,cudnn]==1.32.0",
    "rapids": "rmm-cu13==26.10.0 kvikio-cu13==26.10.0",
    "torch": f"{TORCH} numpy",
    "warp": "warp-lang==1.20.1",
    "xgboost": "xgboost==3.2.0",
}
OLD_TORCH = "torch==2.11.0 nvidia-curand"
# This one comes from conda-forge, and is put on the library path.
OLD_CXX = "libstdcxx-ng=8"
# Some packages catch a failure to load their library, so the statement opens it again.
PRELUDE = "import ctypes, site; load = lambda name: ctypes.CDLL(site.getsitepackages()[0] + name)"
COMPLAINT = re.compile(
    r"([\w.+-]+): undefined symbol|version `(\S+)' not found|([\w.+-]+): cannot open shared object"
)
GPUS = [120, 100, 90, 89, 86, 80, 75, 70, 61, 60, 52, 50, 35]


@dataclass(frozen=True)
class Subject:
    """A distribution, the statement that loads it, and what is changed to break it.

    `with_kernels` is its chief file with device code, and `gpu` is one that it is made for.
    """

    name: str
    environment: str
    package: str
    statement: str
    other_version: str
    removed: str
    with_kernels: str | None = None
    gpu: int = 90


# fmt: off
SUBJECTS = [
    Subject("torch", "torch", "torch", "import torch",
            "nvidia-nccl-cu13==2.27.7", "nvidia/cudnn/lib/libcudnn.so.9", "lib/libtorch_cuda.so"),
    Subject("torchvision", "torch", "torchvision",
            "import torch; load('/torchvision/_C_stable.so'); import torchvision",
            OLD_TORCH, "torch/lib/libc10_cuda.so", "_C_stable.so"),
    Subject("torchaudio", "torch", "torchaudio",
            "import torch; load('/torchaudio/lib/libtorchaudio.so'); import torchaudio",
            OLD_TORCH, "nvidia/cu13/lib/libcufft.so.12", "lib/libtorchaudio.so"),
    Subject("torchao", "torch", "torchao", "import torch; load('/torchao/_C_cutlass_90a.abi3.so')",
            OLD_TORCH, "torch/lib/libtorch_cuda.so", "_C_cutlass_90a.abi3.so"),
    Subject("bitsandbytes", "torch", "bitsandbytes",
            "import torch; load('/bitsandbytes/libbitsandbytes_cuda132.so'); import bitsandbytes",
            "nvidia-cublas==13.0.0.19", "nvidia/cu13/lib/libcublasLt.so.13", "*_cuda132.so"),
    Subject("triton", "torch", "triton", "import triton", OLD_CXX, "triton/_C/libtriton.so"),
    Subject("cupy_cuda13x", "cupy", "cupy*", "import cupy; cupy.cuda.cufft; cupy.cuda.cusolver",
            "nvidia-cublas==13.0.0.19", "nvidia/cu13/lib/libcufft.so.12", "cuda/cub.*.so"),
    Subject("xgboost", "xgboost", "xgboost", "import xgboost",
            OLD_CXX, "xgboost.libs/libgomp*", "lib/libxgboost.so"),
    Subject("warp_lang", "warp", "warp", "import warp; load('/warp/bin/warp.so')",
            OLD_CXX, "warp/bin/warp.so", "bin/warp.so"),
    Subject("jax_cuda13_plugin", "jax", "jax_cuda13_plugin",
            "from jax_cuda13_plugin import _linalg, _solver, _versions",
            OLD_CXX, "jax_cuda13_plugin/_solver.so", "_linalg.so"),
    Subject("jax_cuda13_pjrt", "jax", "jax_plugins",
            "load('/jax_plugins/xla_cuda13/xla_cuda_plugin.so')",
            OLD_CXX, "jax_plugins/xla_cuda13/xla_cuda_plugin.so", "*/xla_cuda_plugin.so"),
    Subject("numba_cuda", "numba", "numba_cuda", "import numba.cuda",
            OLD_CXX, "numba_cuda/numba/cuda/cext/_dispatcher.*.so"),
    Subject("rmm_cu13", "rapids", "rmm", "import rmm",
            "librmm-cu13==26.4.0", "librmm/lib64/librmm.so"),
    Subject("kvikio_cu13", "rapids", "kvikio", "import kvikio",
            "libkvikio-cu13==26.4.0", "libkvikio_cu13.libs/libzstd*"),
    Subject("catboost", "catboost", "catboost", "import catboost",
            OLD_CXX, "catboost/_catboost.so", "_catboost.so"),
    Subject("onnxruntime_gpu", "ort", "onnxruntime", "import onnxruntime",
            OLD_CXX, "onnxruntime/capi/onnxruntime_pybind11_state.*", "capi/*_providers_cuda.so"),
    Subject("ctranslate2", "ct2", "ctranslate2*", "import ctranslate2._ext",
            OLD_CXX, "ctranslate2.libs/libgomp*", "libctranslate2*"),
    Subject("faiss_gpu_cu12", "faiss", "faiss*", "import faiss",
            "nvidia-cuda-runtime-cu12==12.0.107", "nvidia/cublas/lib/libcublas.so.12", "libfaiss*",
            gpu=80),
    Subject("nvidia_nvimgcodec_cu13", "nvimg", "nvidia/nvimgcodec", "import nvidia.nvimgcodec",
            OLD_CXX, "nvidia/nvimgcodec/libnvimgcodec.so.0", "libnvimgcodec.so.0"),
]
# fmt: on


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def without(file: Path, folder: Path) -> Iterator[None]:
    aside = file.rename(folder / "removed")
    try:
        yield
    finally:
        aside.rename(file)


class Trial:
    def __init__(self, warplink: Path, cuobjdump: Path, folder: Path) -> None:
        self.warplink, self.cuobjdump, self.folder = warplink, cuobjdump, folder
        self.wrong = 0
        (folder / "reports").mkdir(parents=True, exist_ok=True)
        # uv links the files of an environment to its cache, so that each takes little room.
        os.environ["UV_CACHE_DIR"] = str(folder / "uv-cache")
        os.environ.pop("LD_LIBRARY_PATH", None)
        if not (folder / "boot/bin/uv").exists():
            run(sys.executable, "-m", "venv", folder / "boot")
            run(folder / "boot/bin/pip", "install", "--quiet", "uv")

    def environment(self, name: str, other_version: str = "") -> Path:
        """The `site-packages` of an environment, with one of its distributions exchanged."""
        home = self.folder / "env" / "+".join([name, *other_version.split()]).replace("==", "-")
        if not home.exists():
            tools, wheels = self.folder / "boot/bin", self.folder / "dl"
            unfinished = self.folder / "env/unfinished"
            run(tools / "uv", "venv", "-q", "--clear", "-p", sys.executable, unfinished)
            steps = [ENVIRONMENTS[name].split(), ["--no-deps", *other_version.split()]]
            for wanted in steps if other_version else steps[:1]:
                install = ["pip", "install", "-q", "-p", str(unfinished), "--no-index", "-f"]
                command = [str(tools / "uv"), *install, str(wheels), *wanted]
                if subprocess.run(command, capture_output=True).returncode != 0:
                    run(
                        tools / "pip",
                        "download",
                        "-q",
                        "--only-binary=:all:",
                        "-d",
                        wheels,
                        *wanted,
                    )
                    run(*command)
            unfinished.rename(home)
        return next(home.glob("lib/python3*/site-packages"))

    def old_cxx(self) -> dict[str, str]:
        home = self.folder / "oldcxx"
        if not home.exists():
            run("micromamba", "create", "-yqp", home, "-c", "conda-forge", "--no-deps", OLD_CXX)
        return {"LD_LIBRARY_PATH": str(home / "lib")}

    def check(
        self, label: str, paths: list[Path], gpu: int, variables: dict[str, str] | None = None
    ) -> tuple[int, int, str]:
        """The numbers of errors and of warnings, and their text."""
        options = [f"--gpu=sm_{gpu}", "--message-format=json"]
        command = [str(self.warplink), "check", *map(str, paths), *options]
        environment = os.environ | (variables or {})
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout
        records = [json.loads(line) for line in output.splitlines()]
        (summary,) = (each for each in records if each["type"] == "check")
        shown = (each for each in records if each["type"] in ("diagnostic", "support", "unchecked"))
        text = "\n".join(each.get("rendered", json.dumps(each)) for each in shown)
        (self.folder / "reports" / label.replace(" ", "-")).write_text(text)
        return summary["errors"], summary["warnings"], text

    def judge(self, label: str, is_right: bool, outcome: str) -> None:
        self.wrong += not is_right
        print(f"{'ok   ' if is_right else 'WRONG'} {label}: {outcome}", flush=True)

    def compare(
        self, subject: Subject, way: str, site: Path, variables: dict[str, str] | None = None
    ) -> None:
        """Imports the package as it is now, and sees whether `check` says the same."""
        label, code = f"{subject.name} {way}", f"{PRELUDE}; {subject.statement}"
        python, environment = site.parents[2] / "bin/python", os.environ | (variables or {})
        imported = subprocess.run([python, "-c", code], env=environment, capture_output=True)
        errors, warnings, text = self.check(label, packages(subject, site), subject.gpu, variables)
        counts = f"{errors} errors, {warnings} warnings"
        if imported.returncode == 0:
            is_quiet = errors == 0 and (warnings <= 1 or way != "installed")
            self.judge(label, is_quiet, f"imports; {counts}")
            return
        said = imported.stderr.decode()
        culprits = [name for match in COMPLAINT.findall(said) for name in match if name]
        is_named = not culprits or any(name in text for name in culprits)
        is_right = way != "installed" and errors > 0 and is_named
        self.judge(label, is_right, f"{counts}; {said.splitlines()[-1][-110:]}")

    def lacking_gpu(self, file: Path) -> int | None:
        """The newest GPU for which cuobjdump lists no image in the file."""
        listing = subprocess.run([self.cuobjdump, "-lelf", "-lptx", file], capture_output=True)
        images = re.findall(r"sm_(\d+)([af]?)\.(cubin|ptx)", listing.stdout.decode())

        def fits(gpu: int, arch: int, suffix: str, kind: str) -> bool:
            if suffix == "a":
                return arch == gpu
            return arch <= gpu and (arch // 10 == gpu // 10 or (kind == "ptx" and not suffix))

        lacking = (gpu for gpu in GPUS if not any(fits(gpu, int(a), s, k) for a, s, k in images))
        return next(lacking, None) if images else None

    def try_subject(self, subject: Subject) -> None:
        site, name = self.environment(subject.environment), subject.name
        wheel = next(self.folder.glob(f"dl/{next(site.glob(f'{name}-*.dist-info')).stem}-*.whl"))
        errors, warnings, _ = self.check(f"{name} alone", [wheel], subject.gpu)
        is_quiet = errors == 0 and warnings <= 1
        self.judge(f"{name} alone", is_quiet, f"{errors} errors, {warnings} warnings")
        self.compare(subject, "installed", site)

        way = f"with {subject.other_version}"
        if subject.other_version == OLD_CXX:
            self.compare(subject, way, site, self.old_cxx())
        else:
            self.compare(subject, way, self.environment(subject.environment, subject.other_version))
        removed = next(site.glob(subject.removed))
        with without(removed, self.folder):
            self.compare(subject, f"without {removed.name}", site)
        if subject.with_kernels:
            folders = packages(subject, site)
            file = next(file for folder in folders for file in folder.glob(subject.with_kernels))
            if gpu := self.lacking_gpu(file):
                errors, _, text = self.check(f"{name} on sm_{gpu}", [file], gpu)
                is_right = errors > 0 and f"`{file.name}` will fail on sm_{gpu}" in text
                self.judge(f"{name} on sm_{gpu}", is_right, f"no image fits; {errors} errors")
            else:
                print(f"      {name}: cuobjdump shows no GPU that it lacks")


def packages(subject: Subject, site: Path) -> list[Path]:
    return sorted(path for path in site.glob(subject.package) if path.suffix != ".dist-info")


def main() -> int:
    trial = Trial(*(Path(argument).absolute() for argument in sys.argv[1:4]))
    for subject in SUBJECTS:
        if subject.name in sys.argv[4:] or not sys.argv[4:]:
            trial.try_subject(subject)
    print(f"{trial.wrong} wrong")
    return int(trial.wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
