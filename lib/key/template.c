#include "key/template.h"

#include "base/text.h"

enum { TEMPLATE_MAX_LENGTH = 1024, MATCH_STEPS = 1000000 };

static size_t find_name(const struct template *tpl, struct slice name) {
    size_t index = 0;
    while (index < tpl->name_count && !slice_equal(slice_of(tpl->names[index]), name))
        index++;
    return index;
}

static size_t find_placeholder(const struct template *tpl, const struct placeholder *sought) {
    size_t index = 0;
    while (index < tpl->placeholder_count &&
           (tpl->placeholders[index].name != sought->name ||
            !key_filters_equal(&tpl->placeholders[index].filters, &sought->filters)))
        index++;
    return index;
}

static bool add_placeholder(struct template *tpl, struct slice text, struct arena *arena,
                            struct error *err) {
    struct placeholder added = {.text = arena_slice(arena, slice_trim(text)).data};
    struct slice name = text;
    if (!key_filters_parse(&added.filters, &name, err))
        return false;
    if (name.length == 0)
        return failure(err, ERROR_PLAN, "{%s} names no column", added.text);
    added.name = find_name(tpl, name);
    const size_t index = find_placeholder(tpl, &added);
    if (index == TEMPLATE_MAX_NAMES || tpl->use_count == TEMPLATE_MAX_PLACEHOLDERS)
        return failure(err, ERROR_PLAN, "a key takes at most %d columns, in at most %d places",
                       TEMPLATE_MAX_NAMES, TEMPLATE_MAX_PLACEHOLDERS);
    if (added.name == tpl->name_count)
        tpl->names[tpl->name_count++] = arena_copy(arena, name.data, name.length);
    if (index == tpl->placeholder_count)
        tpl->placeholders[tpl->placeholder_count++] = added;
    tpl->uses[tpl->use_count++] = index;
    tpl->has_filters |= added.filters.count > 0;
    tpl->lowers |= added.filters.lowers;
    return true;
}

bool template_parse(struct template *tpl, const char *text, struct arena *arena,
                    struct error *err) {
    *tpl = (struct template){.text = text, .application_text = text};
    const size_t length = strlen(text);
    if (length == 0 || length > TEMPLATE_MAX_LENGTH)
        return failure(err, ERROR_PLAN, "a key template has 1 to %d bytes", TEMPLATE_MAX_LENGTH);
    if (text[length - 1] == '\n') {
        error_set(err, ERROR_PLAN, "the key ends with a line break");
        return failure_hint(err, "put it in quotes, or use |- in place of |");
    }
    char *literal = arena_allocate(arena, length + 1, 1);
    tpl->literals[0].data = literal;
    for (const char *at = text; *at != '\0'; at++) {
        const bool is_brace = *at == '{' || *at == '}';
        if (!is_brace || at[1] == *at) {
            *literal++ = *at;
            tpl->literals[tpl->use_count].length++;
            at += is_brace;
            continue;
        }
        const struct slice name = {at + 1, strcspn(at + 1, "{}")};
        if (*at == '}' || name.data[name.length] != '}') {
            error_set(err, ERROR_PLAN, "%s has an unmatched %c", show_quoted(slice_of(text)).text,
                      *at);
            return failure_hint(err,
                                "write {column} for a value, and {{ or }} for a literal brace");
        }
        if (!add_placeholder(tpl, name, arena, err))
            return false;
        tpl->literals[tpl->use_count].data = literal;
        at += name.length + 1;
    }
    return true;
}

void template_spell_literal(struct buffer *out, struct slice text) {
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '{' || text.data[i] == '}')
            buffer_add_char(out, text.data[i]);
        buffer_add_char(out, text.data[i]);
    }
}

void template_add_prefix(struct template *tpl, struct slice prefix, struct arena *arena) {
    struct buffer joined = {0};
    template_spell_literal(&joined, prefix);
    buffer_add(&joined, slice_of(tpl->text));
    tpl->text = buffer_move(&joined, arena).data;
    buffer_add(&joined, prefix);
    buffer_add(&joined, tpl->literals[0]);
    tpl->literals[0] = buffer_move(&joined, arena);
    tpl->prefix_length += prefix.length;
}

bool template_share_names(struct template *tpl, const struct template *key, struct error *err) {
    for (size_t i = 0; i < tpl->placeholder_count; i++) {
        const char *name = tpl->names[tpl->placeholders[i].name];
        tpl->placeholders[i].name = find_name(key, slice_of(name));
        if (tpl->placeholders[i].name == key->name_count)
            return failure(err, ERROR_PLAN, "it uses {%s}, but the tier's key does not", name);
    }
    memcpy(tpl->names, key->names, sizeof tpl->names);
    tpl->name_count = key->name_count;
    return true;
}

bool template_has_name(const struct template *tpl, const char *name) {
    return find_name(tpl, slice_of(name)) < tpl->name_count;
}

void template_render(const struct template *tpl, const struct slice *values, struct buffer *out) {
    buffer_add(out, tpl->literals[0]);
    for (size_t i = 0; i < tpl->use_count; i++) {
        const struct placeholder *placeholder = &tpl->placeholders[tpl->uses[i]];
        if (tpl->has_filters)
            key_filters_apply(&placeholder->filters, values[placeholder->name], out);
        else
            buffer_add(out, values[placeholder->name]);
        buffer_add(out, tpl->literals[i + 1]);
    }
}

struct search {
    const struct template *tpl;
    struct slice trial[TEMPLATE_MAX_NAMES];
    reading_test *accepts;
    void *context;
    size_t steps;
    bool is_found;
};

static bool is_over(const struct search *search) {
    return search->is_found || search->steps > MATCH_STEPS;
}

/* Matches `rest` against literal number `at` and everything after it. */
static void search_from(struct search *search, size_t at, struct slice rest) {
    const struct template *tpl = search->tpl;
    search->steps++;
    if (!slice_starts(rest, tpl->literals[at]))
        return;
    rest = slice_from(rest, tpl->literals[at].length);
    if (at == tpl->use_count) {
        search->is_found = rest.length == 0 && search->accepts(search->context, search->trial);
        return;
    }
    struct slice *piece = &search->trial[tpl->uses[at]];
    if (piece->data != NULL) {
        if (slice_starts(rest, *piece))
            search_from(search, at + 1, slice_from(rest, piece->length));
        return;
    }
    const struct key_filters *filters = &tpl->placeholders[tpl->uses[at]].filters;
    const size_t longest = key_filters_span(filters, rest);
    for (size_t length = MAX(filters->digest_length, 1); length <= longest && !is_over(search);
         length++) {
        *piece = (struct slice){rest.data, length};
        search_from(search, at + 1, slice_from(rest, length));
    }
    piece->data = NULL;
}

bool template_find(const struct template *tpl, struct slice key, reading_test *accepts,
                   void *context) {
    struct search search = {.tpl = tpl, .accepts = accepts, .context = context};
    search_from(&search, 0, key);
    return search.is_found;
}

struct readings {
    struct slice *first;
    size_t piece_count, count;
};

static bool is_second_reading(void *context, const struct slice *pieces) {
    struct readings *readings = context;
    if (readings->count == 0)
        memcpy(readings->first, pieces, readings->piece_count * sizeof *pieces);
    return ++readings->count == 2;
}

enum template_match template_match(const struct template *tpl, struct slice key,
                                   struct slice *pieces) {
    if (!slice_starts(key, tpl->literals[0]))
        return MATCH_NONE;
    /* The usual "prefix:{id}" needs no search. */
    if (tpl->use_count == 1 && tpl->literals[1].length == 0 && !tpl->has_filters) {
        pieces[0] = slice_from(key, tpl->literals[0].length);
        return pieces[0].length > 0 ? MATCH_ONE : MATCH_NONE;
    }
    struct readings readings = {pieces, tpl->placeholder_count, 0};
    struct search search = {.tpl = tpl, .accepts = is_second_reading, .context = &readings};
    search_from(&search, 0, key);
    /* A search that reaches MATCH_STEPS counts as ambiguous. */
    return is_over(&search) ? MATCH_SEVERAL : readings.count == 1 ? MATCH_ONE : MATCH_NONE;
}

void parts_join(const struct slice *values, size_t count, struct buffer *out) {
    for (size_t i = 0; i < count; i++) {
        buffer_add(out, values[i]);
        buffer_add_char(out, '\0');
    }
}

struct slice parts_split(struct slice parts, size_t count, struct slice *values) {
    for (size_t i = 0; i < count; i++)
        values[i] = slice_split(&parts, '\0');
    return parts;
}
