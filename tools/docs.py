#!/usr/bin/env python3
"""Rewrites the generated parts of README.md and docs/, from the sources and a build.

A part stands between `<!-- generated: NAME ARGUMENTS -->` and `<!-- end -->`, where NAME is a
method of `Parts`.
"""

import argparse
import ast
import difflib
import itertools
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "runtime/python/scalemm"
PART = re.compile(r"(<!-- generated: (.*?) -->\n).*?(?=<!-- end -->)", re.S)

Definition = ast.FunctionDef | ast.ClassDef


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def read(path: Path) -> str:
    return path.read_text("utf-8")


def run(*words: str | Path, input: str | None = None) -> str:
    return subprocess.check_output(words, input=input, encoding="utf-8")


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{textwrap.dedent(text).strip()}\n```"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def help_entries(text: str, *headings: str) -> Iterator[tuple[str, str]]:
    """Each name and its meaning. CLI11's versions differ in case, spacing and wrapping."""
    for body in re.findall(rf"^(?:{'|'.join(headings)}):\n((?: .*\n)+)", text, re.M | re.I):
        # Meanings start in column 30, and two spaces must set them apart.
        body = re.sub(r"^(.{28}\S) ", r"\1  ", body, flags=re.M)
        body = re.sub(r"(?:Needs|Excludes):(?: +--[\w-]+)+|REQUIRED", "  ", body)
        body = re.sub(r"(?<=\s-\w), *--", ", --", body)
        for entry in re.split(r"\n(?! {20})", body.rstrip()):
            name, *meaning = re.split(r"\s\s+", entry.strip())
            if "--help" not in name:
                yield name, " ".join(meaning)


def definitions(module: Path, name: str, prefix: str) -> Iterator[tuple[str, Definition]]:
    """What a module calls `name`, or all that it exports if that is a module too."""
    for node in ast.parse(read(module)).body:
        if isinstance(node, Definition) and node.name == name:
            yield prefix + name, node
            return
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            base = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            if source := module_file(base / name):
                yield from exports(source, f"{prefix}{name}.")
                return
            if source := module_file(base):
                yield from definitions(source, name, prefix)
                return
    sys.exit(f"docs.py: {module} neither defines nor imports {name}")


def module_file(path: Path) -> Path | None:
    files = path / "__init__.py", path.with_suffix(".py"), path.with_suffix(".pyi")
    return next(filter(Path.is_file, files), None)


def exports(module: Path, prefix: str) -> Iterator[tuple[str, Definition]]:
    for node in ast.parse(read(module)).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            for name in ast.literal_eval(node.value):
                yield from definitions(module, name, prefix)


def signature(name: str, function: ast.FunctionDef) -> str:
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    if "property" in map(ast.unparse, function.decorator_list):
        return name
    return f"{name}({re.sub('^self(, )?', '', ast.unparse(function.args))})"


def describe(name: str, node: Definition) -> Iterator[str]:
    methods = {m.name: m for m in node.body if isinstance(m, ast.FunctionDef)}
    call = node if isinstance(node, ast.FunctionDef) else methods.get("__init__")
    yield f"### `{name}`"
    if call:
        yield fenced("python", textwrap.fill(signature(name, call), 100, subsequent_indent="    "))
    yield ast.get_docstring(node) or ""
    if isinstance(node, ast.ClassDef):
        yield "\n".join(
            f"- `{signature(key, method)}`: {one_line(ast.get_docstring(method))}".rstrip(": ")
            for key, method in methods.items()
            if not key.startswith("_")
        )


class Parts:
    def __init__(self, build: Path, llvm: Path) -> None:
        self._program, self._opt = build / "bin/scalemm", build / "bin/scalemm-opt"
        self._llvm = llvm

    def headline(self) -> str:
        page = read(ROOT / "docs/performance.md")
        return page.split("\n## Headline\n")[1].split("\n## ")[0]

    def _commands(self, *parent: str) -> Iterator[tuple[str, str]]:
        for name, meaning in help_entries(run(self._program, *parent, "--help"), "subcommands"):
            inner = list(self._commands(*parent, name))
            yield from inner or [(" ".join([*parent, name]), meaning)]

    def _options(self, text: str) -> list[tuple[str, str]]:
        entries = help_entries(text, "positionals", "options")
        return [(f"`{name}`", meaning) for name, meaning in entries]

    def commands(self) -> str:
        rows = []
        for name, meaning in self._commands():
            cell = f"`{name}`"
            if self._options(run(self._program, *name.split(), "--help")):
                cell = f"[{cell}](#{name.replace(' ', '-')})"
            rows.append((cell, meaning))
        return table(["Command", "Does"], rows)

    def help(self, *command: str) -> str:
        text = run(self._program, *command, "--help")
        example = fenced("sh", text.split("Example:\n")[1])
        return f"{example}\n\n{table(['Option', 'Meaning'], self._options(text))}"

    def pairs(self) -> str:
        return re.sub(" +", " ", run(self._program, "pairs"))

    def python(self) -> str:
        found = exports(PACKAGE / "__init__.py", "scalemm.")
        return "\n\n".join(text for name, node in found for text in describe(name, node) if text)

    def headers(self) -> str:
        noise = r"^(#.*|namespace .*|} // namespace.*)\n|SCALEMM_API |\nprivate:\n(  .*\n)+"
        sections = []
        for header in sorted(ROOT.glob("*/include/scalemm/*.h"), key=lambda h: h.name.lower()):
            text = re.sub(r"\n{3,}", "\n\n", re.sub(noise, "", read(header), flags=re.M))
            sections += [f"### `scalemm/{header.name}`", fenced("cpp", text)]
        return "\n\n".join(sections)

    def _records(self, path: str, *kinds: str) -> list[Any]:
        """Those of a TableGen file, in the order of its text."""
        includes = "-I", ROOT, "-I", self._llvm.parent / "include"
        records = json.loads(run(self._llvm / "llvm-tblgen", "--dump-json", ROOT / path, *includes))

        def place(record: Any) -> tuple[str, int]:
            file, line = record["!locs"][0].rsplit(":", 1)
            return file, int(line)

        names = [name for kind in kinds for name in records["!instanceof"].get(kind, [])]
        return sorted((records[name] for name in names), key=place)

    def tablegen(self) -> str:
        passes = self._records("compiler/passes/Passes.td", "Pass")
        rows = [(f"`{record['argument']}`", record["summary"]) for record in passes]
        sections = ["## Passes, in order", table(["Pass", "Does"], rows)]
        for dialect, path in ("smm", "dialects/smm/Quantize.td"), ("tile", "dialects/tile/Tile.td"):
            sections.append(f"## {dialect}")
            for sigil, kind in ("#", "AttrDef"), ("!", "TypeDef"), ("", "Op"):
                for record in self._records(path, kind):
                    name = f"{dialect}.{record.get('opName') or record['mnemonic']}"
                    sections += [f"### `{sigil}{name}`", record["summary"]]
                    sections.append(textwrap.dedent(record["description"]).strip())
                    if kind == "Op":
                        syntax = one_line(f"{name} {record['assemblyFormat']}")
                        sections.append(fenced("text", syntax))
        return "\n\n".join(filter(None, sections))

    def _example(self) -> str:
        return read(ROOT / "docs/internals/README.md").split("```mlir\n")[1].split("```")[0]

    def _after(self, last: str) -> str:
        return run(self._opt, f"--smm-lower=arch=sm_90a through={last}", input=self._example())

    def attributes(self, last: str) -> str:
        return fenced("mlir", "\n".join(re.findall(r"\{arch = .*\}", self._after(last))))

    def roles(self, last: str, *names: str) -> str:
        role = rf'^    tile\.role "(?:{"|".join(names)})".*?^    }}\n'
        text = "".join(re.findall(role, self._after(last), re.M | re.S))
        text = re.sub(r" : !tile\.\w+<.*?>(?=\))|: i\d+(?=[,)])|: f32(?=\))", "", text)
        return fenced("mlir", re.sub(r" : .*?(?=( \{)?$)", "", text, flags=re.M))

    def loop(self) -> str:
        ptx = run(self._program, "compile", "-", "--arch", "sm_90a", input=self._example())
        # From the wait for a K block to the end of its promotion.
        start = ptx.rindex("mbarrier.try_wait", 0, ptx.index("wgmma"))
        body = ptx[start : ptx.index("mbarrier", ptx.index("fma.", start))]
        names = re.findall(r"\b(?:mbarrier|wgmma|fma)\.[\w.:]+", body)
        runs = [(len(list(same)), name) for name, same in itertools.groupby(names)]
        return fenced("text", "\n".join(f"{name}{f'  (×{n})' * (n > 1)}" for n, name in runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    conda = ROOT / "build/conda/bin"
    llvm = conda if conda.is_dir() else Path("/usr/lib/llvm-22/bin")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build's folder")
    parser.add_argument("--llvm", type=Path, default=llvm, help="the folder with llvm-tblgen")
    parser.add_argument("--check", action="store_true", help="write nothing; fail on a change")
    options = parser.parse_args()
    parts = Parts(options.build, options.llvm)

    def generate(match: re.Match[str]) -> str:
        name, *arguments = match[2].split()
        return f"{match[1]}\n{getattr(parts, name)(*arguments).strip()}\n\n"

    changes: list[str] = []
    for page in pages():
        old = read(page)
        new = PART.sub(generate, old)
        changes += difflib.unified_diff(old.splitlines(True), new.splitlines(True), str(page))
        if new != old and not options.check:
            page.write_text(new, "utf-8")
    if changes and options.check:
        sys.exit(f"{''.join(changes)}\ndocs.py: these pages are out of date; run tools/docs.py")


if __name__ == "__main__":
    main()
