"""The encoders under plans/: the real framework reads from its cache what its ORM would have loaded."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from support.recipes import recipe
from support.wide_rows import WIDE_ROWS

ENCODERS = Path(__file__).parents[3] / "plans" / "encoders"
APPLICATIONS = Path(__file__).parent / "orm"


@pytest.mark.parametrize("heading, reader", [
    ("A Django model instance", ["python3", "-m", "shop.compare"]),
    ("An Active Record instance", ["bin/rails", "runner", "compare.rb"])])
def test_the_cache_holds_what_the_orm_loads(preheat, db, heading, reader):
    db(WIDE_ROWS + "ALTER TABLE wide RENAME TO products")
    for source in (ENCODERS, APPLICATIONS):
        shutil.copytree(source, preheat.directory, dirs_exist_ok=True)
    preheat.env["PATH"] = "/usr/bin:" + preheat.env["PATH"]  # where Debian's libraries are found
    plan = yaml.safe_load(recipe(heading, "encoders.md"))
    plan["tiers"].append({"name": "lists", "key": "list:{small_count}", "hot_keys": [7, 8],
                          "query": "SELECT * FROM products WHERE small_count = ANY($1)",
                          "value": {**plan["tiers"][0]["value"], "rows": "many"}})
    file = preheat.write("plan.yaml", yaml.safe_dump(plan))
    assert preheat("run", file).counts("written") == (5,)
    read = subprocess.run(reader, cwd=preheat.directory, env=preheat.env, capture_output=True, text=True)
    assert read.stdout == "3 products are the same\n", read.stderr
    preheat("verify", file, "--tier", "products")
