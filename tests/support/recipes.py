"""The plans that the manual shows, so that tests run the very text that users copy."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def recipe(heading: str, page: str = "frameworks.md") -> str:
    """The first YAML block under a heading."""
    section = re.split(rf"^#+ {re.escape(heading)}$", (DOCS / page).read_text(), flags=re.M)[1]
    return section.split("```yaml\n")[1].split("```")[0]
