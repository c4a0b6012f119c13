import pytest
import torch

import scalemm

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a GPU")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu"):
            item.add_marker(needs_gpu)


@pytest.fixture(autouse=True)
def poisoned_and_seeded():
    """New tensors start as NaN, or as 0xFF bytes, so that an unwritten value shows."""
    torch.manual_seed(1)
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    yield
    torch._C._set_deterministic_algorithms(False)


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        yield torch.device("cuda", 0)
        torch.cuda.synchronize()
    else:
        with scalemm.simulator():
            yield torch.device("cpu")


@pytest.fixture
def simulated():
    with scalemm.simulator():
        yield


@pytest.fixture
def launches(monkeypatch):
    """The GEMMs that scalemm launches, on any device."""
    seen, make = [], scalemm._C.Gemm

    class Counted:
        def __init__(self, *arguments, **options):
            self.call = make(*arguments, **options)
            self.workspace_bytes = self.call.workspace_bytes

        def launch(self, *arguments):
            seen.append(self)
            self.call.launch(*arguments)

    monkeypatch.setattr(scalemm._C, "Gemm", Counted)
    monkeypatch.setattr(scalemm.ops.replay, "_read_signature", lambda arguments: None)
    return seen
