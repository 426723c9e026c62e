"""The README, the pages under docs/, and their fenced blocks."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    page: str
    name: str  # "page.md: Heading", and then "page.md: Heading (2)" for the next in that language
    language: str
    code: str


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def _read(page):
    tokens, heading, seen = MarkdownIt().parse(text(page)), "", Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[index + 1].content
        elif token.type == "fence":
            seen[heading, token.info] += 1
            count = seen[heading, token.info]
            name = f"{page.name}: {heading}" + (f" ({count})" if count > 1 else "")
            yield Block(page.name, name, token.info, token.content)


BLOCKS = [block for page in PAGES for block in _read(page)]


def blocks(language, page=None):
    return [block for block in BLOCKS if block.language == language and page in (None, block.page)]


def first(language, page):
    return blocks(language, page)[0].code
