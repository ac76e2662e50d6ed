"""Real libraries write values that decode as the plan's do, and yet could not use the plan's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.harness import make_items, tier

DJANGO = """
import json, sys
from django.conf import settings
settings.configure()
from django_redis.cache import RedisCache
cache = RedisCache(sys.argv[1], {"OPTIONS": json.loads(sys.argv[2])})
for i in range(1, 21):
    assert cache.get_or_set(f"item:{i}", {"id": i, "name": f"item {i}"}) == {"id": i, "name": f"item {i}"}
"""
# Laravel 8 leaves the serializer to phpredis, and later versions then skip their own serialize().
LARAVEL = r"""
require 'Illuminate/Cache/autoload.php';
require 'Illuminate/Redis/autoload.php';
[, $port, $serializer] = $argv;
$redis = new Illuminate\Redis\RedisManager(null, 'phpredis', [
    'options' => ['prefix' => 'laravel_database_'], 'cache' => ['host' => '127.0.0.1', 'port' => $port, 'database' => 1]]);
$cache = new Illuminate\Cache\RedisStore($redis, 'laravel_cache', 'cache');
$client = $redis->connection('cache')->client();
if ($serializer === 'igbinary') $client->setOption(Redis::OPT_SERIALIZER, Redis::SERIALIZER_IGBINARY);
foreach (range(1, 20) as $i) {
    $row = ['id' => $i, 'name' => "item $i"];
    $serializer === 'igbinary' ? $client->setex("laravel_cache:item:$i", 600, $row) : $cache->put("item:$i", $row, 600);
}
"""
LARAVEL_8 = tier(cache={"framework": "laravel", "version": 8})


@pytest.fixture(autouse=True)
def items(db):
    make_items(db, 30)


def found(outcome):
    return outcome["tiers"][0]["compare"]


@pytest.mark.parametrize("compressor, compress, code", [
    (None, "none", 0), (None, "zlib", 3), ("zlib.ZlibCompressor", "gzip", 3),
    ("zlib.ZlibCompressor", "zlib", 0), ("zlib.ZlibCompressor", "none", 0)])
def test_django_redis_and_compression(preheat, redis, compressor, compress, code):
    options = {"COMPRESSOR": f"django_redis.compressors.{compressor}"} if compressor else {}

    def application_works():
        return subprocess.run([sys.executable, "-c", DJANGO, redis.url, json.dumps(options)], capture_output=True).returncode == 0

    assert application_works()
    django = tier(cache="django", value={"compress": compress})
    outcome = preheat("run", preheat.plan(django), expect=code)
    if code == 3:
        assert "compression" in found(outcome)["reason"] and "compress" in found(outcome)["hint"]
        preheat("run", preheat.plan(django, write={"compare": "off"}))
    assert application_works() == (code == 0)


def test_json_over_django_s_pickles(preheat, redis):
    subprocess.run([sys.executable, "-c", DJANGO, redis.url, "{}"], check=True)
    for shard in ([], ["--shard", "0/2"]):
        assert "pickle" in preheat("run", preheat.plan(tier(key=":1:item:{id}")), *shard, expect=3)["hint"]
    assert redis("DBSIZE") == 20


def test_laravel_with_igbinary(preheat, redis):
    subprocess.run(["php", "-r", LARAVEL, str(redis.port), "igbinary"], check=True)
    outcome = preheat("run", preheat.plan(LARAVEL_8), "--redis", redis.url + "/1", expect=3)
    assert "igbinary" in found(outcome)["reason"]


def test_laravel_s_keys_are_in_database_1(preheat, redis):
    subprocess.run(["php", "-r", LARAVEL, str(redis.port), "php"], check=True)
    redis("ACL", "SETUSER", "blind", "on", "nopass", "~*", "+@all", "-info")
    for url, write in [(redis.url, {}), (redis.url + "/0", {}), (redis.url.replace("//", "//blind:x@"), {"evict": "allow"})]:
        outcome = preheat("run", preheat.plan(LARAVEL_8, write=write), "--redis", url, expect=3)
        assert found(outcome)["finding"] == "misnamed" and "/1" in outcome["hint"] and redis("DBSIZE") == 0
    assert preheat("run", "plan.yaml", "--redis", redis.url + "/1")["proof"] == "proved"


def test_rails_entries_with_a_version(preheat, redis, db, start_interpreter):
    ruby = start_interpreter("ruby", Path(__file__).with_name("rails_reader.rb"))
    ruby(f"@redis_url = {redis.url!r}")
    write = "(1..20).each {{ |i| cache.write(\"item:#{{i}}\", {{'id' => i, 'name' => \"item #{{i}}\"}}, expires_in: 600, {}) }}"
    ruby(write.format("version: '1'"))
    assert "version" in found(preheat("run", preheat.plan(tier(cache="rails")), expect=3))["reason"]
    ruby(write.format(""))
    assert preheat("run", "plan.yaml")["proof"] == "proved"
