"""vLLM's routed experts, under tensor or expert parallelism."""

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe import FusedMoEMethodBase

from ..._C import Error
from ...ops import experts
from ...ops.routing import Gating
from .. import warming
from ..stacks import StoredExperts
from .source import WARMING_ROOM, Receipt, Source, drop_receipts

# vLLM's names for the gate, up and down projections.
_SHARDS = "w1", "w3", "w2"
_GPT_OSS = Gating("silu", True, 7.0, 1.702, 1.0)


def _gating(layer: Any) -> Gating:
    name, limit = layer.activation.value, layer.swiglu_limit
    given = {"limit": limit, "slope": layer.swiglu_alpha, "offset": layer.swiglu_beta}
    given = {key: float(value) for key, value in given.items() if value is not None}
    if name == "swigluoai" and not given:
        gating = _GPT_OSS
    elif name == "swigluoai_uninterleave" and len(given) == 3:
        gating = Gating("silu", False, **given)
    elif name == "silu" and given.keys() <= {"limit"}:
        gating = Gating(name, limit=given.get("limit"))
    elif name in ("gelu", "gelu_tanh") and not given:
        gating = Gating(name)
    else:
        raise Error(
            f"the activation of {layer.layer_name} is {name} with {given}, but scalemm's experts "
            "have gated SiLU and GELU; serve this model without --quantization scalemm"
        )
    return gating._replace(weighs_input=layer.apply_router_weight_on_input)


class _ExpertReceipt(Receipt):
    """It passes over the experts of other ranks."""

    # By vLLM's name of the projection, and the expert.
    places: dict[tuple[str, int], str]

    def _receive(self, param: Any, loaded_weight: Tensor, *_: Any, **where: Any) -> bool:
        if key := self.places.get((where["shard_id"], where["expert_id"])):
            self._accept(loaded_weight, [key])
        return True


class ExpertsMethod(FusedMoEMethodBase):  # type: ignore[misc]
    def __init__(self, source: Source, layer: Any, prefix: str) -> None:
        """`prefix` is the checkpoint's name for the layer."""
        config = layer.moe_config
        super().__init__(config)
        parallel = config.moe_parallel_config
        if parallel.use_all2all_kernels and not parallel.use_ag_rs_all2all_kernels:
            raise Error(
                f"--all2all-backend is {parallel.all2all_backend}, but scalemm's experts need "
                "allgather_reducescatter"
            )
        sizes = config.num_experts, config.hidden_dim, config.intermediate_size
        self._source, self._stored = source, StoredExperts(source.stored, prefix, sizes)
        self._gating = _gating(layer)
        # Other models cut and transpose stacked tensors in ways that cannot be confirmed.
        if not self._stored.words and self._gating != _GPT_OSS:
            raise Error(
                f"{prefix} holds its experts in one tensor, which scalemm serves in vLLM only for "
                "gpt-oss; use a checkpoint with a layer for each expert"
            )
        source.claim(self._stored.names)
        places = range(sizes[0]) if layer.expert_map is None else layer.expert_map.tolist()
        own = sorted((place, expert) for expert, place in enumerate(places) if place >= 0)
        self._experts = [expert for _, expert in own]

    def create_weights(self, layer: Any, params_dtype: torch.dtype, **_: Any) -> None:
        stored, places = self._stored, dict[str, dict[tuple[str, int], str]]()
        if not stored.words:
            for name in stored.names:
                places |= {word: {} for word, _ in self._source.parts(name)}
        for shard, projection in zip(_SHARDS, stored.words or (), strict=False):
            for expert in self._experts:
                for word, key in self._source.parts(f"{stored.prefix}.{expert}.{projection}"):
                    name = f"{'w2' if shard == 'w2' else 'w13'}_{word}"
                    places.setdefault(name, {})[shard, expert] = key
        for name, keys in places.items():
            receipt = _ExpertReceipt(self._source, list(keys.values()), params_dtype)
            receipt.places = keys
            layer.register_parameter(name, receipt)

    def process_weights_after_loading(self, layer: Any) -> None:
        self._source.check_claims()
        device, config = drop_receipts(layer), self.moe
        where = device, layer.params_dtype, config.tp_rank, config.tp_size
        layer.stacks = self._stored.read(self._experts, self._gating, *where)
        if layer.expert_map is not None:
            # An id of -1 then picks the last entry, and stays -1.
            layer.local_ids = torch.nn.functional.pad(layer.expert_map, (0, 1), value=-1).to(device)
        if device.type == "cuda":
            top_k = config.experts_per_token

            def run(x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
                return self.apply(layer, x, weights, ids)

            routing = top_k, torch.int32, torch.float32
            step = warming.experts_step(layer.stacks, layer.params_dtype, routing, run)
            warming.warm([step], self._source.max_tokens * config.dp_size, WARMING_ROOM)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        return None

    def maybe_make_prepare_finalize(self, *_: Any, **__: Any) -> None:
        """With none, vLLM gathers the ranks' tokens and sums their results itself."""
        return None

    @property
    def topk_indices_dtype(self) -> torch.dtype:
        return torch.int32

    def apply(
        self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, *_: Any, **__: Any
    ) -> Tensor:
        stacks, expected_rows = layer.stacks, 0
        if layer.expert_map is not None:
            topk_ids = layer.local_ids[topk_ids]
            expected_rows = max(topk_ids.numel() * len(self._experts) // self.moe.num_experts, 1)
        both = stacks._projection("gate_up_proj"), stacks._projection("down_proj")
        whole = experts.Layer(*both, stacks.input_format, self._gating)
        return experts.run(x, topk_ids, topk_weights, whole, expected_rows)
