"""Where a list's bytes come from: globs, gzip, standard input and other encodings."""

import bz2
import gzip
import io
import lzma
import subprocess
import tarfile
import zipfile

import pytest
import yaml
from support.harness import item_keys, make_items, tier
from support.recipes import recipe
from support.servers import wait_for

NUMBERS = "".join(f"{i}\n" for i in range(1, 2000)).encode()
PACKED = gzip.compress(NUMBERS)


def zipped(*members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return out.getvalue()


def tarred():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("ids.txt"))
    return out.getvalue()


def piped(preheat, content):
    return open(preheat.directory / preheat.write("piped", content))


def test_a_glob_reads_each_file_by_its_own_name(preheat, db, redis):
    make_items(db, 9)
    (preheat.directory / "v[1]" / "ids.old").mkdir(parents=True)
    preheat.write("v[1]/ids.csv.2.gz", gzip.compress(b"name,id\na,1\n") + gzip.compress(b"b,2\n"))
    preheat.write("v[1]/ids.csv-20260301", "id\n3\n")
    preheat.write("v[1]/ids.txt", "4")
    preheat.write("v[1]/other.txt", "5")
    preheat("run", preheat.plan(tier(hot_keys={"file": "ids.*"}), file="v[1]/plan.yaml"))
    assert redis.keys() == item_keys([1, 2, 3, 4])
    assert "no file matches" in preheat("run", preheat.plan(tier(hot_keys={"file": "*.log"})), expect=2)["error"]


def test_a_name_that_looks_like_a_glob_is_that_file(preheat, db, redis):
    make_items(db, 9)
    preheat.ids([2], "ids1.txt")
    preheat("run", preheat.plan(tier(hot_keys=preheat.ids([1], "ids[1].txt"))))
    assert redis.keys() == item_keys([1])


def test_files_come_in_order_and_the_server_s_refusal_names_the_right_one(preheat, db):
    db("CREATE TABLE items AS SELECT date '2026-03-01' AS id")
    for name, content in [("day-10", "2026-03-01\nlate\n"), ("day-2", "early\n"), ("day-11", "2026-03-01\n")]:
        preheat.write(name, content)
    log = preheat("run", preheat.plan(tier(hot_keys={"file": "day-*"})), expect=2).stderr
    assert log.index("day-2:1:") < log.index("day-10:2:") and "day-11" not in log


def test_standard_input_serves_every_pass(preheat, db, redis):
    make_items(db, 9)
    with piped(preheat, gzip.compress(b"3\n5\n")) as stdin:
        job = preheat.start("refresh", preheat.plan(tier(hot_keys={"file": "-"})), "--every", "20ms", stdin=stdin)
    for _ in range(3):
        wait_for(lambda: redis.keys() == item_keys([3, 5]))
        redis("DEL", "item:3", "item:5")
    job.process.terminate()
    assert "last good list" not in job.finish(143).stderr


def test_gzip_members_may_be_padded_and_may_end_with_a_block(preheat, db, redis):
    make_items(db, 9)
    block = gzip.compress(b"1\n" * 2**16, compresslevel=0)
    preheat.write("ids.gz", block + bytes(512) + gzip.compress(b"") + gzip.compress(b"2\n") + b"\n")
    preheat("run", preheat.plan(tier(hot_keys={"file": "ids.gz"})))
    assert redis.keys() == item_keys([1, 2])


def test_standard_input_serves_one_tier(offline):
    first, second = (tier(name=name, key=name + ":{id}", hot_keys={"file": "-"}) for name in "ab")
    assert "two tiers read standard input" in offline("check", offline.plan(first, second), stdin=subprocess.DEVNULL, expect=2)["error"]
    plans = offline.plan(first), offline.plan(second, file="second.yaml")
    with piped(offline, "1\n") as stdin:
        assert "only once" in offline("check", *plans, stdin=stdin, expect=2)["error"]


REFUSALS = [
    ("cut.gz", PACKED[:-200], None, "the gzip data is cut off"),
    ("empty.gz", b"", None, "the gzip data is cut off"),
    ("sum.gz", PACKED[:-8] + bytes(8), None, "the gzip data is damaged"),
    ("joined.gz", PACKED + NUMBERS * 20, None, "other data follows the gzip data"),
    ("tail.gz", PACKED + b"7\n", None, "other data follows the gzip data"),
    ("byte.gz", PACKED + b"\n7", None, "other data follows the gzip data"),
    ("second.gz", PACKED + PACKED[:1], None, "the gzip data is cut off"),
    ("bomb.gz", gzip.compress(b"9" * 1_000_000), None, ":1: the line is longer than 64.0 KiB"),
    ("twice.gz", gzip.compress(PACKED), None, "gzip twice"),
    ("ids.tgz", tarred(), None, "a tar archive"),
    ("book.csv", zipped(("[Content_Types].xml", ""), ("xl/workbook.xml", "")), None, "an Excel workbook: save it as CSV"),
    ("book.ods", zipped(("mimetype", "application/vnd.oasis.opendocument.spreadsheet")), None, "an OpenDocument spreadsheet"),
    ("book.xls", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(8), None, "an Excel workbook"),
    ("ids.zip", zipped(("ids.txt", "1\n")), None, "a zip archive"),
    ("ids.zst", bytes.fromhex("28b52ffd0458110000310a"), None, "zstd -d"),
    ("ids.bz2", bz2.compress(NUMBERS), None, "bzip2 -d"),
    ("ids.xz", lzma.compress(NUMBERS, preset=0), None, "xz -d"),
    ("ids.parquet", b"PAR1\x15\x04\x15", None, "a Parquet file"),
    ("ids.pdf", b"%PDF-1.7\n", None, "a PDF document"),
    ("le.txt", "1\n".encode("utf-16-le"), None, "set encoding: UTF-16LE"),
    ("be.txt", "1\n".encode("utf-16-be"), "UTF-16", "set encoding: UTF-16BE"),
    ("wide.txt", "1\n".encode("utf-16"), "LATIN1", "set encoding: UTF-16"),
    ("narrow.txt", b"ab\ncd\n", "UTF-16", "the file is not UTF-16"),
    ("marked.txt", "é\n".encode("utf-8-sig"), "LATIN1", "the file is UTF-8, not LATIN1"),
    ("half.txt", "1\n2".encode("utf-16")[:-1], "UTF-16", ":2: the file ends in the middle of a character"),
    ("bytes.txt", b"1\n2\n\x81\n", "WINDOWS-1252", r':3: the bytes "\x81\n" are not WINDOWS-1252'),
    ("name.txt", b"1\n", "ANSI-ish", '"ANSI-ish" is not an encoding'),
    ("lossy.txt", b"1\n", "UTF-8//IGNORE", "is not an encoding"),
    ("zeros.txt", b"1\n2\0\0\0\n", None, ":2: the line holds NUL bytes"),
    ("pretty.txt", b'[\n  "a",\n  "b"\n]\n', None, ":1: the file is JSON"),
    ("flat.txt", b"[1, 2]\n", None, ":1: the file is JSON"),
    ("objects.txt", b'{"id": "a"}\n', None, ":1: the file is JSON"),
    ("declared.txt", b'<?xml version="1.0"?>\n<ids/>\n', None, ":1: the file is XML"),
    ("bare.txt", b"<ids>\n  <id>a</id>\n</ids>\n", None, ":2: the file is XML"),
    ("sheet.txt", b"Name\tID\nhat\ta\n", None, ":1: the file is a table"),
]


def test_a_file_that_cannot_be_read_is_named_for_what_it_is(offline):
    tiers = [tier(name=f"t{i}", key=f"t{i}:{{id}}",
                  hot_keys={"file": offline.write(name, content), **({"encoding": encoding} if encoding else {})})
             for i, (name, content, encoding, _) in enumerate(REFUSALS)]
    lines = offline("check", offline.plan(*tiers), expect=2).stderr.splitlines()
    assert [name for name, _, _, words in REFUSALS if not any(name + ":" in line and words in line for line in lines)] == []


def test_the_recipe_for_a_spreadsheet_s_utf_16_text(preheat, db, redis):
    db("CREATE TABLE items AS SELECT unnest(ARRAY['café', '漢字', 'hat', 'cold']) AS id")
    preheat.write("products.txt", 'Name\tProduct ID\r\n"Cup, small"\tcafé\r\nBook\t漢字\r\n\that\r\n'.encode("utf-16"))
    preheat("run", preheat.plan(tier(**yaml.safe_load(recipe("A spreadsheet's UTF-16 text", "hot-keys.md")))))
    assert redis.keys() == sorted(f"item:{i}".encode() for i in ("café", "漢字", "hat"))


def test_odd_text_ids_stay_entries_and_a_doubtful_comment_is_named(preheat, db, redis):
    ids = ["[1,5)", "{a}", "<unk>", "<1@example.com>", "PAR1", "#new", "café"]
    db("CREATE TABLE items AS SELECT unnest(%s) AS id", ids + ["#sale"])
    content = '# by hand\n#sale\n[1,5)\n{a}\n<unk>\n<1@example.com>\nPAR1\n"#new"\ncafé\n'.encode("cp1252")
    report = preheat("run", preheat.plan(tier(hot_keys={"file": preheat.write("ids.txt", content), "encoding": "WINDOWS-1252"})))
    assert redis.keys() == sorted(f"item:{i}".encode() for i in ids)
    assert 'ids.txt:2: "#sale" is read as a comment' in report.stderr


def test_discover_takes_gzip_and_refuses_what_is_no_capture(offline):
    capture = gzip.compress(b'OK\n1700000000.1 [0 127.0.0.1:5] "get" "a"\n')
    assert offline("discover", "--from", offline.write("c.gz", capture), text=True).stdout == "a\n"
    assert "cut off" in offline("discover", "--from", offline.write("c.gz", capture[:-4]), expect=2)["error"]
    request = b'10.0.0.1 - - [10/Oct/2026:13:55:36 +0000] "GET /products/1 HTTP/1.1" 200 5\n'
    for log in (request, gzip.compress(request), b""):
        assert "pattern" in offline("discover", "--from", offline.write("access.log", log), expect=2).stderr


@pytest.mark.parametrize("text, words", [("```yaml\nname: a\n```\n", "Markdown"), ("name:\u00a0a\nttl:\n  base: 1h\n", "line 1 has a no-break space")])
def test_a_pasted_plan_is_refused_for_its_cause(offline, text, words):
    assert words in offline("check", offline.write("plan.yaml", text), expect=2).stderr
