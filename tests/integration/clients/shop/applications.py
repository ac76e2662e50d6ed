"""One shop, written three times: with Django, with Node and with Rails.

Each application takes the URLs of Redis and PostgreSQL, and reads a path such as `product/7` from each line
of its input. It reads through its cache, fills it on a miss, and computes a page from the fields, so a wrong
value gives an error or another page. It answers with a line of JSON: the page, and its counts so far.
"""

import json
import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

HERE = Path(__file__).parent
SHOP = (HERE / "shop.sql").read_text()
COMMANDS = {"django": [sys.executable, HERE / "django_shop.py"],
            "node": ["node", HERE.parent / "node" / "shop.js"],
            "rails": ["ruby", HERE / "rails_shop.rb"]}

Visit = namedtuple("Visit", "pages hits misses errors")


class Application:
    def __init__(self, name, redis, db):
        self.name = name
        self.counts = {"hits": 0, "misses": 0, "errors": 0}
        self.process = subprocess.Popen([*COMMANDS[name], redis.url, db.url], env={**os.environ, "TZ": "UTC"},
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")

    def visit(self, paths):
        """The pages, and what the application counted while it served them."""
        before, pages = self.counts, []
        for path in paths:
            print(path, file=self.process.stdin, flush=True)
            self.counts = json.loads(self.process.stdout.readline())
            pages.append(self.counts.pop("page"))
        return Visit(pages, **{name: count - before[name] for name, count in self.counts.items()})

    def fill(self, paths):
        """Has the application cache these pages itself, and returns them."""
        visit = self.visit(paths)
        assert visit[1:] == (0, len(paths), 0), visit
        return visit.pages

    def close(self):
        self.process.communicate(timeout=60)
