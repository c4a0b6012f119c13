#!/usr/bin/env python3
"""Draws the reports of `scalemm bench --json` as an SVG chart, or as Markdown tables."""

import argparse
import dataclasses
import html
import json
import math
import os
import pathlib
import re
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

EXAMPLE = """example:
  tools/chart.py precise.json fast.json -o performance.svg
  tools/chart.py precise.json fast.json --tables"""
REPORT_VERSION = 1

Key = TypeVar("Key")


class InputError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Result:
    """One shape with one pair. Times are in microseconds, and None if there was none."""

    gpu: str
    pair: str
    group: str
    shape: tuple[int, int, int]
    ours: float | None
    tuned: float | None
    peer: float | None
    best_peer: float | None
    floor: float | None

    @property
    def ratio(self) -> float | None:
        return quotient(self.peer, self.ours)

    @property
    def label(self) -> str:
        return " × ".join(map(str, self.shape))


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def geometric_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def grouped(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def printable(text: Any) -> str:
    return "".join(c if c.isprintable() else " " for c in str(text))


def parse_result(report: Any, entry: Any) -> Result:
    def fastest(kind: str, rank: int | None = None) -> float | None:
        times = [
            float(timing["us"])
            for timing in entry["timings"]
            if timing["kind"] == kind and rank in (None, timing["rank"])
            if timing["us"] is not None
        ]
        for time in times:
            if not 1e-6 < time < 1e12:
                raise InputError(f"it has a time of {time} us, expected from 1e-6 to 1e12")
        return min(times, default=None)

    notes = {
        "fast": report["fast_accum"],
        "plain": report.get("plain_scales"),
        f"{report.get('mn_major')} MN-major": report.get("mn_major"),
        "against bf16": entry.get("bf16_peer"),
    }
    pair = [f"{entry['a']} × {entry['b']}", *(note for note, holds in notes.items() if holds)]
    return Result(
        gpu=printable(report["gpu"]),
        pair=printable(", ".join(pair)),
        group=printable(entry["group"]),
        shape=(int(entry["m"]), int(entry["n"]), int(entry["k"])),
        ours=fastest("default"),
        tuned=fastest("tuned"),
        peer=fastest("cublaslt", rank=1),
        best_peer=fastest("cublaslt"),
        floor=fastest("read_floor"),
    )


def read_report(path: str) -> list[Result]:
    remedy = "expected the output of `scalemm bench --json`"
    try:
        # From bytes, the parser takes a byte order mark and UTF-16.
        data = sys.stdin.buffer.read() if path == "-" else pathlib.Path(path).read_bytes()
        report = json.loads(data)
        if report["version"] != REPORT_VERSION:
            raise InputError(f"it is of version {report['version']}, expected {REPORT_VERSION}")
        return [parse_result(report, entry) for entry in report["results"]]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} has no field {error}; {remedy}") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: {error}; {remedy}") from error


def read_reports(paths: Sequence[str]) -> list[Result]:
    results = []
    sources: dict[tuple[str, str, tuple[int, int, int]], str] = {}
    for path in paths:
        for result in read_report(path):
            key = (result.pair, result.group, result.shape)
            if key in sources:
                raise InputError(
                    f"{result.pair} at {result.label} is in {sources[key]} and again in {path}; "
                    "keep one"
                )
            sources[key] = path
            results.append(result)
    gpus = sorted({result.gpu for result in results})
    if not gpus:
        raise InputError("the reports hold no results")
    if len(gpus) > 1:
        raise InputError(f"the reports are from {' and '.join(gpus)}; give those of one GPU")
    return results


def show(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$]", r"\\\g<0>", text)


def table(rows: Sequence[dict[str, str]], labels: int) -> str:
    """The first `labels` columns are text. Columns with no figure are left out."""
    names = [name for name in rows[0] if any(row[name] != "-" for row in rows)]
    rule = ["---" if index < labels else "--:" for index in range(len(names))]
    lines = [names, rule, *([markdown(row[name]) for name in names] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary_row(results: Sequence[Result]) -> dict[str, str]:
    compared = [result for result in results if result.ratio]
    worst = min(compared, key=lambda result: result.ratio or 0, default=None)
    tuned = [quotient(result.peer, result.tuned) for result in compared if result.tuned]
    partly = f" ({len(tuned)} of {len(compared)})" if 0 < len(tuned) < len(compared) else ""
    return {
        "Pair": results[0].pair,
        "Group": results[0].group,
        "Compared": f"{len(compared)} of {len(results)}",
        "Ratio": show(geometric_mean(result.ratio for result in results), 3),
        "To its best": show(geometric_mean(quotient(r.best_peer, r.ours) for r in results), 3),
        "Tuned ratio": show(geometric_mean(tuned), 3) + partly,
        "Worst shape": f"{show(worst.ratio, 3)} at {worst.label}" if worst else "-",
        "Over read floor": show(geometric_mean(quotient(r.ours, r.floor) for r in results), 3),
    }


def shape_row(result: Result) -> dict[str, str]:
    return {
        "Group": result.group,
        "M × N × K": result.label,
        "scalemm": show(result.ours, 1) if result.ours else "no time",
        "Tuned": show(result.tuned, 1),
        "cuBLASLt": show(result.peer, 1),
        "Its best": show(result.best_peer, 1),
        "Ratio": show(result.ratio, 3),
        "Read floor": show(result.floor, 1),
    }


def format_tables(results: Sequence[Result]) -> str:
    text = (
        f"{markdown(results[0].gpu)}. A ratio is cuBLASLt's time over scalemm's, so above 1 "
        "scalemm is faster.\nA group's figures are geometric means, over the shapes that both ran."
        " Times are in microseconds.\n\n"
    )
    groups = [
        group
        for pair in grouped(results, lambda result: result.pair).values()
        for group in grouped(pair, lambda result: result.group).values()
    ]
    text += table([summary_row(group) for group in groups], labels=2)
    for pair, members in grouped(results, lambda result: result.pair).items():
        text += f"\n### {markdown(pair)}\n\n" + table([shape_row(r) for r in members], labels=2)
    return text


# The page behind the chart may be of either shade, whatever the system prefers, so the chart has a
# ground of its own. Blue and orange stay apart for colour-blind readers.
STYLE = """
text{font:12px system-ui,sans-serif;fill:#1f2328}.ground{fill:#fff}.faint{fill:#59636e}
.head{font-weight:600}.end{text-anchor:end}
line{stroke:#818b98}.win{fill:#0969da}.loss{fill:#d4570c}circle{fill:#fff;stroke:#1f2328}
@media (prefers-color-scheme:dark){text{fill:#f0f6fc}.ground{fill:#0d1117}.faint{fill:#9198a1}
.win{fill:#4493f8}.loss{fill:#f0883e}circle{fill:#0d1117;stroke:#f0f6fc}}
"""
MARGIN = 16
ROW = 17
PANEL = 176
PANELS_ACROSS = 4
CHARACTER = 7


def svg_text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{style}">{html.escape(text)}</text>'


class Chart:
    """A panel for each pair and a row for each shape. Bars grow from 1, on one log scale."""

    def __init__(self, results: Sequence[Result]) -> None:
        ratios = [x for r in results for x in (r.ratio, quotient(r.peer, r.tuned)) if x]
        if not ratios:
            raise InputError("no shape has times of both scalemm and cuBLASLt; try --tables")
        self.results = results
        self.least = math.log(min(*ratios, 0.9))
        # The rest of a panel holds its figures.
        self.scale = (PANEL - 60) / (math.log(max(*ratios, 1.1)) - self.least)
        self.left = MARGIN + 12 + CHARACTER * max(len(r.label) for r in results)
        self.parts: list[str] = []

    def place(self, panel: int, ratio: float) -> float:
        return self.left + panel * PANEL + 44 + (math.log(ratio) - self.least) * self.scale

    def draw_figure(self, panel: int, y: float, ratio: float | None, style: str = "") -> None:
        x = self.left + panel * PANEL + 36
        self.parts.append(svg_text(x, y, show(ratio, 2), f"end {style}"))

    def draw_result(self, panel: int, y: float, result: Result) -> None:
        one = self.place(panel, 1)
        if not result.ratio:
            missing = "no cuBLASLt time" if result.ours else "no scalemm time"
            self.parts.append(svg_text(self.left + panel * PANEL + 12, y, missing, "faint"))
            return
        end = self.place(panel, result.ratio)
        self.draw_figure(panel, y, result.ratio)
        self.parts += [
            f'<rect x="{min(one, end):.1f}" y="{y - 10}" width="{abs(end - one):.1f}" height="11" '
            f'class="{"win" if result.ratio >= 1 else "loss"}"/>',
            f'<line x1="{one:.1f}" x2="{one:.1f}" y1="{y - 13}" y2="{y - 13 + ROW}"/>',
        ]
        if tuned := quotient(result.peer, result.tuned):
            self.parts.append(f'<circle cx="{self.place(panel, tuned):.1f}" cy="{y - 4.5}" r="3"/>')

    def draw_band(self, pairs: Sequence[str], y: float) -> float:
        for panel, pair in enumerate(pairs):
            for line, words in enumerate(pair.replace(" × ", "\n× ", 1).split("\n")):
                x = self.left + panel * PANEL + 12
                self.parts.append(svg_text(x, y + line * ROW, words, "head"))
        y += ROW
        band = [result for result in self.results if result.pair in pairs]
        for group, members in grouped(band, lambda result: result.group).items():
            y += ROW + 6
            name = group if len(group) <= 16 else group[:15] + "…"
            self.parts.append(svg_text(self.left - 8, y, name, "end head"))
            for pair, same in grouped(members, lambda result: result.pair).items():
                mean = geometric_mean(result.ratio for result in same)
                self.draw_figure(pairs.index(pair), y, mean, "head")
            for label, same in grouped(members, lambda result: result.label).items():
                y += ROW
                self.parts.append(svg_text(self.left - 8, y, label, "end faint"))
                for result in same:
                    self.draw_result(pairs.index(result.pair), y, result)
        return y

    def draw(self) -> str:
        title = f"Speed relative to cuBLASLt on {self.results[0].gpu}"
        legend = "Its time over scalemm's, for each M × N × K. Blue is faster, orange slower."
        legend += " Bold figures are geometric means."
        if any(result.tuned for result in self.results):
            legend += " Rings are tuned."
        y: float = MARGIN + 12 + ROW
        self.parts = [
            svg_text(MARGIN, y - ROW, title, "head"),
            svg_text(MARGIN, y, legend, "faint"),
        ]
        pairs = list(grouped(self.results, lambda result: result.pair))
        for start in range(0, len(pairs), PANELS_ACROSS):
            y = self.draw_band(pairs[start : start + PANELS_ACROSS], y + 2 * ROW)
        width, height = self.left + PANELS_ACROSS * PANEL + MARGIN, y + MARGIN
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" '
                f'height="{height}" viewBox="0 0 {width} {height}">',
                f"<title>{html.escape(title)}</title><style>{STYLE}</style>",
                f'<rect class="ground" width="{width}" height="{height}" rx="6"/>',
                *self.parts,
                "</svg>\n",
            ]
        )


def write_output(name: str, text: str) -> None:
    """A file is replaced whole or not at all."""
    if name in ("-", "/dev/stdout"):
        sys.stdout.buffer.write(text.encode())
        return
    path = pathlib.Path(name).resolve()
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(text.encode())
            return
        draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
        try:
            draft.write_bytes(text.encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}") from error


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=EXAMPLE, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("reports", nargs="+", metavar="REPORT.json", help="all from one GPU")
    parser.add_argument("--tables", action="store_true", help="Markdown in place of the chart")
    parser.add_argument(
        "-o", "--output", default="-", metavar="FILE", help="in place of standard output"
    )
    options = parser.parse_intermixed_args()
    try:
        if os.path.realpath(options.output) in map(os.path.realpath, set(options.reports) - {"-"}):
            raise InputError(f"{options.output} is one of the reports; give -o another name")
        results = read_reports(options.reports)
        text = format_tables(results) if options.tables else Chart(results).draw()
        write_output(options.output, text)
    except InputError as error:
        sys.exit(f"chart.py: error: {error}")


if __name__ == "__main__":
    main()
