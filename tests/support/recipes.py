"""The plans that the manual shows, so that tests run the very text that users copy."""

import re
import textwrap
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language: str, heading: str, page: str) -> list[str]:
    """The code blocks in one language, from a heading to the next one of the second level."""
    section = re.split(rf"^#+ {re.escape(heading)}$", (DOCS / page).read_text(), flags=re.M)[1].split("\n## ")[0]
    return [textwrap.dedent(block) for block in re.findall(rf"```{language}\n(.*?) *```", section, re.S)]


def recipe(heading: str, page: str = "frameworks.md") -> str:
    """The first YAML block under a heading."""
    return blocks("yaml", heading, page)[0]
