"""The examples in the manual, for the tests that run them."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
MAN_PAGES = sorted(DOCS.glob("man/*.1"))


def read_man_page(page: Path) -> str:
    return page.read_text().replace(r"\(dq", '"')


def find_man_examples(page: Path) -> list[str]:
    return re.findall(r"^\.Dl (.*)$", read_man_page(page), re.MULTILINE)


def find_shell_blocks(markdown: str) -> list[list[str]]:
    blocks = re.findall(r"^```sh\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL)
    return [block.splitlines() for block in blocks]


def read_recipes() -> dict[str, list[list[str]]]:
    """Each question of docs/recipes.md, with its blocks of commands."""
    sections = re.split(r"^## ", (DOCS / "recipes.md").read_text(), flags=re.MULTILINE)[1:]
    return {section.partition("\n")[0]: find_shell_blocks(section) for section in sections}
