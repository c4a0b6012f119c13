"""Trains a small transformer in bf16 and in MXFP8, eager and compiled, and compares the losses.

    python examples/train.py [--steps 200]

It learns to predict the bytes of Python's own library, and exits with 1 if a loss strays.
"""

import argparse
import copy
import sys
import sysconfig
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import scalemm

HEAD = 32
# How far a mean loss may be from bf16's.
LIMIT = 0.02


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        x = x + self.mlp(x)
        return x


class Transformer(nn.Module):
    def __init__(self, width: int, blocks: int, length: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(256, width)
        self.positions = nn.Parameter(torch.zeros(length, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 256))

    def forward(self, text: Tensor) -> Tensor:
        """The loss."""
        logits = self.head(self.blocks(self.tokens(text[:, :-1]) + self.positions))
        return F.cross_entropy(logits.flatten(0, 1).float(), text[:, 1:].flatten())


def train(model: Any, batches: Tensor) -> Tensor:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    losses = []
    for batch in batches:
        with torch.autocast(batch.device.type, torch.bfloat16):
            loss = model(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses).cpu()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "steps": 200,
        "width": 256,
        "blocks": 2,
        "batch": 32,
        "length": 128,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--backend", default="inductor", help="torch.compile's")
    parser.add_argument("--simulator", action="store_true", help="run on the CPU")
    options = parser.parse_args()
    if options.simulator:
        scalemm.simulator()
    device = "cpu" if options.simulator else "cuda"

    torch.manual_seed(0)
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = torch.frombuffer(bytearray().join(map(Path.read_bytes, files)), dtype=torch.uint8)
    starts = torch.randint(len(text) - options.length, (options.steps, options.batch, 1))
    batches = text[starts + torch.arange(options.length + 1)].long().to(device)
    model = Transformer(options.width, options.blocks, options.length).to(device)

    def converted() -> Transformer:
        return scalemm.convert(copy.deepcopy(model), recipe="mxfp8")

    runs = {
        "bf16": copy.deepcopy(model),
        "MXFP8": converted(),
        "compiled": torch.compile(converted(), fullgraph=True, backend=options.backend),
    }
    losses = torch.stack([train(run, batches) for run in runs.values()])
    means = torch.stack([part.mean(1) for part in losses.chunk(10, dim=1)])
    print(f"{'Mean loss in':12}", *(f"{name:>9}" for name in runs))
    for number, row in enumerate(means, 1):
        print(f"{f'part {number}':12}", *(f"{loss:9.4f}" for loss in row))
    distance = float((means[:, 1:] / means[:, :1] - 1).abs().max())
    passed = distance < LIMIT and bool((means[-1] < means[0]).all())
    print(f"At most {distance:.2%} from bf16: {'ok' if passed else 'WRONG'}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
