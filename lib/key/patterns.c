/* The patterns form a tree with a level for each segment. Siblings that are too many are folded
 * into one node that takes any segment. */
#include "key/patterns.h"

#include "key/purpose.h"

#include <ctype.h>
#include <fnmatch.h>

enum { LONGEST_NAME = 64, SHORTEST_TOKEN = 6, LONGEST_WORD = 12 };

static bool is_separator(char byte) {
    return byte == ':' || byte == '/' || byte == '|' || byte == '{' || byte == '}';
}

bool is_word_break(char byte) {
    return (unsigned char)byte < 0x80 && !isalnum(byte);
}

struct slice segment_next(struct slice *rest) {
    struct slice segment = {rest->data, 0};
    while (segment.length < rest->length && !is_separator(segment.data[segment.length++]))
        continue;
    *rest = slice_from(*rest, segment.length);
    return segment;
}

char segment_end(struct slice segment) {
    const char *last = segment.length > 0 ? &segment.data[segment.length - 1] : "";
    return (char)(is_separator(*last) ? *last : 0);
}

bool starts_with_uuid(struct slice text) {
    return text.length >= UUID_LENGTH && text.data[8] == '-' && text.data[13] == '-' &&
           text.data[18] == '-' && text.data[23] == '-';
}

/* How many bytes at the start of a word are a name: 7 of product12, and none of 12 or a3f9c2. */
static size_t name_length(struct slice word) {
    size_t letters = 0, digits = 0, changes = 0;
    for (size_t i = 0; i < word.length; i++) {
        const bool is_digit = isdigit((unsigned char)word.data[i]);
        changes += i > 0 && is_digit != (isdigit((unsigned char)word.data[i - 1]) != 0);
        digits += is_digit;
        letters += digits == 0;
    }
    if (changes > 1 && word.length >= SHORTEST_TOKEN)
        return 0;
    return letters + digits == word.length ? letters : word.length;
}

/* Ids with only a word break between them, as in a date, count as one. */
static void add_id(struct buffer *out, size_t start) {
    if (out->length >= start + 2 && out->data[out->length - 2] == SHAPE_ID &&
        is_word_break(out->data[out->length - 1]))
        out->length--;
    else if (out->length == start + 1 && out->data[start] == '-')
        out->data[start] = SHAPE_ID;
    else
        buffer_add_char(out, SHAPE_ID);
}

void segment_add_shape(struct buffer *out, struct slice segment) {
    const size_t start = out->length;
    const char end = segment_end(segment);
    struct slice rest = {segment.data, segment.length - (end != 0)};
    if (rest.length > LONGEST_NAME || text_has_email(rest)) {
        add_id(out, start);
        rest.length = 0;
    }
    while (rest.length > 0) {
        struct slice word = {rest.data, starts_with_uuid(rest) ? UUID_LENGTH : 0};
        const bool is_uuid = word.length > 0;
        while (word.length < rest.length && !is_word_break(rest.data[word.length]))
            word.length++;
        word.length = MAX(word.length, 1);
        const size_t kept = is_uuid ? 0 : name_length(word);
        buffer_add(out, (struct slice){word.data, kept});
        if (kept < word.length)
            add_id(out, start);
        rest = slice_from(rest, word.length);
    }
    if (end != 0)
        buffer_add_char(out, end);
}

/* Whether a segment that follows `before` could be a session's id, a token or an e-mail address. */
static bool segment_is_private(struct slice before, struct slice segment) {
    if (text_has_email(segment) || text_has_token(segment) || starts_with_uuid(segment))
        return true;
    const bool is_long = segment.length > LONGEST_WORD;
    const bool is_last = segment_end(segment) == 0;
    return ((is_long || is_last) && key_purpose(before) == PURPOSE_SECRET) ||
           (is_long && is_last && key_purpose(segment) == PURPOSE_SECRET);
}

/* Adds it with * in place of all but the plain words that it begins with, as in sess_*. */
static void segment_add_masked(struct buffer *out, struct slice segment) {
    size_t kept = 0;
    for (size_t i = 0; !text_has_email(segment) && i < MIN(segment.length, kept + LONGEST_WORD);
         i++) {
        if (segment.data[i] == '.' || segment.data[i] == '_')
            kept = i + 1;
        else if (!islower((unsigned char)segment.data[i]))
            break;
    }
    buffer_add(out, (struct slice){segment.data, kept});
    buffer_add_char(out, '*');
    if (segment_end(segment) != 0)
        buffer_add_char(out, segment_end(segment));
}

struct slice key_masked(struct slice key, struct arena *arena) {
    if (key_purpose(key) != PURPOSE_SECRET && !text_has_email(key))
        return arena_slice(arena, key);
    struct buffer masked = {0};
    for (struct slice rest = key; rest.length > 0;) {
        const struct slice before = {key.data, key.length - rest.length};
        const struct slice segment = segment_next(&rest);
        if (segment_is_private(before, segment))
            segment_add_masked(&masked, segment);
        else
            buffer_add(&masked, segment);
    }
    return buffer_move(&masked, arena);
}

enum { MAX_DEPTH = 12, MAX_CHILDREN = 256, MAX_NODES = 20000, KEPT_BYTES = 256 };
/* In the final list, more siblings than this are taken for the values of one placeholder. */
enum { MANY_NAMES = 32, MANY_SINGLE_KEYS = 3, MANY_KEYS = 20 };

struct pattern_node {
    struct slice shape, first; /* `first` is the first segment that came here */
    size_t shared;             /* how many bytes of `first` every later segment had too */
    bool varies;
    uint64_t count;
    struct pattern_child {
        uint64_t hash;
        struct pattern_node *node;
    } * children;
    size_t child_count, capacity;
    struct slice example; /* in a node that ends its keys, as is the payload */
    max_align_t payload[];
};

static struct slice cut(struct slice bytes) {
    return (struct slice){bytes.data, MIN(bytes.length, KEPT_BYTES)};
}

static struct slice copy_to(char **room, struct slice bytes) {
    *room = mempcpy(*room, bytes.data, bytes.length);
    return (struct slice){*room - bytes.length, bytes.length};
}

static bool is_last(const struct pattern_node *node) {
    return segment_end(node->shape) == 0;
}

static bool takes_anything(const struct pattern_node *node) {
    return node->shape.length == 1U + !is_last(node) && node->shape.data[0] == SHAPE_ID;
}

static struct pattern_node *find_child(const struct pattern_node *parent, struct slice shape) {
    const uint64_t hash = slice_hash(shape, 0);
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i].hash == hash)
            return parent->children[i].node;
    return NULL;
}

static void adopt(struct pattern_node *parent, struct pattern_node *child) {
    APPEND(parent->children, parent->child_count, parent->capacity,
           (struct pattern_child){slice_hash(child->shape, 0), child});
}

static struct pattern_node *child_for(struct patterns *patterns, struct pattern_node *parent,
                                      struct slice shape, struct slice segment, struct slice key) {
    struct pattern_node *node = find_child(parent, shape);
    if (node != NULL)
        return node;
    node = allocate(1, sizeof *node + patterns->payload_size + shape.length + cut(segment).length +
                           cut(key).length);
    char *room = (char *)node->payload + patterns->payload_size;
    node->shape = copy_to(&room, shape);
    node->first = copy_to(&room, cut(segment));
    node->example = copy_to(&room, cut(key));
    node->shared = node->first.length;
    patterns->node_count++;
    adopt(parent, node);
    return node;
}

static struct pattern_node *child_for_anything(struct patterns *patterns,
                                               struct pattern_node *parent, char end,
                                               struct slice segment, struct slice key) {
    const char shape[] = {SHAPE_ID, end};
    return child_for(patterns, parent, (struct slice){shape, 1U + (end != 0)}, segment, key);
}

static void note_segment(struct pattern_node *node, struct slice segment) {
    node->varies |= !slice_equal(node->first, segment);
    size_t same = 0;
    while (same < MIN(node->shared, segment.length) && segment.data[same] == node->first.data[same])
        same++;
    node->shared = same;
}

static void limit_children(struct patterns *patterns, struct pattern_node *node);

static void absorb(struct patterns *patterns, struct pattern_node *into,
                   struct pattern_node *from) {
    note_segment(into, (struct slice){from->first.data, from->shared});
    into->varies |= from->varies;
    into->count += from->count;
    if (is_last(from) && patterns->merge != NULL)
        patterns->merge(into->payload, from->payload);
    for (size_t i = 0; i < from->child_count; i++) {
        struct pattern_node *child = from->children[i].node, *twin = find_child(into, child->shape);
        if (twin != NULL)
            absorb(patterns, twin, child);
        else
            adopt(into, child);
    }
    limit_children(patterns, into);
    patterns->node_count--;
    free(from->children);
    free(from);
}

/* Folds the children that have fewer keys than `least`, or `least_last` if they end their keys. A
 * last segment that never varied is folded too if `single_keys` is set. */
static void fold(struct patterns *patterns, struct pattern_node *parent, uint64_t least,
                 uint64_t least_last, bool single_keys) {
    for (size_t i = parent->child_count; i-- > 0;) {
        struct pattern_node *child = parent->children[i].node;
        const bool folds = is_last(child)
                               ? child->count < least_last || (single_keys && !child->varies)
                               : child->count < least;
        if (!folds || takes_anything(child))
            continue;
        parent->children[i] = parent->children[--parent->child_count];
        absorb(patterns,
               child_for_anything(patterns, parent, segment_end(child->shape), child->first,
                                  child->example),
               child);
    }
}

/* Children are searched one by one, so they must stay few. */
static void limit_children(struct patterns *patterns, struct pattern_node *node) {
    if (node->child_count < MAX_CHILDREN)
        return;
    const uint64_t least = 2 * node->count / MAX_CHILDREN + 2;
    fold(patterns, node, least, least, false);
}

/* `has_id` says that an earlier segment varies, so that a last segment is more than one key. */
static void tidy(struct patterns *patterns, struct pattern_node *node, bool has_id) {
    size_t lasts = 0;
    bool has_ids = false;
    for (size_t i = 0; i < node->child_count; i++) {
        const struct pattern_node *child = node->children[i].node;
        lasts += is_last(child);
        has_ids |= is_last(child) && takes_anything(child) && child->varies;
    }
    const uint64_t tenth = node->count / 10 + 2;
    const bool is_root = node == patterns->root;
    fold(patterns, node,
         node->child_count - lasts > MANY_NAMES ? tenth / (is_root ? 100 : 1) + 2 : 0,
         lasts > MANY_NAMES    ? tenth
         : has_ids && !is_root ? node->count / 100
                               : 0,
         !has_id && (is_root ? lasts > MANY_NAMES : has_ids || lasts > MANY_SINGLE_KEYS));
    for (size_t i = 0; i < node->child_count; i++)
        tidy(patterns, node->children[i].node, has_id || node->children[i].node->varies);
}

void *patterns_add(struct patterns *patterns, struct slice key) {
    if (patterns->root == NULL)
        patterns->root = allocate(1, sizeof *patterns->root);
    struct pattern_node *node = patterns->root;
    if (patterns->node_count >= MAX_NODES && node->count % MAX_NODES == 0)
        tidy(patterns, node, false);
    struct slice rest = key;
    node->count++;
    for (size_t depth = 1;; depth++) {
        limit_children(patterns, node);
        const struct slice all = rest, segment = segment_next(&rest);
        patterns->shape.length = 0;
        segment_add_shape(&patterns->shape, segment);
        const struct slice shape = buffer_slice(&patterns->shape);
        const bool has_no_room =
            depth == MAX_DEPTH || (patterns->node_count >= MAX_NODES && !find_child(node, shape));
        node = has_no_room ? child_for_anything(patterns, node, 0, all, key)
                           : child_for(patterns, node, shape, segment, key);
        note_segment(node, has_no_room ? all : segment);
        node->count++;
        if (is_last(node))
            return node->payload;
    }
}

static struct pattern_node *find_under(struct patterns *patterns, const struct pattern_node *parent,
                                       struct slice rest) {
    const struct slice segment = segment_next(&rest);
    patterns->shape.length = 0;
    segment_add_shape(&patterns->shape, segment);
    /* The key is under its own shape, or was folded, or found no room. */
    const char anything[] = {SHAPE_ID, segment_end(segment)};
    struct pattern_node *const ways[] = {
        find_child(parent, buffer_slice(&patterns->shape)),
        find_child(parent, (struct slice){anything, 1U + (anything[1] != 0)}),
        find_child(parent, (struct slice){anything, 1})};
    struct pattern_node *found = NULL;
    for (size_t i = 0; i < LENGTH(ways) && found == NULL; i++)
        if (ways[i] != NULL && (i == 0 || ways[i] != ways[i - 1]))
            found = is_last(ways[i]) ? ways[i] : find_under(patterns, ways[i], rest);
    return found;
}

void *patterns_find(struct patterns *patterns, struct slice key) {
    struct pattern_node *node =
        patterns->root != NULL ? find_under(patterns, patterns->root, key) : NULL;
    return node != NULL ? node->payload : NULL;
}

static void add_glob(struct buffer *out, struct slice text, bool is_shape) {
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] != '\0' && strchr("*?[\\", text.data[i]) != NULL)
            buffer_add_char(out, '\\');
        buffer_add_char(out, (char)(is_shape && text.data[i] == SHAPE_ID ? '*' : text.data[i]));
    }
}

void glob_add_literal(struct buffer *out, struct slice text) {
    add_glob(out, text, false);
}

/* Folded segments keep the words that they all begin with, as in post-*, but no number. */
static void add_node_glob(struct buffer *out, const struct pattern_node *node) {
    /* What many keys share, such as the digest in a prefix, is no secret of one user. */
    if (!node->varies && (node->count < MANY_KEYS || text_has_email(node->first)) &&
        segment_is_private(buffer_slice(out), node->first)) {
        segment_add_masked(out, node->first);
        return;
    }
    struct slice stem = {node->first.data, 0};
    while (takes_anything(node) && stem.length < node->shared &&
           !isdigit((unsigned char)stem.data[stem.length]) && stem.data[stem.length] != '@')
        stem.length++;
    while (stem.length > 0 && !is_word_break(stem.data[stem.length - 1]))
        stem.length--;
    add_glob(out, node->varies ? stem : node->first, false);
    if (node->varies)
        add_glob(out, node->shape, true);
}

struct listing {
    struct pattern *at;
    size_t count;
    struct buffer glob;
    struct arena *arena;
};

static void list_under(struct listing *listing, const struct pattern_node *parent) {
    const size_t start = listing->glob.length;
    for (size_t i = 0; i < parent->child_count; i++) {
        struct pattern_node *node = parent->children[i].node;
        add_node_glob(&listing->glob, node);
        if (is_last(node))
            listing->at[listing->count++] =
                (struct pattern){arena_slice(listing->arena, buffer_slice(&listing->glob)),
                                 node->example, node->count, node->payload};
        list_under(listing, node);
        listing->glob.length = start;
    }
}

static int commonest_first(const void *a, const void *b) {
    const struct pattern *one = a, *other = b;
    return one->count != other->count ? (one->count < other->count ? 1 : -1)
                                      : slice_compare(one->glob, other->glob);
}

void patterns_sort(struct pattern *list, size_t count) {
    qsort(list, count, sizeof *list, commonest_first);
}

struct pattern *patterns_list(struct patterns *patterns, struct arena *arena, size_t *count) {
    if (patterns->root != NULL)
        tidy(patterns, patterns->root, false);
    struct listing listing = {arena_allocate(arena, patterns->node_count + 1, sizeof *listing.at),
                              .arena = arena};
    if (patterns->root != NULL)
        list_under(&listing, patterns->root);
    buffer_free(&listing.glob);
    patterns_sort(listing.at, listing.count);
    *count = listing.count;
    return listing.at;
}

static void free_under(struct pattern_node *parent, void (*free_payload)(void *payload)) {
    for (size_t i = 0; i < parent->child_count; i++) {
        struct pattern_node *node = parent->children[i].node;
        if (is_last(node) && free_payload != NULL)
            free_payload(node->payload);
        free_under(node, free_payload);
    }
    free(parent->children);
    free(parent);
}

struct shown patterns_show_commonest(struct patterns *patterns) {
    enum { SHOWN_PATTERNS = 3, PATTERN_WIDTH = 36 };
    SCOPED(arena) arena = {0};
    SCOPED(buffer) text = {0};
    size_t count;
    const struct pattern *list = patterns_list(patterns, &arena, &count);
    for (size_t i = 0; i < MIN(count, SHOWN_PATTERNS); i++) {
        buffer_add(&text, slice_of(i > 0 ? ", " : ""));
        text_add_quoted(&text, text_prefix(list[i].glob, PATTERN_WIDTH));
    }
    return show("%s", buffer_text(&text));
}

void patterns_free(struct patterns *patterns, void (*free_payload)(void *payload)) {
    if (patterns->root != NULL)
        free_under(patterns->root, free_payload);
    buffer_free(&patterns->shape);
    *patterns = (struct patterns){patterns->payload_size, .merge = patterns->merge};
}

bool glob_matches(const char *glob, struct slice key) {
    SCOPED(buffer) name = {0};
    buffer_add(&name, key);
    return fnmatch(glob, buffer_text(&name), 0) == 0;
}
