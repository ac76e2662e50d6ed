/* cmocka, and assertions for the project's own types. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test(name)

/* The program's main function, in the locale that preheat itself sets. */
#define RUN_TESTS(...)                                                                             \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        if (setlocale(LC_CTYPE, "C.UTF-8") == NULL)                                                \
            return EXIT_FAILURE;                                                                   \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

#define SQL_NULL ((struct slice){0})
#define SLICES(...) ((const struct slice[]){__VA_ARGS__})

#define assert_shown(shown, expected) assert_string_equal((shown).text, expected)

/* `expected` is a string with no NUL in it. */
#define assert_slice(actual, expected) assert_bytes(actual, slice_of(expected))

#define assert_bytes(actual, expected)                                                             \
    do {                                                                                           \
        const struct slice got_ = (actual), wanted_ = (expected);                                  \
        if (!slice_equal(got_, wanted_))                                                           \
            fail_msg("got %s, expected %s", show_quoted(got_).text, show_quoted(wanted_).text);    \
    } while (0)

/* cmocka's own comparison rounds to float. */
#define assert_near(actual, expected)                                                              \
    do {                                                                                           \
        const double got_ = (actual), wanted_ = (expected);                                        \
        if (!(fabs(got_ - wanted_) < 1e-9))                                                        \
            fail_msg("got %.12g, expected %.12g", got_, wanted_);                                  \
    } while (0)

/* `call` fails, and blames the user's input in `err` with exactly these `words`. */
#define assert_refused(call, err, words)                                                           \
    do {                                                                                           \
        (err) = (struct error){0};                                                                 \
        assert_false(call);                                                                        \
        assert_int_equal((err).kind, ERROR_PLAN);                                                  \
        assert_string_equal((err).message, words);                                                 \
    } while (0)
