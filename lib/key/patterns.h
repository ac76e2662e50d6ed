/* Groups keys that anyone wrote by their pattern, such as product:* or cart:*:items.
 *
 * A key is cut into segments at : / | { and }. A word that looks like an id becomes *, and so does
 * a segment that turns out to have many values, such as a slug. Memory is bounded, whatever the
 * keys. A pattern's count is exact unless it is rare among hundreds of others. A glob holds no
 * session's id and no e-mail address, even if it stands for one key, so it may go into any log. */
#pragma once

#include "base/bytes.h"
#include "base/text.h"

/* The parts of a key that anyone wrote, and which of them look like ids. */
/* Stands for an id in a shape. */
#define SHAPE_ID '\0'

/* Cuts the next segment off `rest`, with the : / | { or } that ends it. */
struct slice segment_next(struct slice *rest);
/* The separator that ends the segment, or 0 for the last one of a key. */
char segment_end(struct slice segment);
/* Adds the segment with SHAPE_ID in place of each run of numbers, UUIDs and random tokens. So
 * "page-12:" and "page-7:" have one shape, and so have "2026-01-01" and "7". */
void segment_add_shape(struct buffer *out, struct slice segment);
/* Whether the byte separates the words of a segment, as . _ and - do. */
bool is_word_break(char byte);
enum { UUID_LENGTH = 36 };
/* It goes by the hyphens alone. */
bool starts_with_uuid(struct slice text);

/* A copy of the key as a report may show it: a session's, or one with an e-mail address, has those
 * masked. */
struct slice key_masked(struct slice key, struct arena *arena);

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
/* Restores that order after the caller has changed the counts. */
void patterns_sort(struct pattern *list, size_t count);
/* The three commonest, for a message. */
struct shown patterns_show_commonest(struct patterns *patterns);
/* `free_payload` may be NULL. */
void patterns_free(struct patterns *patterns, void (*free_payload)(void *payload));

/* Adds the text as SCAN's MATCH takes it, so that it matches only itself. */
void glob_add_literal(struct buffer *out, struct slice text);
bool glob_matches(const char *glob, struct slice key);
