"""The wheel's `scalemm` program. Its code is in the extension, so that both share one compiler.

This file is outside the package, which takes seconds to import PyTorch.
"""

import ctypes
import importlib.machinery
import importlib.util
import os
import signal
import sys
from typing import Any


def _folders(package: str) -> list[str]:
    spec = importlib.util.find_spec(package)
    return list(spec and spec.submodule_search_locations or ())


def main() -> int:
    spec: Any = importlib.machinery.PathFinder.find_spec("scalemm._C", _folders("scalemm"))
    extension = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(extension)
    # The same ptxas as the package finds, and so the same keys in the cache.
    for folder in _folders("nvidia"):
        extension.add_toolkit(os.path.join(os.path.abspath(folder), "cu13"))
    # Python ignores the first two, and would act on an interrupt only once the program has ended.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(spec.origin).scalemm_main(len(sys.argv), words))
