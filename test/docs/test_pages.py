"""What the pages point at exists: files, headings and error messages."""

import functools
import pathlib
import re
import unittest

from markdown_it import MarkdownIt

SOURCE = pathlib.Path(__file__).resolve().parents[2]
PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/**/*.md"))]
FOLDERS = "compiler", "dialects", "docs", "examples", "runtime", "test", "tools"


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def inline(page, *kinds):
    return [t for block in tokens(page) for t in block.children or () if t.type in kinds]


def links(page):
    """Each local link, its file and its anchor."""
    for token in inline(page, "link_open", "image"):
        link = token.attrs.get("href") or token.attrs["src"]
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = [text.content for token, text in pairs if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def sources(*folders):
    suffixes = ".h", ".cpp", ".py", ".sh", ".txt"
    files = (file for folder in folders for file in (SOURCE / folder).rglob("*"))
    return {file: file.read_text("utf-8") for file in files if file.suffix in suffixes}


class Pages(unittest.TestCase):
    def test_links_lead_somewhere(self):
        for page in PAGES:
            for link, target, anchor in links(page):
                with self.subTest(page=str(page), link=link):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_leads_to_every_page(self):
        reached = [PAGES[0]]
        for page in reached:
            reached += {target for _, target, _ in links(page)} & set(PAGES) - set(reached)
        self.assertCountEqual(reached, PAGES)

    def test_paths_in_the_pages_exist(self):
        for page in PAGES:
            for token in inline(page, "code_inline"):
                path = token.content.split()[0]
                if path.startswith(tuple(f"{folder}/" for folder in FOLDERS)):
                    self.assertTrue((SOURCE / path).exists(), f"{page} names {path}")

    def test_pages_that_the_sources_name_exist(self):
        for file, text in sources(*FOLDERS).items():
            for path in re.findall(r"\bdocs/[\w/]+\.md", text):
                self.assertTrue((SOURCE / path).exists(), f"{file} names {path}")

    def test_the_guide_quotes_real_errors(self):
        # Adjacent string literals are joined.
        code = re.sub(r'"\s*\n\s*f?"', "", "".join(sources("compiler", "runtime").values()))
        section = (SOURCE / "docs/guide.md").read_text("utf-8").split("## Common errors")[1]
        quoted = re.findall(r"^\| `(.*?)` \|", section, re.M)
        self.assertTrue(quoted)
        self.assertEqual([message for message in quoted if message not in code], [])
