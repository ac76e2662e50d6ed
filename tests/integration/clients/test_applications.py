"""Three real applications fill their caches. They, and Redis itself, judge the comparison and `learn`."""

import contextlib
import re

import pytest
import yaml
from shop.applications import COMMANDS, SHOP, Application

PRODUCTS = [f"product/{i}" for i in range(1, 41)]
STOCK = [f"stock/{warehouse}/{i}" for warehouse in ("berlin", "lyon", "porto") for i in range(1, 13)]
REVIEWS = [f"reviews/{i}" for i in range(1, 41)]
OFFERS = [f"offer/{i}" for i in range(1, 41)]
UNKNOWN_IDS = list(range(901, 911))
NOT_FOUND = [f"product/{i}" for i in UNKNOWN_IDS]

QUERY = ("SELECT id, name, unit_price, in_stock, description, discontinued_at, updated_at "
         "FROM products WHERE id = ANY($1)")
RIGHT = {
    "django": {"cache": {"framework": "django", "prefix": "shop"}, "key": "product:{id}", "missing": {"value": None}},
    "node": {"key": "shop:product:{id}", "value": {"names": "camelCase", "types": "node-pg"},
             "missing": {"value": "__NULL__"}},
    "rails": {"cache": {"framework": "rails", "prefix": "shop"}, "key": "product/{id}", "value": {"names": "symbols"},
              "missing": {"value": None}},
}
STORED_KEYS = {"django": "shop:1:{}:*", "node": "shop:{}:*", "rails": "shop:{}/*"}

NO_PRICE = {"query": QUERY.replace("unit_price, ", "")}
# Each is the application, the finding, and what its plan has in place of the right fields.
WRONG = {
    "a missing field in Django": ("django", "incompatible", NO_PRICE),
    "a missing field in Node": ("node", "incompatible", NO_PRICE),
    "a missing field in Rails": ("rails", "incompatible", NO_PRICE),
    "a missing field that is mostly NULL": ("node", "incompatible", {"query": QUERY.replace("discontinued_at, ", "")}),
    "other spellings in Django": ("django", "incompatible", {"value": {"types": "postgres"}}),
    "other spellings in Node": ("node", "incompatible", {"value": {"names": "camelCase"}}),
    "other spellings in Rails": ("rails", "incompatible", {"value": {"names": "symbols", "types": "postgres"}}),
    "a wrong prefix in Django": ("django", "misnamed", {"cache": "django"}),
    "a wrong prefix in Node": ("node", "misnamed", {"key": "product:{id}"}),
    "a wrong prefix in Rails": ("rails", "misnamed", {"cache": {"framework": "rails", "prefix": "store"}}),
    "hashes over strings": ("node", "incompatible", {"value": {"format": "hash"}, "missing": None}),
    "JSON over pickles": ("django", "incompatible", {"cache": "none", "key": "shop:1:product:{id}"}),
    "JSON over Marshal": ("rails", "incompatible", {"cache": "none", "key": "shop:product/{id}", "value": None}),
}


@pytest.fixture
def redis(servers):
    servers[0]("FLUSHALL")
    return servers[0]


@pytest.fixture
def db(servers):
    servers[1](SHOP)
    return servers[1]


@pytest.fixture(scope="module")
def applications(servers):
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(contextlib.closing(Application(name, *servers))) for name in COMMANDS}


@pytest.fixture(params=COMMANDS)
def application(request, applications, redis, db):
    return applications[request.param]


def product_tier(application, **changes):
    fields = {"name": "products", "hot_keys": [*range(1, 41), *UNKNOWN_IDS], "query": QUERY,
              **RIGHT[application.name], **changes}
    return {name: setting for name, setting in fields.items() if setting is not None}


def blocking(preheat, tier):
    return preheat.plan(tier, write={"compare": "block"})


def changes_made(redis):
    """Redis's own count of its writes. It saves nothing, so the count never falls."""
    return redis.client.info("persistence")["rdb_changes_since_last_save"]


def contents(redis):
    keys = redis.keys()
    return dict(zip(keys, redis.each("DUMP", keys)))


def assert_is_served(application, paths, pages):
    visit = application.visit(paths)
    assert visit.pages == pages
    assert (visit.hits, visit.misses, visit.errors) == (len(paths), 0, 0)


def follow_hint(tier, hint):
    """Does what the hint says, and knows nothing of the right plan."""
    tier = {**tier, "value": dict(tier.get("value", {}))}
    for name, setting in re.findall(r'set (cache|key|value): (\{.*?\}|".*?"|[\w-]+)', hint):
        setting = yaml.safe_load(setting)
        tier[name] = {**tier[name], **setting} if name == "value" else setting
    for key in re.findall(r'write key so that it gives "(.*?)"', hint):
        tier["key"] = re.sub(r"\d+$", "{id}", key)
    for name in re.findall(r"value\.(\w+)", hint.partition("remove ")[2]):
        del tier["value"][name]
    for fields in re.findall(r'add (".*") to the query', hint):
        columns = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), fields)
        tier["query"] = tier["query"].replace(" FROM", f", {columns} FROM")
    return tier


@pytest.mark.parametrize("mistake", WRONG)
def test_a_wrong_plan_is_blocked_and_its_hint_mends_it(preheat, redis, applications, mistake):
    name, finding, changes = WRONG[mistake]
    application = applications[name]
    pages = application.fill(PRODUCTS)
    application.fill(NOT_FOUND)
    tier = product_tier(application, **changes)

    before = contents(redis)
    comparison = preheat("run", blocking(preheat, tier), expect=3)["tiers"][0]["compare"]
    assert contents(redis) == before
    assert comparison["finding"] == finding

    # Unchecked, the plan would have done harm.
    redis("FLUSHALL")
    preheat("run", preheat.plan(tier, write={"compare": "off"}))
    harmed = application.visit(PRODUCTS)
    assert harmed.errors or harmed.misses or harmed.pages != pages

    redis("FLUSHALL")
    application.fill(PRODUCTS[::2] + NOT_FOUND)
    mended = preheat("run", blocking(preheat, follow_hint(tier, comparison["hint"])))
    assert mended["tiers"][0]["compare"]["finding"] == "same"
    assert mended.counts("written") == (len(PRODUCTS),)
    assert_is_served(application, PRODUCTS, pages)


def test_a_right_plan_passes_on_a_lived_in_cache(preheat, redis, db, application):
    stale = application.fill(PRODUCTS + NOT_FOUND)
    if application.name != "node":  # which has no library that compresses
        assert max(redis.each("STRLEN", redis.keys())) < db.value("SELECT max(length(description)) FROM products") / 2
    db("UPDATE products SET unit_price = unit_price + 0.05, updated_at = '2026-06-01Z' WHERE id % 2 = 0;"
       "UPDATE products SET description = CASE WHEN description IS NULL THEN 'Described' END WHERE id % 3 = 0;"
       "UPDATE products SET discontinued_at = CASE WHEN id % 10 = 1 THEN now() END;"
       "INSERT INTO products VALUES (901, 'Once unknown', 10, 5, true, NULL, NULL, now())")
    plan = blocking(preheat, product_tier(application))
    assert preheat("preview", plan)["tiers"][0]["compare"]["finding"] == "changed"
    outcome = preheat("run", plan)
    assert outcome["tiers"][0]["compare"]["finding"] == "changed"
    assert "warning" not in outcome.stderr

    warmed = application.visit(PRODUCTS + NOT_FOUND)
    redis("FLUSHALL")
    assert warmed.pages == application.fill(PRODUCTS + NOT_FOUND) != stale
    assert (warmed.misses, warmed.errors) == (0, 0)


def test_verify_calls_the_applications_own_keys_equal(preheat, db, application):
    application.fill(PRODUCTS + NOT_FOUND)
    plan = blocking(preheat, product_tier(application))
    assert preheat("preview", plan)["tiers"][0]["compare"]["finding"] == "same"
    preheat("verify", plan)
    db("UPDATE products SET in_stock = NOT in_stock WHERE id = 5")
    outcome = preheat("verify", plan, text=True, expect=3)
    assert "1 different" in outcome.stderr + outcome.stdout
    assert re.search("in_stock|inStock", outcome.stderr + outcome.stdout)


def fill_in_part(redis, application, paths):
    """Returns every page, but leaves a third of them out of the cache."""
    pages = application.fill(paths)
    redis("FLUSHALL")
    application.fill([path for i, path in enumerate(paths) if i % 3] + NOT_FOUND)
    return pages


def assert_the_learned_plan_serves(preheat, redis, application, paths, pages, *options):
    plan = preheat("learn", "--all-rows", *options, text=True).stdout
    assert "supplier_cost" not in str(yaml.safe_load(plan)) and "author_email" not in str(yaml.safe_load(plan))
    redis("FLUSHALL")
    preheat("run", preheat.write("learned.yaml", plan))
    assert_is_served(application, paths, pages)


@pytest.mark.parametrize("paths", [PRODUCTS, STOCK, REVIEWS], ids=["a row", "a composite key", "child rows"])
def test_learn_gives_a_plan_for_the_keys_that_match(preheat, redis, application, paths):
    pages = fill_in_part(redis, application, paths)
    application.fill(OFFERS)
    match = STORED_KEYS[application.name].format(paths[0].split("/")[0])
    assert_the_learned_plan_serves(preheat, redis, application, paths, pages, "--match", match)


def test_learn_finds_every_kind_of_key_by_itself(preheat, redis, application):
    paths = PRODUCTS + STOCK + REVIEWS
    pages = fill_in_part(redis, application, paths)
    writes = changes_made(redis)
    tiers = preheat("learn")["tiers"]
    assert changes_made(redis) == writes
    assert sorted(key for tier in tiers for key in redis("KEYS", tier["pattern"])) == redis.keys()
    assert_the_learned_plan_serves(preheat, redis, application, paths, pages)


def test_learn_names_a_computed_field(preheat, application):
    application.fill(OFFERS)
    outcome = preheat("learn", "--match", STORED_KEYS[application.name].format("offer"), text=True, expect=3)
    field = "grossPrice" if application.name == "node" else "gross_price"
    assert field in outcome.stderr and field in outcome.stdout
    assert "#       FROM products" in outcome.stdout and yaml.safe_load(outcome.stdout) == {"tiers": None}
