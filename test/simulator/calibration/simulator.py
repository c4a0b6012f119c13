"""The simulator, through Bridge.cpp."""

import ctypes
import os
import unittest
from collections.abc import Sequence
from ctypes import c_char_p, c_uint, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

ARCHES = {90: 0, 100: 1, 103: 2, 120: 3}


class SimulatorError(Exception):
    """A report of the simulator."""


class Simulator:
    """A device that excuses the fences that other compilers leave out."""

    def __init__(self, arch: int, multiprocessors: int = 4, seed: int = 1) -> None:
        self._library = ctypes.CDLL(os.environ["SCALEMM_SIMULATOR_BRIDGE"])
        create = self._library.simCreate
        create.restype = c_void_p
        self._handle = c_void_p(create(ARCHES[arch], multiprocessors, c_uint64(seed)))

    def __del__(self) -> None:
        self._library.simDestroy(self._handle)

    def _text(self, name: str, *arguments: object) -> str:
        function = getattr(self._library, name)
        function.restype = c_char_p
        return function(self._handle, *arguments).decode()

    def _call(self, name: str, *arguments: object) -> None:
        if message := self._text(name, *arguments):
            raise SimulatorError(message)

    def allocate(self, size: int) -> int:
        """Returns the address of poisoned memory."""
        address = c_uint64()
        self._call("simAllocate", c_uint64(size), ctypes.byref(address))
        return address.value

    def upload(self, array: np.ndarray) -> int:
        data = array.tobytes()
        address = self.allocate(len(data))
        self._call("simUpload", c_uint64(address), data, c_uint64(len(data)))
        return address

    def download(self, address: int, shape: Sequence[int], dtype: type) -> np.ndarray:
        array = np.empty(shape, dtype)
        target = c_void_p(array.ctypes.data)
        self._call("simDownload", target, c_uint64(address), c_uint64(array.nbytes))
        return array

    def encode(
        self,
        data_type: int,
        address: int,
        extents: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle_code: int,
    ) -> bytes:
        """Takes the arguments of cuTensorMapEncodeTiled."""
        result = ctypes.create_string_buffer(128)
        self._call(
            "simEncode",
            result,
            data_type,
            len(extents),
            c_uint64(address),
            (c_uint64 * 5)(*extents),
            (c_uint64 * 4)(*strides),
            (c_uint32 * 5)(*box),
            swizzle_code and 16 << swizzle_code,
        )
        return result.raw

    def launch(
        self,
        entry: str,
        ptx: str,
        dims: Sequence[int],
        shared_bytes: int,
        parameters: Sequence[bytes],
    ) -> None:
        """`dims` holds the grid, the block and the cluster."""
        self._call(
            "simLaunch",
            entry.encode(),
            ptx.encode(),
            (c_uint * 9)(*dims),
            shared_bytes,
            (c_char_p * len(parameters))(*parameters),
            len(parameters),
        )

    def forms(self) -> list[str]:
        return self._text("simForms").splitlines()


class CalibrationCase(unittest.TestCase):
    """Writes down the tensor-core forms of the kernels that gave right results."""

    forms: set[str]

    @classmethod
    def setUpClass(cls) -> None:
        cls.forms = set()

    @classmethod
    def tearDownClass(cls) -> None:
        lines = "".join(f"{form}\n" for form in sorted(cls.forms))
        Path(os.environ["SCALEMM_CALIBRATED_FORMS"]).write_text(lines)

    def accept(
        self,
        simulator: Simulator,
        result: np.ndarray,
        expected: np.ndarray,
        tolerance: np.ndarray,
    ) -> None:
        wrong = ~(np.abs(result - expected) <= tolerance)
        self.assertEqual(wrong.sum(), 0, f"first at {np.argwhere(wrong)[:1]}")
        self.forms.update(simulator.forms())
