/* Collects what is wrong with plans and key files, so that one pass can list all of it. */
#pragma once

#include "base/error.h"

enum { PROBLEMS_KEPT = 50 };

/* Zero is an empty list. */
struct problems {
    struct error *at;
    size_t count, capacity;
    size_t total; /* may pass `count`, which stops at PROBLEMS_KEPT */
};

/* Keeps a copy of `problem`, with `place` before its message. Repeats are dropped. */
void problems_add(struct problems *problems, struct place place, const struct error *problem);
void problems_note(struct problems *problems, struct place place, const char *format, ...)
    PRINTF_LIKE(3);
/* Fails with the first problem, if there is one. */
bool problems_check(const struct problems *problems, struct error *err);
void problems_free(struct problems *problems);
