"""Installs, moves the result, and builds and runs an outside project against it."""

import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import unittest

from support import BUILD, MOCK, SOURCE

CMAKE = os.environ.get("CMAKE_COMMAND", "cmake")
SIZES = "--m 128 --n 136 --k 256 --out f32 --bias f32"
PROBLEMS = {
    "blockwise": f"--a e4m3:1x128 --b e4m3:128x128 {SIZES}",
    "nvfp4": f"--a nvfp4 --b nvfp4 --global-scale both {SIZES} --schedule expand=1",
}


def run(*words: object, status: int = 0, **variables: object) -> str:
    done = subprocess.run(
        list(map(str, words)),
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode != status:
        raise AssertionError(f"{words} gave {done.returncode}:\n{done.stdout}")
    return done.stdout


class Package(unittest.TestCase):
    root: pathlib.Path
    prefix: pathlib.Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.root = pathlib.Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run(CMAKE, "--install", BUILD, "--prefix", cls.root / "first")
        cls.prefix = (cls.root / "first").rename(cls.root / "moved é")
        source = shutil.copytree(SOURCE / "test/package/consumer", cls.root / "source")
        # The system's compiler and C++ library, where there are any, are the harder case.
        compiler = shutil.which("c++") or "clang++-22"
        run(
            *(CMAKE, "-G", "Ninja", "-S", source, "-B", cls.root / "build"),
            *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("MLIR", "LLVM")),
            CMAKE_PREFIX_PATH=cls.prefix,
            CXX=compiler,
        )
        run(CMAKE, "--build", cls.root / "build")

    def setUp(self) -> None:
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        # The first ptxas that scalemm would try. It leaves a mark, and then acts as the mock's.
        self.mark = self.folder / "ptxas was run"
        (self.folder / "bin").mkdir()
        ptxas = self.folder / "bin/ptxas"
        ptxas.write_text(f'#!/bin/sh\n: >"{self.mark}"\nexec "{MOCK}/bin/ptxas" "$@"\n')
        ptxas.chmod(0o755)

    def export(self, name: str, arch: str = "sm_90a") -> pathlib.Path:
        path = self.folder / f"{name}.smmx"
        line = f"compile --arch {arch} {PROBLEMS[name]} --emit kernel -o".split()
        cache = self.root / "cache"
        run(self.prefix / "bin/scalemm", *line, path, CUDA_HOME=MOCK, SCALEMM_CACHE_DIR=cache)
        return path

    def consume(self, *words: object, status: int = 0) -> str:
        return run(
            self.root / "build/consumer",
            *words,
            status=status,
            CUDA_HOME=self.folder,
            LD_LIBRARY_PATH=MOCK / "lib",
            SCALEMM_CACHE_DIR=self.folder / "cache",
        )

    def test_names_neither_the_checkout_nor_llvm(self) -> None:
        files = list(self.prefix.glob("lib*/cmake/scalemm/*"))
        self.assertGreaterEqual(len(files), 3)
        for file in files:
            self.assertNotRegex(file.read_text(), f"LLVM|MLIR|{re.escape(str(SOURCE))}|/first")
        for program in self.root / "build/consumer", self.prefix / "bin/scalemm":
            self.assertNotRegex(run("ldd", program), "libLLVM|libMLIR|libcuda|not found")
        self.assertIn(str(self.prefix), run("ldd", self.root / "build/consumer"))

    def test_compiles_and_runs_a_gemm(self) -> None:
        self.assertIn("m = 200 is right", self.consume("blockwise"))
        self.assertTrue(self.mark.exists() and (self.folder / "cache").exists())

    def test_an_exported_kernel_needs_no_assembler_or_cache(self) -> None:
        self.assertIn("200 is right, with 0 ", self.consume("blockwise", self.export("blockwise")))
        self.assertRegex(self.consume("nvfp4", self.export("nvfp4")), "200 is right, with [1-9]")
        self.assertFalse(self.mark.exists() or (self.folder / "cache").exists())

    def test_refuses_a_kernel_for_another_gpu_or_problem(self) -> None:
        self.assertRegex(
            self.consume("blockwise", self.export("blockwise", "sm_100a"), status=1),
            "^scalemm::Error: .* compiled for sm_100a, but .* is sm_90a; .* --arch sm_90a",
        )
        self.assertIn(
            "but the problem is `a=e4m3:1x128",
            self.consume("blockwise", self.export("nvfp4"), status=1),
        )
