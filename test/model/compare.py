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


def sqnr(exact, found):
    noise = sum((a - b) ** 2 for a, b in zip(exact, found, strict=True))
    return 10 * math.log10(sum(a * a for a in exact) / noise)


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
        gaps = [abs(ours[name] - theirs[name]) for name in theirs]
        agree &= all(gap <= TOLERANCE_DB for gap in gaps)
        medians = " | ".join(f"{statistics.median(each.values()):.2f}" for each in (ours, theirs))
        print(f"| `{options}` | {len(gaps)} | {medians} | {max(gaps):.3f} |", flush=True)
    if not agree:
        sys.exit(f"some layer is more than {TOLERANCE_DB} dB from torchao {record['torchao']}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
