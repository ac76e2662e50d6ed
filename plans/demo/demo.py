"""Shows preview, run and verify on throwaway servers. plans/demo/run builds preheat and starts this."""

import html
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Iterator, Optional

from support.servers import Database, Postgres, Redis
from support.site import Answer, Request, Site

HERE = Path(__file__).parent


class Shell:
    """Runs preheat. A signal stops the demo between commands, so it never cuts a clean-up short."""

    def __init__(self) -> None:
        self.stopped_by: Optional[int] = None
        self.process: Optional[subprocess.Popen[bytes]] = None
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.stop)

    def stop(self, number: int, _frame: object) -> None:
        self.stopped_by = number
        if self.process is not None:
            self.process.send_signal(number)

    def exit_if_stopped(self) -> None:
        if self.stopped_by is not None:
            sys.exit(128 + self.stopped_by)

    def preheat(self, command: str, comment: str) -> None:
        self.exit_if_stopped()
        print(f"\n# {comment}\n$ preheat {command} shop.yaml", flush=True)
        self.process = subprocess.Popen([os.environ["PREHEAT"], command, "shop.yaml"], cwd=HERE)
        if self.process.wait() != 0:
            sys.exit(self.process.returncode)


def cache_a_few_products(shop: Database, redis: Redis) -> None:
    """Leaves some keys as an application would, for preheat to compare its own with."""
    for number, name, price in shop("SELECT id, name, price FROM products WHERE id % 1000 = 0 AND id <= 40000"):
        redis.client.set(f"product:{number}", json.dumps({"id": number, "name": name, "price": float(price)}), ex=3600)


def serve_pages(shop: Database, redis: Redis) -> Site:
    """The shop's application. It renders a category's page from the database, and caches it for ten minutes."""
    one_query_at_a_time = threading.Lock()

    def answer(request: Request) -> Answer:
        key = f"page:{request.target}"
        page = redis.client.get(key)
        if page is None:
            with one_query_at_a_time:
                rows = shop("SELECT name FROM products JOIN categories ON categories.id = category_id "
                            "WHERE '/categories/' || slug = %s ORDER BY units_sold DESC LIMIT 20", request.target)
            if not rows:
                return Answer(404)
            page = "<ol>" + "".join(f"<li>{html.escape(name)}" for name, in rows) + "</ol>"
            redis.client.set(key, page, ex=600)
        return Answer(200, page)

    site = Site(redis)
    site.answer = answer
    return site


@contextmanager
def shoppers(redis: Redis, products: int) -> Iterator[None]:
    """Reads products, the popular ones far more often. It fills no miss, so only preheat raises the rate."""
    closed = threading.Event()

    def browse() -> None:
        while not closed.wait(0.01):
            redis.client.mget([f"product:{int(products ** random.random())}" for _ in range(50)])

    with ThreadPoolExecutor() as threads:
        browsing = threads.submit(browse)
        try:
            yield
        finally:
            closed.set()
        browsing.result()


def tour(shell: Shell) -> None:
    print("Starting PostgreSQL and Redis, and loading a sample shop", flush=True)
    with Postgres() as postgres, Redis("--maxmemory", "256mb") as redis, closing(postgres.admin) as shop, \
            closing(serve_pages(shop, redis)) as site:
        shop((HERE / "shop.sql").read_text())
        cache_a_few_products(shop, redis)
        os.environ.update(PREHEAT_POSTGRES_URL=shop.url, PREHEAT_REDIS_URL=redis.url, SHOP_URL=site.url)
        shell.preheat("preview", "What would be written, does it match the application's keys, and when would it expire?")
        with shoppers(redis, shop.value("SELECT count(*) FROM products")):
            shell.preheat("run", "Warm the cache while shoppers read it. The hit rate climbs with each step.")
        shell.preheat("verify", "Does Redis now agree with PostgreSQL?")
    print(f"\nThe servers are gone. The plan is {HERE / 'shop.yaml'}")


def main() -> None:
    shell = Shell()
    # One directory holds everything, also the files of a server that failed to start.
    with tempfile.TemporaryDirectory(prefix="preheat-demo-") as scratch:
        os.chmod(scratch, 0o711)  # under root, PostgreSQL runs as another user
        tempfile.tempdir = scratch
        try:
            tour(shell)
        finally:
            shell.exit_if_stopped()


if __name__ == "__main__":
    main()
