"""What preheat tells the user about plans for Laravel and Symfony."""

import pytest

from support.harness import make_items, tier

SYMFONY_TIER = {"key": "item.{id}", "cache": "symfony"}


def test_laravel_keys_follow_the_version_or_the_prefix(preheat, db, redis):
    make_items(db, 1)
    settings = [{"version": 8}, {"version": 10}, {"version": 11}, {"version": 12}, {"prefix": "shop_"}, {"prefix": ""}]
    preheat("run", preheat.plan(*(tier(name=f"t{i}", cache={"framework": "laravel", **setting})
                                  for i, setting in enumerate(settings))))
    assert redis.keys() == sorted(prefix + b"item:1" for prefix in (
        b"laravel_database_laravel_cache:", b"laravel_database_laravel_cache_:", b"laravel_database_",
        b"laravel-database-laravel-cache-", b"shop_", b""))


def test_check_warns_of_a_guessed_prefix_and_a_null_marker(offline):
    guess, marker = offline("check", offline.plan(tier(hot_keys=[1], missing={"value": None}), cache="laravel"))["warnings"]
    assert "laravel-database-laravel-cache-item:{id}" in guess and "null for a miss" in marker


@pytest.mark.parametrize("fields, words", [
    ({"cache": "symfony"}, "symfony refuses keys with any of"),
    ({**SYMFONY_TIER, "copies": 2}, "copies adds a colon"),
    ({**SYMFONY_TIER, "cache": {"framework": "symfony", "prefix": "shop:"}}, "no colon at its end"),
    ({**SYMFONY_TIER, "cache": {"framework": "symfony", "version": 6}}, "takes no cache.version"),
    ({**SYMFONY_TIER, "value": {"class": "\\App\\Item"}}, "not a PHP class name"),
    ({"cache": {"framework": "laravel", "version": 5}}, "from 6 to 13"),
    ({"cache": {"framework": "laravel", "version": 8, "prefix": "shop"}}, "not both"),
    ({"cache": "laravel", "value": {"compress": "zlib"}}, "cannot read compress"),
])
def test_check_refuses_what_cannot_work(offline, fields, words):
    assert words in offline("check", offline.plan(tier(**fields)), expect=2).stdout


def test_a_number_that_php_cannot_hold_is_a_bad_row(preheat, redis):
    plan = preheat.plan(tier(query="SELECT 1 AS id, 9223372036854775808 AS total", value={"format": "php", "types": "postgres"}))
    assert "column total: PHP's integers cannot hold" in preheat("run", plan, expect=1).stdout
    assert redis.keys() == []


def test_a_url_without_a_database_gets_a_warning_under_laravel(preheat, db, redis):
    make_items(db, 1)
    plan = preheat.plan(cache={"framework": "laravel", "version": 8})
    (warning,) = preheat("run", plan)["warnings"]
    assert "database 1" in warning
    assert preheat("run", plan, "--redis", redis.url + "/0")["warnings"] == []
