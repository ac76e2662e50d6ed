"""Which lookups have their array hidden from PostgreSQL's planner, and that the rows stay the same."""

import json

import pytest
from support.harness import item_keys, make_items, tier
from support.topologies import PgBouncer

IDS = range(1, 100_001, 40)
BATCH = 200


def hidden_calls(db):
    return db.value("SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query ~ '^SELECT.*FROM items.*COALESCE' "
                    "AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())")


@pytest.fixture
def warm(preheat, db, redis):
    """Warms a list with the query, checks every key, and returns how many lookups were hidden."""
    db("CREATE EXTENSION pg_stat_statements")
    db(f"ALTER DATABASE {db.value('SELECT current_database()')} SET random_page_cost = 1")
    make_items(db, 100_000)

    def run(query, *flags, batch=BATCH):
        plan = preheat.plan(tier(hot_keys=preheat.ids([*IDS, 0]), query=query), write={"batch": batch, "recheck": False})
        assert preheat("run", plan, *flags).counts("written", "missing") == (len(IDS), 1)
        assert redis.keys() == item_keys(IDS)
        assert json.loads(redis("GET", f"item:{IDS[-1]}")) == {"id": IDS[-1], "name": f"item {IDS[-1]}"}
        return hidden_calls(db)
    return run


@pytest.mark.parametrize("condition", ["id = ANY($1)", "id = ANY($1::int[]) AND name <> '$1' /* $1 */"])
def test_a_plain_lookup_is_hidden_from_its_tenth_batch(warm, condition):
    assert warm(f"SELECT * FROM items WHERE {condition}") == len(range(0, len(IDS) + 1, BATCH)) - 9 + 1  # the id with no row, again


def test_through_pgbouncer(warm, db, postgres, own):
    url = own(PgBouncer(postgres, "server_round_robin = 1", "min_pool_size = 3")).url_of(db)
    assert warm("SELECT * FROM items WHERE id = ANY($1)", "--postgres", url) > 0


def test_small_batches_are_left_alone(warm):
    assert warm("SELECT * FROM items WHERE id = ANY($1)", batch=BATCH - 1) == 0


@pytest.mark.parametrize("query", [
    "SELECT items.* FROM items JOIN unnest($1::bigint[]) AS hot(id) USING (id)",
    "SELECT * FROM items WHERE id + 0 = ANY($1)",
    "SELECT * FROM items WHERE id > 0 AND id < 99999 AND id + 0 = ANY($1) ORDER BY id",
    "SELECT * FROM items WHERE id = ANY($1) AND cardinality($1) > 0",
    "SELECT * FROM items_parted WHERE id = ANY($1)",
], ids=["join", "no index", "filter on an index scan", "used twice", "partitions"])
def test_a_query_whose_plan_may_need_the_entries_is_left_alone(warm, db, query):
    db("CREATE TABLE items_parted (LIKE items INCLUDING ALL) PARTITION BY RANGE (id);"
       "CREATE TABLE low PARTITION OF items_parted FOR VALUES FROM (0) TO (50000);"
       "CREATE TABLE high PARTITION OF items_parted DEFAULT;"
       "INSERT INTO items_parted TABLE items; ANALYZE items_parted")
    assert warm(query) == 0
