"""Takes what prepare.py left through `scalemm quantize`, Checkpoint and Linear.

    compare.py FOLDER build/bin/scalemm build/bin/scalemm-layer-example

It fails if a layer's output has another SQNR than torchao's. It needs only Python.
"""

import array
import json
import math
import pathlib
import statistics
import subprocess
import sys
import tempfile

TOLERANCE_DB = 0.05
# What SM90's 13-bit sums of FP8 products may add to the noise, or take from it, as a share of the
# output. torchao's figure is for exact sums.
SHORT_SUMS = 2**-10


def sqnr(exact, found):
    noise = sum((a - b) ** 2 for a, b in zip(exact, found, strict=True))
    return 10 * math.log10(sum(a * a for a in exact) / noise)


def agrees(options, name, ours, theirs):
    if abs(ours - theirs) <= TOLERANCE_DB:
        return True
    print(f"{options}, {name}: {ours:.2f} dB, torchao {theirs:.2f}", file=sys.stderr)
    shift = abs(10 ** (-ours / 20) - 10 ** (-theirs / 20))
    return options.startswith("e4m3:") and shift <= SHORT_SUMS


def main(source, scalemm, linear):
    folder = pathlib.Path(source)
    record = json.loads((folder / "torchao.json").read_text())
    if record["version"] != 1:
        sys.exit("torchao.json is not of version 1; run prepare.py again")
    print("| `--to` | Layers | Median SQNR (dB) | torchao's | Largest difference |")
    print("|---|---|---|---|---|")
    agree = True
    for options, theirs in record["sqnr"].items():
        ours = {}
        with tempfile.NamedTemporaryFile() as quantised:
            command = [scalemm, "quantize", folder / "model.safetensors", "-o", quantised.name]
            command += ["--transpose", "--to", *options.split()]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            for name in theirs:
                x = (folder / f"{name}.x.f32").read_bytes()
                y = subprocess.check_output([linear, quantised.name, name], input=x)
                exact = array.array("d", (folder / f"{name}.y.f64").read_bytes())
                ours[name] = sqnr(exact, array.array("f", y))
                agree &= agrees(options, name, ours[name], theirs[name])
        gaps = [abs(ours[name] - theirs[name]) for name in theirs]
        medians = " | ".join(f"{statistics.median(each.values()):.2f}" for each in (ours, theirs))
        print(f"| `{options}` | {len(gaps)} | {medians} | {max(gaps):.3f} |", flush=True)
    if not agree:
        sys.exit(f"some layer is too far from torchao {record['torchao']}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
