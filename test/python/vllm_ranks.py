"""Builds and loads vLLM's own models as any one rank would, with no engine and no other rank."""

import contextlib
import types
from unittest import mock

import torch
import vllm.platforms
from vllm.platforms.interface import Platform, PlatformEnum


class Host(Platform):
    """vLLM's wheel has no kernels for the CPU. Here its layers run as plain PyTorch."""

    _enum = PlatformEnum.OOT
    device_name = device_type = "cpu"
    dispatch_key = "CPU"

    @classmethod
    def get_attn_backend_cls(cls, *_, **__):
        return "vllm.v1.attention.backends.cpu_attn.CPUAttentionBackend"

    @classmethod
    def import_kernels(cls):
        pass


if not torch.cuda.is_available():
    vllm.platforms.current_platform = Host()

from vllm.config import set_current_vllm_config  # noqa: E402
from vllm.distributed import parallel_state  # noqa: E402
from vllm.engine.arg_utils import EngineArgs  # noqa: E402
from vllm.model_executor.layers.attention import Attention  # noqa: E402
from vllm.model_executor.model_loader import get_model  # noqa: E402
from vllm.model_executor.models import registry  # noqa: E402

from scalemm.integrations.vllm import register  # noqa: E402

register()
# Saves importing vLLM again for each architecture.
registry._run_in_subprocess = lambda function: function()


def configure(folder, **options):
    usual = {"quantization": "scalemm", "max_model_len": 16, "max_num_batched_tokens": 16}
    usual |= {"max_num_seqs": 1, "enforce_eager": True, "skip_tokenizer_init": True}
    usual |= {"compilation_config": {"custom_ops": ["none"]}, "use_tqdm_on_load": False}
    usual |= {"ir_op_priority": {"rms_norm": ["native"], "fused_add_rms_norm": ["native"]}}
    if torch.cuda.is_available():
        usual["attention_backend"] = "TRITON_ATTN"
    return EngineArgs(str(folder), **usual | options).create_engine_config()


def group(rank=0, size=1):
    """Its collectives give this rank's part alone."""
    places = {"rank_in_group": rank, "world_size": size, "rank": rank}
    places |= {"is_first_rank": True, "is_last_rank": True}
    places["device_group"] = types.SimpleNamespace(rank=lambda: rank, size=lambda: size)
    return types.SimpleNamespace(**places, all_reduce=lambda x: x, all_gather=lambda x, *_: x)


def attend(layer, q, k, v):
    q, k, v = (t.unflatten(1, (-1, layer.head_size)).transpose(0, 1).float() for t in (q, k, v))
    y = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return y.transpose(0, 1).flatten(1).to(layer.dtype)


@contextlib.contextmanager
def as_rank(folder, rank=0, size=1, **options):
    config = configure(folder, **options)
    groups = dict.fromkeys(("_PP", "_DP", "_PCP", "_DCP"), group())
    with (
        mock.patch.multiple(parallel_state, _TP=group(rank, size), _EP=group(rank, size), **groups),
        mock.patch.object(Attention, "forward", attend),
        set_current_vllm_config(config),
        torch.no_grad(),
    ):
        try:
            yield get_model(vllm_config=config)
        finally:
            # vLLM leaves the model's type in place if loading fails.
            torch.set_default_dtype(torch.float32)
