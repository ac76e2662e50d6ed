"""A shop whose rows keep changing, and whose application fills the cache but never invalidates it.

One thread takes turns at several connections, so transactions overlap, commit out of order, and repeat with the seed.
"""

import contextlib
import random
import time
from typing import Any, Mapping

import psycopg2
import redis

from support.oracle import Model, assert_holds, read
from support.servers import Database, Redis

IDS = range(1, 41)  # A few keys, so that changes collide.
LISTED = IDS[:24]
MARKER = "__NULL__"
TTL = 3600

SCHEMA = """
CREATE TABLE brands (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE products (id bigint PRIMARY KEY, brand_id int NOT NULL, price int NOT NULL, body text NOT NULL);
CREATE TABLE reviews (id serial PRIMARY KEY, product_id bigint NOT NULL, stars int NOT NULL);
CREATE TABLE stock (id int PRIMARY KEY, units int NOT NULL) PARTITION BY RANGE (id);
CREATE TABLE stock_low PARTITION OF stock FOR VALUES FROM (0) TO (20);
CREATE TABLE stock_high PARTITION OF stock DEFAULT;
CREATE TABLE pages (id serial PRIMARY KEY, slug text NOT NULL UNIQUE, views int NOT NULL, body text NOT NULL);
-- Uncompressed, a body of 3 kB is TOASTed, and an update that leaves it alone does not send it.
ALTER TABLE products ALTER body SET STORAGE EXTERNAL;
ALTER TABLE pages ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY USING INDEX pages_slug_key;
ALTER TABLE reviews REPLICA IDENTITY FULL;
INSERT INTO brands SELECT n, 'Brand ' || n FROM generate_series(0, 4) n;
"""
SOME = "FROM generate_series(1, 40) n WHERE mod(n + {n}, 4) > 0 ON CONFLICT DO NOTHING"
FILL = {
    "products": f"INSERT INTO products SELECT n, mod(n, 5), {{n}}, repeat('{{n:06}}', 500 * mod(n, 2)) {SOME}",
    "reviews": f"INSERT INTO reviews (product_id, stars) SELECT mod(n * n, 40) + 1, mod(n, 5) {SOME}",
    "stock": f"INSERT INTO stock SELECT n, mod(n + {{n}}, 7) {SOME}",
    "pages": f"INSERT INTO pages (slug, views, body) SELECT 'é ' || n, 0, repeat('{{n:06}}', 500) {SOME}",
}
# a and b are ids, and n is any number.
CHANGES = [
    "INSERT INTO products VALUES ({a}, mod({n}, 5), {n}, repeat('{n:06}', 500))",
    "UPDATE products SET price = {n} WHERE id = {a}",
    "UPDATE products SET price = price + 1 WHERE id BETWEEN {a} AND {a} + 5",
    "UPDATE products SET body = repeat('{n:06}', 500) WHERE id = {a}",
    "UPDATE products SET brand_id = mod({n}, 5) WHERE id = {a}",
    "UPDATE products SET id = {b} WHERE id = {a}",
    "DELETE FROM products WHERE id = {a}",
    "UPDATE brands SET name = 'Brand {n}' WHERE id = mod({a}, 5)",
    "INSERT INTO reviews (product_id, stars) VALUES ({a}, mod({n}, 5))",
    "UPDATE reviews SET stars = stars + 1 WHERE product_id = {a}",
    "UPDATE reviews SET product_id = {b} WHERE product_id = {a}",
    "DELETE FROM reviews WHERE id = (SELECT min(id) FROM reviews WHERE product_id >= {a})",
    "INSERT INTO stock VALUES ({a}, mod({n}, 7))",
    "UPDATE stock SET units = mod({n}, 3) WHERE id = {a}",
    "UPDATE stock SET id = {b} WHERE id = {a}",
    "DELETE FROM stock WHERE id = {a}",
    "INSERT INTO pages (slug, views, body) VALUES ('é {a}', 0, repeat('{n:06}', 500))",
    "UPDATE pages SET views = views + 1 WHERE slug = 'é {a}'",
    "UPDATE pages SET slug = 'é {b}' WHERE slug = 'é {a}'",
    "DELETE FROM pages WHERE slug = 'é {a}'",
]
PRODUCT = """SELECT p.id, p.price, p.body, b.name AS brand,
                    (SELECT sum(stars) FROM reviews r WHERE r.product_id = p.id) AS stars
             FROM products p JOIN brands b ON b.id = p.brand_id WHERE p.id = ANY($1)"""


def tiers(listed: range = LISTED) -> list[dict[str, Any]]:
    """Any table may be empty when `follow` starts."""
    fields: list[dict[str, Any]] = [
        {"name": "products", "key": "product:{id}", "hot_keys": list(listed), "query": PRODUCT,
         "missing": {"value": MARKER, "ttl": TTL}, "max_missing": "100%",
         "watch": ["products", {"table": "reviews", "columns": {"id": "product_id"}},
                   {"table": "brands", "query": "SELECT id FROM products WHERE brand_id = ANY($1)"}]},
        {"name": "stock", "key": "stock:{id}", "query": "SELECT id, units FROM stock WHERE units > 0", "value": "hash"},
        {"name": "pages", "key": "page:{slug}", "query": "SELECT slug, views, body FROM pages"},
        {"name": "ratings", "key": "ratings:{product_id}", "query": "SELECT product_id, id, stars FROM reviews",
         "value": {"format": "zset", "member": "id", "score": "stars"}}]
    return [{**tier, "allow_empty": True} for tier in fields]


class ChangingShop:
    def __init__(self, db: Database, cache: Redis, rng: random.Random) -> None:
        self.db, self.cache, self.rng, self.since = db, cache, rng, time.time()
        self.writers = [Database(f"{db.url}?options=-clock_timeout%3D1") for _ in range(3)]
        self.in_transaction: set[Database] = set()
        db(SCHEMA + ";".join(map(self._filled_in, FILL.values())))

    def _filled_in(self, sql: str) -> str:
        return sql.format(a=self.rng.choice(IDS), b=self.rng.choice(IDS), n=self.rng.randrange(10**6))

    def work(self, steps: int) -> None:
        for _ in range(steps):
            writer, choice = self.rng.choice(self.writers), self.rng.random()
            if choice < 0.6:
                self._change(writer, is_undone=choice < 0.05)
            elif choice < 0.85:
                self._end(writer, "COMMIT" if choice < 0.8 else "ROLLBACK")
            else:
                self.fill_cache(self.rng.sample(IDS, 10))
            time.sleep(self.rng.choice([0, 0, 0.003]))  # Bursts and lulls make batches of many sizes.

    def _change(self, writer: Database, is_undone: bool) -> None:
        begin = "" if writer in self.in_transaction else "BEGIN;"
        self.in_transaction.add(writer)
        try:
            writer(f"{begin} SAVEPOINT change; {self._filled_in(self.rng.choice(CHANGES))}")
        except (psycopg2.errors.UniqueViolation, psycopg2.errors.LockNotAvailable, psycopg2.errors.QueryCanceled):
            is_undone = True
        if is_undone:
            writer("ROLLBACK TO change")

    def _end(self, writer: Database, how: str) -> None:
        if writer in self.in_transaction:
            self.in_transaction.remove(writer)
            writer(how)

    def commit(self) -> None:
        for writer in self.writers:
            self._end(writer, "COMMIT")

    def truncate(self) -> None:
        self.commit()
        table = self.rng.choice(list(FILL))
        refill = self._filled_in(FILL[table]) if self.rng.random() < 0.7 else ""
        self.db(f"TRUNCATE {table}; {refill}")

    def fill_cache(self, ids: list[int]) -> None:
        """No commit falls between the read and the write, so a stale key is never the application's fault."""
        rows = dict(self.db(f"SELECT id, row_to_json(q)::text FROM ({PRODUCT.replace('$1', '%s')}) q", ids))
        pipeline = self.cache.client.pipeline(transaction=False)
        for number in ids:
            pipeline.set(f"product:{number}", rows.get(number, MARKER), ex=TTL, nx=True)
        if self.cache.process is not None:
            with contextlib.suppress(redis.ConnectionError):
                pipeline.execute()

    def assert_cached(self, plan: Mapping[str, Any], seconds: float = 0) -> None:
        """Within `seconds`, each row of the plan has its key, and every key in Redis says what PostgreSQL does."""
        self.commit()
        expected = Model({**plan, "tiers": tiers(IDS)}, self.db).keys
        optional = [key for key, value in expected.items() if value.is_marker]
        optional += [b"product:%d" % number for number in IDS if number not in LISTED]
        give_up_at = time.monotonic() + seconds
        while True:
            try:
                return assert_holds(expected, read(self.cache), self.since, may_lack=optional)
            except AssertionError:
                if time.monotonic() > give_up_at:
                    raise
            time.sleep(0.05)

    def close(self) -> None:
        self.in_transaction.clear()
        for connection in (self.db, *self.writers):
            connection.close()
