#!/usr/bin/env python3
"""Fits the cost model's constants for Hopper to reports of `scalemm bench --explore`."""

import argparse
import ctypes
import json
import pathlib
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

EXAMPLE = """example:
  scalemm bench --draw 100 --seed 100 --top 6 --explore 16 --no-peer --json -o 100.json
  tools/fit/fit.py 100.json 101.json --held-out 102.json --write"""
SOURCE = pathlib.Path(__file__).resolve().parents[2]
NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?:e-?\d+)?")
# Up to this M, bench's times include a small kernel that is no part of the model.
DECODE_ROWS = 128
# Only the order of one shape's schedules matters, so an error that they share counts for little.
SHARED_ERROR_WEIGHT = 0.3
# Keeps a constant that the data says little about near its old value.
INERTIA = 0.03
FORMS = "grouping", "gate", "quantized_output"

Floats = NDArray[np.float64]


def machine_of(report: Any, result: Any) -> str:
    """The set of constants that the result is for."""
    if result["a"] in ("bf16", "f16"):
        return "hopperWeightOnly"
    if any("lookup=1" in (timing["schedule"] or "") for timing in result["timings"]):
        return "hopperLookup"
    return "hopperGrouped" if report.get("grouping") else "hopper"


class Timings:
    """Every timed kernel of ours, and the model's time for it."""

    def __init__(self, library: pathlib.Path, paths: Sequence[str], held_out: Sequence[str]):
        self.model = ctypes.CDLL(str(library.resolve()))
        self.model.addKernel.restype = ctypes.c_bool
        rows: list[tuple[float, int, bool, bool]] = []
        reports = {
            path: json.loads(pathlib.Path(path).read_bytes()) for path in [*paths, *held_out]
        }
        for path, report in reports.items():
            if report["arch"] != "sm_90a":
                raise ValueError(f"{path} is from {report['arch']}, expected sm_90a")
        machines = {machine_of(r, result) for r in reports.values() for result in r["results"]}
        if len(machines) > 1:
            raise ValueError(f"the reports are for {sorted(machines)}; fit each of them apart")
        self.machine = machines.pop() if machines else ""
        looks_up = self.machine == "hopperLookup"
        for path, report in reports.items():
            for result in report["results"]:
                shape = rows[-1][1] + 1 if rows else 0
                rows += [
                    (min(timing["samples_us"]), shape, result["m"] <= DECODE_ROWS, path in paths)
                    for timing in result["timings"]
                    if timing["schedule"]
                    and timing["us"]
                    and ("lookup=1" in timing["schedule"]) == looks_up
                    and self.add(report, result, timing)
                ]
        if not rows:
            raise ValueError("the reports hold no time of scalemm's")
        self.times, self.shape, self.spaced, self.fitted = map(np.array, zip(*rows, strict=True))
        self.starts = np.flatnonzero(np.diff(self.shape, prepend=-1))
        self.excess = self.times / np.minimum.reduceat(self.times, self.starts)[self.shape]

    def add(self, report: Any, result: Any, timing: Any) -> bool:
        return bool(
            self.model.addKernel(
                *(result[side].encode() for side in "ab"),
                *(result[extent] for extent in "mnk"),
                result.get("g", 0),
                report["fast_accum"],
                ["", "a", "b", "both"].index(report["mn_major"]),
                *((report.get(form) or "none").encode() for form in FORMS),
                timing["schedule"].encode(),
            )
        )

    def errors(self, constants: Floats, sms: int) -> Floats:
        """In log time. The last constant is the small kernel's time."""
        times = np.empty(len(self.times))
        self.model.predict(constants.ctypes, sms, times.ctypes)
        return np.asarray(np.log((times + self.spaced * constants[-1]) / self.times))

    def fit(self, start: Floats, sms: int) -> Floats:
        def residuals(logs: Floats, weights: Floats) -> Floats:
            errors = self.errors(start * np.exp(logs), sms)
            shared = np.bincount(self.shape, errors * weights) / np.bincount(self.shape, weights)
            errors -= (1 - SHARED_ERROR_WEIGHT) * shared[self.shape]
            return np.concatenate([(errors * weights)[self.fitted], INERTIA * logs])

        logs = np.zeros(len(start))
        for _ in range(2):
            # A schedule matters if it is nearly the best, or if the model takes it to be.
            predicted = self.times * np.exp(self.errors(start * np.exp(logs), sms))
            predicted /= np.minimum.reduceat(predicted, self.starts)[self.shape]
            weights = np.minimum(self.excess, predicted) ** -4.0
            logs = least_squares(
                residuals, logs, loss="soft_l1", f_scale=0.03, ftol=1e-3, args=(weights,)
            ).x
        return np.asarray(start * np.exp(logs))

    def describe(self, constants: Floats, sms: int) -> str:
        errors = self.errors(constants, sms)
        picks = np.lexsort((np.log(self.times) + errors, self.shape))[self.starts]
        text = ""
        for name, part in ("fitted", self.fitted), ("held out", ~self.fitted):
            if len(losses := self.excess[picks[part[picks]]]):
                text += (
                    f"  {name}: {len(losses)} shapes, median error "
                    f"{np.median(abs(errors[part])):.1%}; the model's choice takes "
                    f"{np.exp(np.log(losses).mean()):.3f} times the best time, "
                    f"and {losses.max():.2f} at worst\n"
                )
        return text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=EXAMPLE, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("reports", nargs="+", metavar="REPORT.json", help="all from one GPU")
    parser.add_argument("--held-out", nargs="+", default=[], help="reports that only judge the fit")
    parser.add_argument("--sms", type=int, default=132, help="of that GPU (default 132)")
    parser.add_argument(
        "--library", type=pathlib.Path, default=SOURCE / "build/lib/libscalemm-fit.so"
    )
    parser.add_argument(
        "--header", type=pathlib.Path, default=SOURCE / "compiler/schedule/Machine.h"
    )
    parser.add_argument("--write", action="store_true", help="put the constants in that header")
    options = parser.parse_args()
    try:
        timings = Timings(options.library, options.reports, options.held_out)
        header = options.header.read_text()
        first = header.index(f"constexpr Machine {timings.machine} =")
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"fit.py: error: {error!r}; it needs a build, and `scalemm bench --json` reports")
    last = header.index(";", first)
    old = np.array([*map(float, NUMBER.findall(header[first:last])), 1.5])
    if len(old) - 1 != timings.model.countConstants():
        sys.exit(
            f"fit.py: error: {options.library} has other constants than the header; rebuild it"
        )
    new = timings.fit(old, options.sms)
    print(
        f"before\n{timings.describe(old, options.sms)}after\n{timings.describe(new, options.sms)}"
    )
    values = iter(new)
    constants = NUMBER.sub(lambda _: f"{float(f'{next(values):.3g}'):g}", header[first:last])
    if options.write:
        options.header.write_text(header[:first] + constants + header[last:])
    else:
        print(constants)


if __name__ == "__main__":
    main()
