#include "base/units.h"

#include "unit.h"

typedef bool figure_parser(const char *text, double *figure, struct error *err);
typedef bool whole_parser(const char *text, uint64_t *figure, struct error *err);
typedef bool amount_parser(const char *text, struct amount *amount, struct error *err);

static struct error err;

static double figure(figure_parser *parse, const char *text) {
    double value = NAN;
    assert_true(parse(text, &value, &err));
    return value;
}

static uint64_t whole(whole_parser *parse, const char *text) {
    uint64_t value = 0;
    assert_true(parse(text, &value, &err));
    return value;
}

static double part_of_1000(amount_parser *parse, const char *text) {
    struct amount amount = {0};
    assert_true(parse(text, &amount, &err));
    return amount_of(amount, 1000);
}

TEST(counts_are_whole) {
    assert_int_equal(whole(parse_count, "0"), 0);
    assert_int_equal(whole(parse_count, "50_000"), 50000);
    assert_int_equal(whole(parse_count, "8999999999999999"), 8999999999999999);
    assert_refused(parse_count("1.0", &(uint64_t){0}, &err), err,
                   "expected a whole number such as 1000, got \"1.0\"");
}

TEST(durations_add_their_parts) {
    assert_near(figure(parse_duration, "500ms"), 0.5);
    assert_near(figure(parse_duration, "90"), 90);
    assert_near(figure(parse_duration, "1h30m"), 5400);
    assert_near(figure(parse_duration, "1.5h 15 s"), 5415);
    assert_near(figure(parse_duration, "3650d"), 315360000);
    assert_refused(parse_duration("3650d1s", &(double){0}, &err), err,
                   "expected a duration of at most 3650d, got \"3650d1s\"");
    assert_false(parse_duration("1h30", &(double){0}, &err));
    assert_false(parse_duration("1M", &(double){0}, &err));
}

TEST(sizes_are_binary_or_decimal) {
    assert_int_equal(whole(parse_size, "4096"), 4096);
    assert_int_equal(whole(parse_size, "512KiB"), 524288);
    assert_int_equal(whole(parse_size, "1.5 Mi"), 1572864);
    assert_int_equal(whole(parse_size, "2gb"), 2000000000);
    assert_false(parse_size("1M", &(uint64_t){0}, &err));
    assert_false(parse_size("99999999GiB", &(uint64_t){0}, &err));
}

TEST(shares_stop_at_the_whole) {
    assert_near(figure(parse_share, "0.2"), 0.2);
    assert_near(figure(parse_share, "20%"), 0.2);
    assert_near(figure(parse_share, "1"), 1);
    assert_near(figure(parse_share, "1.0e-05") * 1e5, 1);
    assert_false(parse_share("100.1%", &(double){0}, &err));
    assert_false(parse_share("80", &(double){0}, &err));
    assert_string_equal(err.hint, "did you mean 80%?");
}

TEST(amounts_are_shares_or_quantities) {
    assert_near(part_of_1000(parse_share_or_duration, "0.2"), 200);
    assert_near(part_of_1000(parse_share_or_duration, "150%"), 1500);
    assert_near(part_of_1000(parse_share_or_duration, "5m"), 300);
    assert_near(part_of_1000(parse_share_or_count, "1%"), 10);
    assert_near(part_of_1000(parse_share_or_count, "0.5"), 500);
    assert_near(part_of_1000(parse_share_or_count, "1"), 1);
    assert_refused(parse_share_or_duration("20", &(struct amount){0}, &err), err,
                   "20 could be a share or a duration");
    assert_string_equal(err.hint, "write 20% or 20s");
}

TEST(percentages_refuse_a_bare_fraction) {
    assert_near(figure(parse_percent, "10"), 10);
    assert_near(figure(parse_percent, "0.5%"), 0.5);
    assert_false(parse_percent("0%", &(double){0}, &err));
    assert_false(parse_percent("101", &(double){0}, &err));
    assert_refused(parse_percent("0.5", &(double){0}, &err), err,
                   "0.5 could be a share or a percentage");
    assert_string_equal(err.hint, "write 50% or 0.5%");
}

TEST(only_plain_decimals_are_numbers) {
    const char *const texts[] = {
        "",    ".",    "-1", "+1",    "nan",   "inf",
        "1e3", "0x10", "_1", "1.2.3", "1,000", "9999999999999999999999999999999999999999"};
    for (size_t i = 0; i < LENGTH(texts); i++) {
        assert_false(parse_count(texts[i], &(uint64_t){0}, &err));
        assert_false(parse_size(texts[i], &(uint64_t){0}, &err));
        assert_false(parse_duration(texts[i], &(double){0}, &err));
        assert_false(parse_share(texts[i], &(double){0}, &err));
        assert_false(parse_percent(texts[i], &(double){0}, &err));
    }
}

RUN_TESTS(CASE(counts_are_whole), CASE(durations_add_their_parts),
          CASE(sizes_are_binary_or_decimal), CASE(shares_stop_at_the_whole),
          CASE(amounts_are_shares_or_quantities), CASE(percentages_refuse_a_bare_fraction),
          CASE(only_plain_decimals_are_numbers))
