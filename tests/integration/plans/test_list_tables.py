"""Hot keys from CSV, TSV, JSON and JSON lines, as exports and logs have them."""

import gzip
import json

import pytest
import yaml
from support.harness import item_keys, make_items, tier
from support.recipes import recipe


def check(offline, name, content, expect=0, **fields):
    return offline("check", offline.plan(tier(hot_keys={"file": offline.write(name, content), **fields})), expect=expect)


def assert_read_as(preheat, db, redis, ids, hot_keys, decoys=()):
    """Runs a list against a table of text ids. An entry that was misread is missing, or warms a decoy."""
    db("CREATE TABLE items (id text)")
    db("INSERT INTO items SELECT unnest(%s::text[])", [*ids, *decoys])
    report = preheat("run", preheat.plan(tier(hot_keys=hot_keys)))
    assert sorted(redis.keys()) == sorted(f"item:{i}".encode() for i in ids)
    assert report.counts("planned", "missing") == (len(ids), 0)
    return report


READ = {
    "a title with a cell ID": ("k.csv", "Report,ID\n\nID,Name\na,x\n", ["a"], None),
    "a title that is only ID": ("k.csv", "ID\nName;ID\nx;a\n", ["a"], None),
    "a title with an ID's value": ("k.csv", "ID,4711\nName,ID\nx,a\n", ["a"], None),
    "an id named id": ("k.csv", "id,name\nid,Indonesia\nde,Germany\n", ["id", "de"], "k.csv:2:"),
    "a second table": ("k.csv", "id,views\na,9\nb,8\n\nCountry,Users\nUS,5\n", ["a", "b"], "k.csv:5:"),
    "a wider second table": ("k.csv", "id\na\n\n# Days\nDay,Users\n1,5\n", ["a"], "k.csv:5:"),
    "blank rows": ("k.csv", "id,views\n1,9\n\nb,n/a\n,\n\n# more\nc,7\n", ["1", "b", "c"], None),
    "blank and short rows": ("k.csv", "id,note\na,x\n\nb\n\nc,y\nd", ["a", "b", "c", "d"], None),
    "joined exports": ("k.csv", "id,n\na,1\n\nDay,Users\n1,5\nid,n\nb,2\nid,n\nc,3\n", ["a", "b", "c"], "k.csv:4:"),
    "a total row": ("k.csv", "id,views\na,9\nTotal,1\nb,8\nTotal,18\n", ["a", "Total", "b"], None),
    "a total row with no id": ("k.csv", 'id,views\na,900\nb,800\n,"1,700"\n', ["a", "b"], None),
    "quotes in TSV": ("k.tsv", 'id\tname\n27" tv\tx\nb\t"Best\nc\t"Top" ten\nd\t24"\ne\t"open',
                      ['27" tv', "b", "c", "d", "e"], None),
    "a spreadsheet's TSV": ("k.tsv", 'id\tname\n"27"" tv"\t"two\nlines"\nb\tx\n', ['27" tv', "b"], None),
    "line ends in a cell": ("k.csv", 'id\r\n"a\r\nb"\r\n"c\nd"\r\n', ["a\r\nb", "c\nd"], None),
    "a header of two lines": ("k.csv", 'id,"Page\nviews",n\na,1,2\n', ["a"], None),
    "a formatted number": ("k.csv", 'id\n"1,001"\n', ["1,001"], "k.csv:2:"),
    "a row like a comment": ("k.csv", 'id,n\n#sale,1\n"#new",2\n', ["#new"], "k.csv:2:"),
    "a Markdown fence": ("k.csv", "```csv\nid,n\na,1\n```\n", ["a"], None),
    "sep=": ("k.csv", "sep=;\nid\na,b\n", ["a,b"], None),
    "JSON values": ("k.json", '\ufeff[\n "a\\"1, 2",\n 9007199254740993, 18446744073709551616123, -5,\n 1.10, "\\u00e9"\n]\n',
                    ['a"1, 2', "9007199254740993", "18446744073709551616123", "-5", "1.10", "é"], None),
    "JSON objects": ("k.json", '[{"n":1e999,"ID":18446744073709551615},{"id":"item:b"}]', ["18446744073709551615", "b"], None),
    "a long line of JSON": ("k.json", json.dumps([{"id": "a", "note": "x" * 70000}]), ["a"], None),
    "JSON lines": ("k.jsonl", '{"id":1}\r\n\r\n"b"\n{"other":2}\n3', ["1", "b", "3"], "passed over 1 line"),
}


@pytest.mark.parametrize("case", READ)
def test_a_list_gives_its_keys(preheat, db, redis, case):
    name, content, ids, warning = READ[case]
    report = assert_read_as(preheat, db, redis, ids, {"file": preheat.write(name, content)})
    assert warning in report.stderr if warning else "warning" not in report.stderr


@pytest.mark.parametrize("name, content, fields, message", [
    ("k.csv", "id,name\n1001,a\n10", {}, "k.csv:3: the last row is cut off"),
    ("k.csv", 'id,name\n1,a\n2,"b', {}, "k.csv:3: a quote is not closed"),
    ("k.csv", 'id,name\n1,27" tv\n', {}, "k.csv:2: a quote stands inside a cell"),
    ("k.tsv", 'id\n"a\nb\nc"\n', {}, "k.tsv:2: a quote is not closed"),
    ("k.csv", "Report,ID\nOwner,Ann\n\nName,ID,Views\nx,1,2\n", {}, "k.csv:4: both this line and line 1"),
    ("k.csv", "Title\nid,Hits\n1,2\n", {"rank_by": "Views"}, "k.csv:2: expected a header with a column named Views"),
    ("k.json", '[\n1,\n2\n3]', {}, "k.json:4: not valid JSON"),
    ("k.json", '[\n1,\n20', {}, "k.json:3: not valid JSON: the array is not closed"),
    ("k.json", "[1,001]", {}, "k.json:1: not valid JSON"),
    ("k.json", "[1]\n[2]", {}, "k.json:2: not valid JSON: text follows"),
    ("k.json", '{"items": [1]}', {}, "k.json:1: expected a JSON array"),
    ("k.json", '[{"id":1},\n{"sku":2}]', {}, "k.json:2: the object has no field id"),
    ("k.json", '[{"id":1,"id":2}]', {}, "duplicate object key"),
    ("k.json", '[1,\nnull]', {}, "k.json:2: the entry has no value"),
    ("k.json", '[{"id":{"n":1}}]', {}, "the field id holds an object"),
    ("k.json", '[{"id":1}]', {"rank_by": "views"}, "no object has a field views"),
    ("k.jsonl", '{"id":1}\n{"id":2', {}, "k.jsonl:2: not valid JSON"),
    ("k.jsonl", '{"url":"/p/1"}\n', {"from": "path", "pattern": "/p/{id}"}, "k.jsonl:1: no object has a field path"),
    ("k.jsonl", "GET /p/1\n", {"from": "path", "pattern": "/p/{id}"}, "k.jsonl:1: not valid JSON"),
])
def test_a_refusal_names_the_line_and_the_cause(offline, name, content, fields, message):
    assert message in check(offline, name, content, expect=2, **fields)["error"]


def test_a_formatted_integer_is_refused(preheat, db, redis):
    make_items(db, 1001)
    plan = preheat.plan(tier(hot_keys={"file": preheat.write("k.csv", 'id,n\n2,a\n"1,001",b\n')}))
    error = preheat("run", plan, expect=2)["error"]
    assert error.startswith("k.csv:3: ") and "1,001" in error
    assert redis.keys() == []


def test_json_has_limits(offline):
    endless = gzip.compress(b"[") + gzip.compress(b"1," * 2**19) * 1024
    assert "at most 64" in check(offline, "k.json.gz", endless, expect=2)["error"]
    assert "longer than 1" in check(offline, "k.json", json.dumps([{"id": 1, "x": "x" * 2**20}]), expect=2)["error"]


def test_nested_json_fields(preheat, db, redis):
    content = '[{"item":{"sku":"a"},"stats":{"views":1}},{"item.sku":"b","stats":{"views":5}}]'
    hot_keys = {"file": preheat.write("k.json", content), "columns": {"id": "item.sku"}, "rank_by": "stats.views", "top": 1}
    assert_read_as(preheat, db, redis, ["b"], hot_keys, decoys=["a"])


ANALYTICS = """\
# ----------------------------------------
# Pages and screens
# 20260301-20260331
# ----------------------------------------

Page path,Views,Users
,"99,999",500,Grand total
/,"50,000",400
/products/1,900,10
/products/2?utm_source=mail,"6,000",20
/products/3,"12,345",30
/products/2,"6,500",20
,"75,745",480

# Days
Page path,Views,Users,Day
/products/4,"80,000",9,1
"""
SPREADSHEET = "\ufeffsep=;\r\nName;Product ID;Sold\r\nTea, green;1;9\r\n\"Cup; tall\";2;120\r\nPot;3;30\r\n;;\r\nTotal;;159\r\n"
LOG = """\
{"msg":"started","pid":18446744073709551616}
{"request":{"path":"/products/1","referrer":"/products/4"}}
{"request":{"path":"\\/products\\/2?x=1"}}
panic: this line is no JSON /products/4
{"request":{"path":"/products/3"}}
{"request":null}
{"request":{"path":"/products/2"}}
{"request":{"path":"/products/3"}}
{"request":{"path":"/products/2"}}
"""


@pytest.mark.parametrize("heading, content", [
    ("An analytics export", ANALYTICS), ("A spreadsheet's CSV", SPREADSHEET), ("A JSON-lines log", LOG),
], ids=["analytics", "spreadsheet", "log"])
def test_a_recipe_warms_the_hottest_first(preheat, db, redis, heading, content):
    make_items(db, 5)
    hot_keys = yaml.safe_load(recipe(heading, "hot-keys.md"))["hot_keys"]
    preheat.write(hot_keys["file"].rstrip("*"), content)
    for top, ids in [({"top": 1}, [2]), ({"top": 2}, [2, 3]), ({}, [1, 2, 3])]:
        preheat("run", preheat.plan(tier(hot_keys={**hot_keys, **top})))
        assert redis.keys() == item_keys(ids)
