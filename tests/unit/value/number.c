
#include "value/number.h"
#include "unit.h"
#include "value/datum.h"

static struct shown plain(const char *text, int64_t places) {
    struct number number;
    SCOPED(buffer) out = {0};
    assert_true(number_read(slice_of(text), &number));
    number_add_plain(&out, &number, places);
    return show("%s", buffer_text(&out));
}

TEST(a_number_is_spelled_without_its_exponent) {
    assert_shown(plain("45E-1", 0), "4.5");
    assert_shown(plain("-0.12e4", 0), "-1200");
    assert_shown(plain("0.0100", 0), "0.01");
    assert_shown(plain("0e5", 2), "0.00");
    assert_shown(plain("1.5", 3), "1.500");
}

TEST(other_text_is_no_number) {
    const char *const texts[] = {"", "-", ".5", "1e", "1 ", "NaN"};
    FOR_EACH (text, texts, LENGTH(texts))
        assert_false(number_read(slice_of(*text), &(struct number){0}));
}

TEST(a_decimal_keeps_its_scale) {
    SCOPED(arena) arena = {0};
    struct decoder in = {.arena = &arena};
    assert_slice(decoder_decimal(&in, LITERAL("1.50E-7")).text, "0.000000150");
    assert_slice(decoder_decimal(&in, LITERAL("1E+3")).text, "1E+3");
    assert_slice(decoder_decimal(&in, LITERAL("1E-999999")).text, "1E-999999");
}

RUN_TESTS(CASE(a_number_is_spelled_without_its_exponent), CASE(other_text_is_no_number),
          CASE(a_decimal_keeps_its_scale))
