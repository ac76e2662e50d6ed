/* Groups keys that anyone wrote by their pattern, such as product:* or cart:*:items.
 *
 * A key is cut into segments at : / | { and }. A word that looks like an id becomes *, and so does
 * a segment that turns out to have many values, such as a slug. Memory is bounded, whatever the
 * keys. A pattern's count is exact unless it is rare among hundreds of others. A glob holds no
 * session's id and no e-mail address, even if it stands for one key, so it may go into any log. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

/* Set the first two members, or neither; the rest is zero. */
struct patterns {
    size_t payload_size; /* of the caller's own figures for each pattern */
    /* Called when two patterns prove to be one. It also frees what `from` holds. */
    void (*merge)(void *into, void *from);
    struct pattern_node *root;
    size_t node_count;
    struct buffer shape;
};

struct pattern {
    struct slice glob;    /* as SCAN's MATCH takes it */
    struct slice example; /* the first 256 bytes of one of its keys */
    uint64_t count;
    void *payload;
};

/* Counts the key, and returns its pattern's payload. That begins as zero, and may move at the next
 * call. */
void *patterns_add(struct patterns *patterns, struct slice key);
/* The payload of the pattern that an added key belongs to, or NULL. It counts nothing. */
void *patterns_find(struct patterns *patterns, struct slice key);
/* Returns `*count` patterns, the commonest first. Examples and payloads stay in `patterns`. */
struct pattern *patterns_list(struct patterns *patterns, struct arena *arena, size_t *count);
/* The first three of those, for a message. */
struct shown patterns_show_commonest(struct patterns *patterns);
/* `free_payload` may be NULL. */
void patterns_free(struct patterns *patterns, void (*free_payload)(void *payload));

/* Adds the text as SCAN's MATCH takes it, so that it matches only itself. */
void glob_add_literal(struct buffer *out, struct slice text);
