"""Llama 4's block of experts, which in transformers sends every token to every expert."""

from torch import Tensor
from transformers.models.llama4.modeling_llama4 import Llama4TextMoe


class RoutedLlama4TextMoe(Llama4TextMoe):  # type: ignore[misc]
    def forward(self, hidden_states: Tensor) -> tuple[Tensor, Tensor]:
        x = hidden_states.reshape(-1, self.hidden_dim)
        scores, logits = self.router(x)
        # The scores of the experts that were not chosen are zero.
        weights, ids = scores.topk(self.top_k, dim=1)
        return self.shared_expert(x) + self.experts(x, ids, weights), logits
