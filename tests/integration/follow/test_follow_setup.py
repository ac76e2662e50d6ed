"""Which tables follow watches, what it refuses before the start, and the SQL of follow --setup."""

import contextlib
import re
import subprocess

import pytest

from support.harness import make_items, tier
from support.servers import Postgres, postgres_program, wait_for

SHOP = """
CREATE TABLE brands (id int PRIMARY KEY, name text);
CREATE TABLE products (id int PRIMARY KEY, slug text UNIQUE, brand_id int, name text);
CREATE TABLE reviews (id serial PRIMARY KEY, product_id int, stars int);
INSERT INTO brands VALUES (1, 'acme'), (2, 'zenith');
INSERT INTO products SELECT g, 's' || g, g % 2 + 1, 'p' || g FROM generate_series(1, 4) g;
"""
PARTS = """
CREATE TABLE parts (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
CREATE TABLE parts_0 PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE parts_1 (name text, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_1 FOR VALUES FROM (10) TO (20);
INSERT INTO parts VALUES (1, 'a'), (2, 'b'), (11, 'c');
"""


@pytest.fixture(scope="module")
def logical():
    with Postgres("wal_level=logical") as server:
        yield server


@pytest.fixture
def db(logical):
    logical.admin("DROP SCHEMA public CASCADE; CREATE SCHEMA public; DROP SCHEMA IF EXISTS \"My Shop\" CASCADE")
    for (name,) in logical.admin("SELECT quote_ident(pubname) FROM pg_publication"):
        logical.admin(f"DROP PUBLICATION {name}")
    return logical.admin


def named(query, key="k:{id}", name="t", **fields):
    return {"name": name, "key": key, "query": query, "value": {"format": "column", "column": "name"}, **fields}


def psql(db, script):
    return subprocess.run([postgres_program("psql"), "-Xq", db.url], input=script, text=True, capture_output=True).stderr


def script_of(preheat, plan):
    return preheat("follow", plan, "--setup", text=True).stdout


def statements(script):
    return [line for line in script.splitlines() if line.startswith(("ALTER", "CREATE", "GRANT"))]


def set_up(preheat, db, plan):
    script = script_of(preheat, plan)
    assert psql(db, script) == ""
    assert statements(script_of(preheat, plan)) == []
    return statements(script)


def refusal(preheat, plan):
    return preheat("follow", plan, "--for", "30s", expect=2).stderr


def follow(preheat, db, plan):
    db("CREATE TABLE other (a int); ALTER PUBLICATION preheat ADD TABLE other")
    job = preheat.start("follow", plan, "--ready-file", "ready")
    wait_for(lambda: (preheat.directory / "ready").exists() or job.process.poll() is not None)
    assert job.process.poll() is None, job.log
    return job


def hasten_review(db):
    """follow reads the catalog every second, and at once when the stream names a table that it does not know."""
    db("ALTER TABLE other REPLICA IDENTITY FULL; ANALYZE other; INSERT INTO other VALUES (1)")


def settle(redis, db, job, sql):
    """Waits until Redis holds just the keys and values that `sql` gives."""
    def cached():
        keys = [key for key in redis.client.keys() if not key.startswith(b"preheat:")]
        return dict(zip(keys, redis.client.mget(keys))) if keys else {}

    expected = {key.encode(): value.encode() for key, value in db(sql)}
    with contextlib.suppress(AssertionError, TimeoutError):
        wait_for(lambda: cached() == expected or job.process.poll() is not None)
    assert cached() == expected and job.process.poll() is None, job.log


def test_each_fault_is_refused_with_the_sql_that_mends_it(preheat, db, redis):
    db(SHOP + "CREATE UNLOGGED TABLE notes AS SELECT 1 AS id, 'n' AS name")
    by_id, by_slug = named("SELECT * FROM products"), named("SELECT * FROM products", "k:{slug}")
    add = "ALTER PUBLICATION preheat ADD TABLE public.products;"
    drop = "ALTER PUBLICATION preheat DROP TABLE public.products;"
    full = "ALTER TABLE public.products REPLICA IDENTITY FULL;"
    publish = "CREATE PUBLICATION preheat FOR TABLE "
    for before, watched, fault, expected in [
        ("SELECT", by_id, "there is no publication preheat", ["CREATE PUBLICATION preheat FOR TABLE public.products;"]),
        (publish + "brands", by_id, "public.products is not in the publication", [add]),
        (publish + "products WHERE (id > 2)", by_id, "row filter", [drop, add]),
        (publish + "products (name)", by_id, "hides a column", [drop, add]),
        (publish + "products (id, slug)", by_slug, "old value of (slug)", [drop, full, add]),
        (publish + "products; ALTER TABLE products REPLICA IDENTITY NOTHING", by_id, "old value of (id)", [full]),
        ("CREATE TABLE log AS SELECT 1 AS a; " + publish + "products, log WITH (publish = 'insert')", by_id,
         "does not publish all", ["ALTER TABLE public.log REPLICA IDENTITY FULL;",
                                  "ALTER PUBLICATION preheat SET (publish = 'insert, update, delete, truncate');"]),
        ("CREATE PUBLICATION preheat", named("SELECT * FROM notes"), "is unlogged",
         ["ALTER TABLE public.notes SET LOGGED;", "ALTER TABLE public.notes REPLICA IDENTITY FULL;",
          "ALTER PUBLICATION preheat ADD TABLE public.notes;"]),
    ]:
        db("DROP PUBLICATION IF EXISTS preheat; ALTER TABLE products REPLICA IDENTITY DEFAULT; " + before)
        plan = preheat.plan(watched)
        errors = refusal(preheat, plan)
        assert fault in errors and " ".join(expected) in errors
        assert set_up(preheat, db, plan) == expected
        for (table,) in db("SELECT tablename FROM pg_publication_tables"):
            db(f"BEGIN; DELETE FROM {table}; ROLLBACK")
    assert redis.client.dbsize() == 0 and db("SELECT 1 FROM pg_replication_slots") == []


def test_what_is_enough_needs_no_sql(preheat, db):
    db(SHOP + "ALTER TABLE products ALTER slug SET NOT NULL, REPLICA IDENTITY USING INDEX products_slug_key")
    plan = preheat.plan(named("SELECT * FROM products", "k:{slug}"),
                        blooms=[{"key": "names", "query": "SELECT name FROM brands"}])
    for tables in "ALL TABLES", "TABLES IN SCHEMA public", "TABLE products (slug), brands":
        db(f"DROP PUBLICATION IF EXISTS preheat; CREATE PUBLICATION preheat FOR {tables}")
        assert statements(script_of(preheat, plan)) == []


def test_the_script_quotes_names_and_publishes_nothing_after_a_failure(preheat, db, logical, own):
    table = '"My Shop"."a"";b"'
    db(f'CREATE SCHEMA "My Shop"; CREATE TABLE {table} AS SELECT 1 AS "Id", text \'x\' AS name')
    plan = preheat.plan(named(f"SELECT * FROM {table}", "k:{Id}"), follow={"publication": 'Pre"heat'})
    script = script_of(preheat, plan)
    reader = own(contextlib.closing(logical.database("postgres")))
    reader(f"BEGIN; SELECT * FROM {table}")
    assert "lock timeout" in psql(db, script)
    reader("ROLLBACK")
    assert db("SELECT 1 FROM pg_publication") == []
    set_up(preheat, db, plan)
    assert db("SELECT pubname, tablename FROM pg_publication_tables") == [('Pre"heat', 'a";b')]
    db(f"UPDATE {table} SET name = 'y'")


def test_the_script_has_the_server_and_the_role(preheat, postgres, own):
    postgres.admin("CREATE DATABASE unready")
    postgres.admin('CREATE ROLE "Warm er" LOGIN')
    own(contextlib.ExitStack()).callback(postgres.admin, 'DROP ROLE "Warm er"')
    own(contextlib.ExitStack()).callback(postgres.admin, "DROP DATABASE unready WITH (FORCE)")
    unready = own(contextlib.closing(postgres.database("unready")))
    make_items(unready, 1)
    unready("GRANT SELECT ON items TO PUBLIC")
    preheat.env["PREHEAT_POSTGRES_URL"] = postgres.database("unready", "Warm%20er").url
    assert statements(script_of(preheat, preheat.plan(tier()))) == [
        "ALTER SYSTEM SET wal_level = logical;", 'ALTER ROLE "Warm er" REPLICATION;',
        "CREATE PUBLICATION preheat FOR TABLE public.items;"]


def test_plans_that_cannot_be_followed(preheat, db):
    db(SHOP + """
       CREATE VIEW everything AS SELECT id, name FROM products UNION ALL SELECT -id, name FROM brands;
       CREATE TABLE sums (a int PRIMARY KEY, id int GENERATED ALWAYS AS (a + 1) STORED, name text);
       CREATE TABLE heap (id int, name text);
       CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
       CREATE FOREIGN TABLE remote (id int, name text) SERVER far;
       CREATE PUBLICATION theirs FOR TABLE products (id, name)""")
    products = "SELECT * FROM products"
    for watched, message in [
        (named("SELECT * FROM sums", watch=[{"table": "sums", "columns": {"id": "id"}}]), 'generated column "id"'),
        (named(products, watch=["remote"]), "is a foreign table"),
        (named(products, watch=["everything"]), "is a view"),
        (named(products, watch=["prodcts"]), 'there is no table "prodcts"'),
        (named(products, watch=["reviews"]), "which column of public.reviews holds {id}"),
        (named(products, watch=[{"table": "reviews", "columns": {"id": "product"}}]), 'no column "product"'),
        (named(products, watch=[{"table": "heap", "query": "SELECT unnest($1::int[])"}]), "needs a primary key"),
        (named(products, watch=[{"table": "brands", "query": "SELECT id FROM products WHERE brand_id = $1"}]), "ANY($1)"),
        (named(products, "k:{slug}"), "the publication theirs has a column list"),
    ]:
        assert message in refusal(preheat, preheat.plan(watched))


def test_check_finds_faults_in_the_fields(offline):
    watch = [{"table": "a", "columns": {"sku": "b"}}, {"table": "a", "query": "SELECT 1"},
             {"table": "a", "columns": {"id": "b"}, "query": "SELECT $1"}]
    outcome = offline("check", offline.plan(tier(watch=watch), tier(name="b", key="b:{id}", watch=[]),
                                            follow={"slot": "My-Slot"}), text=True, expect=2)
    for message in ['"sku" is no placeholder', "primary keys as an array", "exclude each other", "watch is empty",
                    "follow.slot"]:
        assert message in outcome.stdout + outcome.stderr


def test_the_setup_says_how_each_table_leads_to_keys(preheat, db):
    db(SHOP + PARTS + """
       CREATE VIEW branded AS SELECT p.id, b.name FROM products p JOIN brands b ON b.id = brand_id;
       CREATE MATERIALIZED VIEW frozen AS SELECT * FROM products;
       CREATE FUNCTION step(text, text) RETURNS text LANGUAGE plpgsql STABLE AS 'BEGIN RETURN 1; END';
       CREATE AGGREGATE folded(text) (sfunc = step, stype = text);
       CREATE OPERATOR ### (LEFTARG = text, RIGHTARG = text, FUNCTION = step);
       CREATE FUNCTION label(brands) RETURNS money LANGUAGE plpgsql STABLE AS 'BEGIN RETURN 1; END';
       CREATE CAST (brands AS money) WITH FUNCTION label;
       CREATE FUNCTION best() RETURNS text LANGUAGE plpgsql STABLE AS 'BEGIN RETURN 1; END'""")
    own, whole = "- {table: public.products, columns: {id: id}}", "# a change in public.products has it read again"
    reviews, parts = "- {table: public.reviews, columns: {id: product_id}}", "- {table: public.parts, columns: {id: id}}"
    brands = '- {table: public.brands, query: "SELECT t.id FROM public.products t WHERE t.brand_id = ANY($1::integer[])"}  # $1 is id'
    for tier_fields, expected in [
        (named("SELECT * FROM branded WHERE id = ANY($1)", hot_keys=[1]), {own, brands}),
        (named("SELECT p.id, x.name FROM products p LEFT JOIN parts x USING (id)"), {own, parts}),
        (named("SELECT x.id, b.name FROM parts x JOIN brands b ON b.name = x.name"),
         {parts, '- {table: public.brands, query: "SELECT t.id FROM public.parts t WHERE t.name = ANY($1::text[])"}  # $1 is name'}),
        (named("SELECT * FROM products ORDER BY name LIMIT 2"), {whole}),
        (named("SELECT * FROM products ORDER BY name LIMIT 2", watch=["products"]), {whole}),
        (named("SELECT * FROM products ORDER BY name LIMIT 2", watch=[{"table": "products", "columns": {"id": "id"}}]), {own}),
        (named("SELECT id, rank() OVER (ORDER BY name) AS name FROM products"), {whole}),
        (named("SELECT id + 1 AS id, name FROM products"), {whole}),
        (named("SELECT id, count(*) OVER (PARTITION BY p.id) AS name FROM products p"), {own}),
        (named("SELECT p.id, r.stars AS name FROM products p, LATERAL (SELECT * FROM reviews WHERE product_id = p.id ORDER BY id LIMIT 1) r"),
         {own, reviews}),
        (named("SELECT id, name FROM products UNION ALL SELECT product_id, 'r' FROM reviews"), {own, reviews}),
        (named("SELECT * FROM frozen"), {'# it depends on "public.frozen", so it is read again every 1m'}),
        (named("SELECT id, best() AS name FROM products"), {own, '# it depends on "best()", so it is read again every 1m'}),
        (named("SELECT id, name ### 'a' AS name FROM products"), {own, '# it depends on "step()", so it is read again every 1m'}),
        (named("SELECT id, b::money AS name FROM brands b"),
         {own.replace("products", "brands"), '# it depends on "label()", so it is read again every 1m'}),
        (named("SELECT id, folded(name) AS name FROM products GROUP BY id"), {own, '# it depends on "folded()", so it is read again every 1m'}),
        (named("SELECT id, table_to_xml('brands', true, true, '')::text AS name FROM products"),
         {own, '# it depends on "table_to_xml()", so it is read again every 1m'}),
        (named("SELECT id, 'today'::date AS name FROM products"), {own, '# it depends on "the time", so it is read again every 1m'}),
    ]:
        lines = script_of(preheat, preheat.plan(tier_fields)).splitlines()
        assert {re.sub(r"\bt\d+", "t", line[5:]) for line in lines if line.startswith("--   ")} == expected, tier_fields


def test_changes_reach_keys_by_columns_queries_and_views(preheat, db, redis):
    db(SHOP + """
       CREATE VIEW inner_view AS SELECT name, slug AS handle FROM products;
       CREATE VIEW outer_view AS SELECT handle AS code, name FROM inner_view;
       CREATE TABLE pages (junk int, path text PRIMARY KEY, name text);
       ALTER TABLE pages ALTER path SET STORAGE EXTERNAL;
       INSERT INTO pages SELECT 0, string_agg(md5(g::text), ''), 'long' FROM generate_series(1, 75) g""")
    joined = ("SELECT p.id, concat(p.name, b.name, (SELECT sum(stars) FROM reviews WHERE product_id = p.id)) AS name "
              "FROM products p JOIN brands b ON b.id = brand_id")
    watch = ["products", {"table": "reviews", "columns": {"id": "product_id"}},
             {"table": "brands", "query": "SELECT id FROM products WHERE brand_id = ANY($1)"}]
    count = "SELECT count(*)::text AS name FROM reviews"
    plan = preheat.plan(named(joined, watch=watch), named("SELECT * FROM outer_view WHERE code IS NOT NULL", "v:{code}", "view"),
                        named(count, "count", "count"), named("SELECT path, name FROM pages", "page:{path}", "pages"),
                        follow={"delete_again": 0})
    set_up(preheat, db, plan)
    job = follow(preheat, db, plan)
    truth = (f"SELECT 'k:' || id, name FROM ({joined}) j UNION SELECT 'v:' || slug, name FROM products WHERE slug > '' "
             f"UNION SELECT 'count', name FROM ({count}) c UNION SELECT 'page:' || path, name FROM pages")
    # Only a comparison of the whole plan would put this key right.
    db("INSERT INTO products VALUES (9, 's9', NULL, 'quiet')")
    settle(redis, db, job, truth)
    redis.client.set("v:s9", "untouched", keepttl=True)
    truth = f"SELECT k, replace(v, 'quiet', 'untouched') FROM ({truth}) t(k, v)"
    for change in ["INSERT INTO reviews (product_id, stars) VALUES (1, 5), (2, 3), (NULL, 1)",
                   "UPDATE reviews SET product_id = 3 WHERE product_id = 1",
                   "DELETE FROM reviews WHERE product_id = 2",
                   "UPDATE brands SET name = 'apex' WHERE id = 1",
                   "UPDATE products SET slug = nullif('t' || id, 't2') WHERE id < 3",
                   "UPDATE pages SET name = 'still long'",
                   "ALTER TABLE pages DROP junk, ADD extra int; INSERT INTO pages VALUES ('/a', 'short', 1)",
                   "DELETE FROM brands WHERE id = 2; DELETE FROM pages WHERE length(path) > 2"]:
        db(change)
        settle(redis, db, job, truth)
    db("ALTER PUBLICATION preheat DROP TABLE reviews")
    job.await_log("ALTER PUBLICATION preheat ADD TABLE public.reviews;")
    db("INSERT INTO reviews (product_id, stars) VALUES (4, 2)")
    settle(redis, db, job, truth.replace("untouched", "quiet"))


@pytest.mark.parametrize("via_root", [False, True])
def test_partitions(preheat, db, redis, via_root):
    db(PARTS + f"CREATE PUBLICATION preheat WITH (publish_via_partition_root = {via_root})")
    plan = preheat.plan(named("SELECT * FROM parts"), named("SELECT * FROM parts_1", "leaf:{id}", "leaf"))
    set_up(preheat, db, plan)
    job = follow(preheat, db, plan)
    for change in ["UPDATE parts SET id = 12 WHERE id = 1; UPDATE parts SET name = 'd' WHERE id = 11",
                   "CREATE TABLE parts_2 AS SELECT 21 AS id, text 'attached' AS name; ALTER TABLE parts_2 ALTER id SET NOT NULL;"
                   "ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES FROM (20) TO (30); INSERT INTO parts VALUES (22, 'e')",
                   "DELETE FROM parts WHERE id = 21",
                   "TRUNCATE parts_0" if via_root else "ALTER TABLE parts DETACH PARTITION parts_0"]:
        db(change)
        hasten_review(db)
        settle(redis, db, job, "SELECT 'k:' || id, name FROM parts UNION SELECT 'leaf:' || id, name FROM parts_1")


def test_children_and_partitions_with_no_primary_key(preheat, db, redis):
    db("""CREATE TABLE animals (id int PRIMARY KEY, name text); CREATE TABLE cats (lives int) INHERITS (animals);
          CREATE TABLE events (id int, name text) PARTITION BY LIST (id);
          CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1, 2);
          INSERT INTO cats VALUES (1, 'tom', 9); INSERT INTO events VALUES (1, 'one')""")
    plan = preheat.plan(named("SELECT * FROM animals"), named("SELECT * FROM events", "e:{id}", "events"))
    set_up(preheat, db, plan)
    job = follow(preheat, db, plan)
    db("UPDATE animals SET id = 2; UPDATE events SET id = 2")
    settle(redis, db, job, "VALUES ('k:2', 'tom'), ('e:2', 'one')")
    # The application can use a later partition, and follow says what that partition needs.
    db("CREATE TABLE events_3 PARTITION OF events FOR VALUES IN (3); INSERT INTO events VALUES (3, 'three')")
    db("UPDATE events SET name = 'any'")
    hasten_review(db)
    job.await_log("ALTER TABLE public.events_3 REPLICA IDENTITY FULL; ALTER PUBLICATION preheat ADD TABLE public.events_3;")
    db("UPDATE events_3 SET name = 'unsent'")
    settle(redis, db, job, "VALUES ('k:2', 'tom'), ('e:2', 'any'), ('e:3', 'unsent')")


@pytest.mark.parametrize("before", ["", "CREATE PUBLICATION preheat", "ALTER TABLE priced REPLICA IDENTITY FULL",
                                    "CREATE PUBLICATION other FOR ALL TABLES"])
@pytest.mark.parametrize("kind", ["STORED", "VIRTUAL"])
def test_the_setup_never_breaks_writes_to_a_table_with_a_generated_column(preheat, db, kind, before):
    is_18 = int(db.value("SHOW server_version_num")) >= 180000
    if kind == "VIRTUAL" and not is_18:
        pytest.skip("virtual columns came with PostgreSQL 18")
    db(f"""CREATE TABLE priced (id int PRIMARY KEY, slug text NOT NULL, name text, twice int GENERATED ALWAYS AS (id * 2) {kind});
           INSERT INTO priced VALUES (1, 'a', 'one'), (2, 'b', 'two'); {before}""")
    plan = preheat.plan(named("SELECT slug, name FROM priced", key="k:{slug}"))
    if kind == "VIRTUAL" or (is_18 and "other" in before):
        assert "(id, slug)" in preheat("follow", plan, "--setup", expect=2)["hint"]
        db("CREATE UNIQUE INDEX both_keys ON priced (id, slug); ALTER TABLE priced REPLICA IDENTITY USING INDEX both_keys")
    assert psql(db, script_of(preheat, plan)) == ""
    assert db("UPDATE priced SET name = 'uno' WHERE id = 1 RETURNING id") + db("DELETE FROM priced WHERE id = 2 RETURNING id") == [(1,), (2,)]
    assert "is set up" in script_of(preheat, plan)
