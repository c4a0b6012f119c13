"""scikit-build-core, with CUDA's headers from NVIDIA's wheels where there is no toolkit.

auditwheel then adds the libraries that a system may lack, and tags the wheel with its glibc.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, str | list[str]]
HEADER_WHEELS = ("cublas", "cuda-cccl", "cuda-crt", "cuda-nvrtc", "cuda-runtime")


def first_toolkit(roots: Iterable[Path]) -> Path | None:
    for root in roots:
        headers = [root / "include" / name for name in ("cuda.h", "nvrtc.h", "cublasLt.h")]
        if all(header.is_file() for header in headers) and re.search(
            rb"^#define CUDA_VERSION 13", headers[0].read_bytes(), re.MULTILINE
        ):
            return root
    return None


def system_toolkit() -> Path | None:
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    return first_toolkit(map(Path, [named] if named else ["/usr/local/cuda", "/usr"]))


def definitions() -> dict[str, str]:
    """For CMake: CUDA's headers, and the tools of tools/quickstart.sh if they are installed."""
    found = {}
    if root := system_toolkit() or first_toolkit(Path(at, "nvidia/cu13") for at in sys.path):
        found["SCALEMM_CUDA_ROOT"] = str(root)
    if shutil.which("ccache"):
        found["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
    if "CXX" not in os.environ and shutil.which("clang++-22"):
        found |= {"CMAKE_C_COMPILER": "clang-22", "CMAKE_CXX_COMPILER": "clang++-22"}
        if "LDFLAGS" not in os.environ and (shutil.which("ld.lld-22") or shutil.which("ld.lld")):
            found |= {f"CMAKE_{kind}_LINKER_FLAGS": "-fuse-ld=lld" for kind in ("EXE", "MODULE")}
    return found


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    headers = [] if system_toolkit() else [f"nvidia-{name}>=13,<14" for name in HEADER_WHEELS]
    return build.get_requires_for_build_wheel(config_settings) + headers


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    defaults: Settings = {f"cmake.define.{name}": value for name, value in definitions().items()}
    settings = defaults | (config_settings or {})
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, build.build_wheel(folder, settings, metadata_directory))
        repair = sys.executable, "-m", "auditwheel", "repair", "-w", Path(folder, "repaired")
        subprocess.run([*repair, built], check=True)
        (repaired,) = Path(folder, "repaired").iterdir()
        shutil.move(repaired, Path(wheel_directory, repaired.name))
    return repaired.name
