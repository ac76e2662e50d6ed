/* A YAML document as a tree with positions, with aliases and << resolved and its size bounded. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Collects what is wrong with plans and key files, so that one pass can list all of it. */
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

enum node_kind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP };
enum scalar_style { STYLE_ONE_LINE, STYLE_LITERAL, STYLE_FOLDED };

struct plan_node {
    union {
        const char *text;                  /* UTF-8 with no NUL */
        const struct plan_node **children; /* a map's alternate key and value */
    };
    uint32_t count;
    uint32_t line, column;
    uint32_t weight; /* its size with aliases expanded */
    enum node_kind kind;
    enum scalar_style style;
};

/* Returns NULL if nothing can be read. Every fault goes to `problems`. */
const struct plan_node *document_parse(struct slice text, const char *file, struct arena *arena,
                                       struct problems *problems);
/* The value of `key`, or NULL, also if `map` is NULL or no map. */
const struct plan_node *node_get(const struct plan_node *map, const char *key);
/* A key in quotes for a message, unless it could be a stray piece of a password. */
struct shown node_key_name(const struct plan_node *key);
