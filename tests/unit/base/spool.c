#include "base/spool.h"

#include "unit.h"

#include <sys/stat.h>

enum { RECORDS = 3000 }; /* several times SPOOL_MEMORY */

static struct error err;

/* Some records are empty, and one is larger than any buffer. */
static size_t length_of(size_t number) {
    return number == 1234 ? SPOOL_MEMORY * 2 : number * 37 % 1000;
}

static char byte_of(size_t number, size_t at) {
    return (char)(number + at * 7);
}

static bool append(struct spool *spool, size_t number) {
    char *room = spool_append(spool, length_of(number), &err);
    for (size_t at = 0; room != NULL && at < length_of(number); at++)
        room[at] = byte_of(number, at);
    return room != NULL;
}

static void expect_record(struct spool *spool, uint64_t *offset, size_t number) {
    struct slice record = {0};
    assert_true(spool_read(spool, offset, &record, &err));
    assert_int_equal(record.length, length_of(number));
    for (size_t at = 0; at < record.length; at++)
        assert_int_equal(record.data[at], byte_of(number, at));
}

TEST(records_come_back_in_any_order) {
    struct spool spool = {0};
    uint64_t offsets[RECORDS], offset = 0;
    for (size_t i = 0; i < RECORDS; i++) {
        offsets[i] = spool_size(&spool);
        assert_true(append(&spool, i));
    }
    for (size_t i = 0; i < RECORDS; i++)
        expect_record(&spool, &offset, i);
    assert_int_equal(offset, spool_size(&spool));
    assert_true(spool_park(&spool, &err));
    assert_int_equal(spool.tail.capacity + spool.cache.capacity, 0);
    for (size_t i = 0; i < RECORDS; i++)
        expect_record(&spool, &offsets[i * 1021 % RECORDS], i * 1021 % RECORDS);

    struct stat file = {0};
    assert_int_equal(fstat(spool.file, &file), 0);
    assert_int_equal(file.st_nlink, 0);
    spool_free(&spool);
}

TEST(a_cleared_spool_forgets_what_it_read) {
    struct spool spool = {0};
    for (size_t first = 1; first <= 2; first++) {
        for (size_t i = first; i < RECORDS; i++)
            assert_true(append(&spool, i));
        expect_record(&spool, &(uint64_t){0}, first);
        spool_clear(&spool);
        assert_int_equal(spool_size(&spool), 0);
    }
    spool_free(&spool);
}

TEST(only_a_large_spool_needs_tmpdir) {
    setenv("TMPDIR", "/dev/null", 1);
    struct spool spool = {0};
    size_t count = 0;
    while (spool_size(&spool) < SPOOL_MEMORY)
        assert_true(append(&spool, count++));
    assert_true(spool_park(&spool, &err));
    assert_false(append(&spool, count));
    unsetenv("TMPDIR");
    assert_int_equal(err.kind, ERROR_FAILED);
    assert_string_equal(err.message,
                        "cannot create a temporary file in /dev/null: Not a directory");
    spool_free(&spool);
}

RUN_TESTS(CASE(records_come_back_in_any_order), CASE(a_cleared_spool_forgets_what_it_read),
          CASE(only_a_large_spool_needs_tmpdir))
