#include "key/template.h"

#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/evp.h>
#include <wchar.h>
#include <wctype.h>

static const char *const filter_names[FILTER_COUNT] = {"md5", "sha1", "sha256", "lower",
                                                       "urlencode"};

/* Each is fetched once, as fetching takes longer than the digest of a short cell. */
static EVP_MD *digests[FILTER_SHA256 + 1];

static enum key_filter find_filter(struct slice word) {
    enum key_filter filter = FILTER_MD5;
    while (filter < FILTER_COUNT && !slice_equal(word, slice_of(filter_names[filter])))
        filter++;
    return filter;
}

static bool put_first(struct key_filters *filters, enum key_filter filter, struct error *err) {
    if (filters->count == KEY_FILTERS_MAX)
        return failure(err, ERROR_PLAN, "a placeholder takes at most %d filters", KEY_FILTERS_MAX);
    memmove(filters->at + 1, filters->at, filters->count++ * sizeof *filters->at);
    filters->at[0] = filter;
    filters->lowers |= filter == FILTER_LOWER;
    filters->escapes |= filter == FILTER_URLENCODE;
    if (filter > FILTER_SHA256)
        return true;
    if (digests[filter] == NULL)
        digests[filter] = EVP_MD_fetch(NULL, filter_names[filter], NULL);
    if (digests[filter] == NULL)
        return failure(err, ERROR_PLAN, "this machine's OpenSSL does not offer %s",
                       filter_names[filter]);
    if (filters->digest_length == 0)
        filters->digest_length = 2 * (size_t)EVP_MD_get_size(digests[filter]);
    return true;
}

/* Takes the filters off the end of a placeholder's text, and leaves the column's name. A word that
 * is no filter stays in the name, since a column's name may hold a bar. Fails with ERROR_PLAN. */
static bool key_filters_parse(struct key_filters *filters, struct slice *text, struct error *err) {
    *filters = (struct key_filters){0};
    for (const char *bar; (bar = memrchr(text->data, '|', text->length)) != NULL;) {
        const size_t length = (size_t)(bar - text->data);
        const enum key_filter filter = find_filter(slice_trim(slice_from(*text, length + 1)));
        if (filter == FILTER_COUNT)
            break;
        if (!put_first(filters, filter, err))
            return false;
        text->length = length;
    }
    *text = slice_trim(*text);
    return true;
}

static int is_unreserved(int byte) {
    return (isascii(byte) && isalnum(byte)) || byte == '-' || byte == '.' || byte == '_' ||
           byte == '~';
}

static int is_in_escaped_text(int byte) {
    return is_unreserved(byte) || byte == '%';
}

static void add_escaped(struct slice text, struct buffer *out) {
    static const char digits[] = "0123456789ABCDEF";
    for (size_t i = 0; i < text.length; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        if (is_unreserved(byte))
            buffer_add_char(out, text.data[i]);
        else
            buffer_add(out, (struct slice){(char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3});
    }
}

static void add_lowered(struct slice text, struct buffer *out) {
    while (text.length > 0) {
        const char byte = text.data[0];
        wchar_t character = 0;
        size_t size = (unsigned char)byte < 0x80
                          ? 1
                          : mbrtowc(&character, text.data, text.length, &(mbstate_t){0});
        if (size > 1 && size <= text.length) {
            char bytes[MB_LEN_MAX];
            const wchar_t lower = (wchar_t)towlower((wint_t)character);
            buffer_add(out, (struct slice){bytes, wcrtomb(bytes, lower, &(mbstate_t){0})});
        } else { /* ASCII, or a byte that is not UTF-8 */
            buffer_add_char(out, (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte));
            size = 1;
        }
        text = slice_from(text, size);
    }
}

static void add_digest(const EVP_MD *kind, struct slice text, struct buffer *out) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length;
    if (EVP_Digest(text.data, text.length, digest, &length, kind, NULL) != 1)
        abort(); /* a digest that was fetched fails only for want of memory */
    text_add_hex(out, (struct slice){(const char *)digest, length});
}

void key_filters_apply(const struct key_filters *filters, struct slice cell, struct buffer *out) {
    struct buffer steps[KEY_FILTERS_MAX] = {0};
    if (filters->count == 0)
        buffer_add(out, cell);
    for (size_t i = 0; i < filters->count; i++) {
        struct buffer *result = i + 1 == filters->count ? out : &steps[i];
        if (filters->at[i] == FILTER_LOWER)
            add_lowered(cell, result);
        else if (filters->at[i] == FILTER_URLENCODE)
            add_escaped(cell, result);
        else
            add_digest(digests[filters->at[i]], cell, result);
        cell = buffer_slice(result);
    }
    for (size_t i = 0; i + 1 < filters->count; i++)
        buffer_free(&steps[i]);
}

/* How many bytes at the start of `text` could be part of a result. */
static size_t key_filters_span(const struct key_filters *filters, struct slice text) {
    if (filters->digest_length == 0)
        return filters->escapes ? slice_take_run(&text, is_in_escaped_text, true).length
                                : text.length;
    text.length = MIN(text.length, filters->digest_length);
    return slice_take_run(&text, isxdigit, true).length;
}

/* Works in place on what `out` holds from `start`. */
static void unescape(struct buffer *out, size_t start) {
    size_t to = start;
    for (size_t from = start; from < out->length; from++) {
        const int escaped =
            out->data[from] == '%' ? hex_byte(slice_from(buffer_slice(out), from + 1)) : -1;
        out->data[to++] = (char)(escaped >= 0 ? escaped : out->data[from]);
        from += escaped >= 0 ? 2 : 0;
    }
    out->length = to;
}

void key_filters_undo(const struct key_filters *filters, struct slice result, struct buffer *out) {
    const size_t start = out->length;
    buffer_add(out, result);
    for (size_t i = 0; i < filters->count; i++)
        if (filters->at[i] == FILTER_URLENCODE)
            unescape(out, start);
}

bool template_lowers(const struct template *tpl, size_t name) {
    FOR_EACH (at, tpl->placeholders, tpl->placeholder_count)
        if (at->name == name && at->filters.lowers)
            return true;
    return false;
}

struct slice key_lower_parts(const struct template *tpl, struct slice parts,
                             struct buffer *scratch) {
    scratch->length = 0;
    for (size_t name = 0; name < tpl->name_count; name++) {
        if (template_lowers(tpl, name))
            add_lowered(slice_split(&parts, '\0'), scratch);
        else
            buffer_add(scratch, slice_split(&parts, '\0'));
        buffer_add_char(scratch, '\0');
    }
    return buffer_slice(scratch);
}

struct slice key_copy_name(struct slice key, uint64_t copies, size_t index,
                           struct buffer *scratch) {
    if (copies == 0)
        return key;
    buffer_set(scratch, key);
    buffer_add_char(scratch, ':');
    buffer_add_number(scratch, index + 1);
    return buffer_slice(scratch);
}

enum template_match key_name_pieces(const struct template *tpl, uint64_t copies, struct slice name,
                                    struct slice *pieces) {
    uint64_t copy;
    return key_copy_split(&name, copies, &copy) ? template_match(tpl, name, pieces) : MATCH_NONE;
}

/* The placeholder that keeps the most of a column, or NULL if each is a digest. */
static const struct placeholder *plainest(const struct template *tpl, size_t name) {
    const struct placeholder *best = NULL;
    FOR_EACH (at, tpl->placeholders, tpl->placeholder_count)
        if (at->name == name && at->filters.digest_length == 0 &&
            (best == NULL || best->filters.lowers))
            best = at;
    return best;
}

enum recovery key_recover_cells(const struct template *tpl, const struct slice *pieces,
                                struct slice *cells, struct buffer *scratch) {
    size_t starts[TEMPLATE_MAX_NAMES + 1] = {0};
    scratch->length = 0;
    for (size_t i = 0; i < tpl->name_count; i++) {
        const struct placeholder *from = plainest(tpl, i);
        if (from == NULL)
            return RECOVERY_HASHED;
        key_filters_undo(&from->filters, pieces[from - tpl->placeholders], scratch);
        starts[i + 1] = scratch->length;
    }
    for (size_t i = 0; i < tpl->name_count; i++)
        cells[i] = (struct slice){scratch->data + starts[i], starts[i + 1] - starts[i]};
    SCOPED(buffer) again = {0};
    for (size_t i = 0; i < tpl->placeholder_count; i++) {
        again.length = 0;
        key_filters_apply(&tpl->placeholders[i].filters, cells[tpl->placeholders[i].name], &again);
        if (!slice_equal(buffer_slice(&again), pieces[i]))
            return RECOVERY_MISSPELT;
    }
    return RECOVERED;
}

bool key_copy_split(struct slice *name, uint64_t copies, uint64_t *copy) {
    *copy = 0;
    if (copies == 0 || name->length == 0)
        return copies == 0;
    const char *colon = memrchr(name->data, ':', name->length);
    if (colon == NULL)
        return false;
    const size_t key_length = (size_t)(colon - name->data);
    if (!decimal_read(slice_from(*name, key_length + 1), copies, copy) || colon[1] == '0')
        return false;
    name->length = key_length;
    return true;
}

enum { TEMPLATE_MAX_LENGTH = 1024, MATCH_STEPS = 1000000 };

size_t template_find_name(const struct template *tpl, struct slice name) {
    size_t index = 0;
    while (index < tpl->name_count && !slice_equal(slice_of(tpl->names[index]), name))
        index++;
    return index;
}

static bool is_same_placeholder(const struct placeholder *a, const struct placeholder *b) {
    return a->name == b->name && memcmp(a->filters.at, b->filters.at, sizeof a->filters.at) == 0 &&
           a->filters.count == b->filters.count;
}

static bool add_placeholder(struct template *tpl, struct slice text, struct arena *arena,
                            struct error *err) {
    struct placeholder added = {.text = arena_slice(arena, slice_trim(text)).data};
    struct slice name = text;
    if (!key_filters_parse(&added.filters, &name, err))
        return false;
    if (name.length == 0)
        return failure(err, ERROR_PLAN, "{%s} names no column", added.text);
    added.name = template_find_name(tpl, name);
    size_t index = 0;
    while (index < tpl->placeholder_count &&
           !is_same_placeholder(&tpl->placeholders[index], &added))
        index++;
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
            error_set(err, ERROR_PLAN, "%s has an unmatched %c", in_quotes(text).text, *at);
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
        tpl->placeholders[i].name = template_find_name(key, slice_of(name));
        if (tpl->placeholders[i].name == key->name_count)
            return failure(err, ERROR_PLAN, "it uses {%s}, but the tier's key does not", name);
    }
    memcpy(tpl->names, key->names, sizeof tpl->names);
    tpl->name_count = key->name_count;
    return true;
}

uint64_t template_form(const struct template *tpl) {
    uint64_t form = 0;
    for (size_t i = 0; i <= tpl->use_count; i++)
        form = slice_hash(tpl->literals[i], form);
    return form | 1;
}

bool template_has_name(const struct template *tpl, const char *name) {
    return template_find_name(tpl, slice_of(name)) < tpl->name_count;
}

void key_name(const struct template *tpl, const struct slice *cells, struct buffer *out) {
    buffer_add(out, tpl->literals[0]);
    for (size_t i = 0; i < tpl->use_count; i++) {
        const struct placeholder *placeholder = &tpl->placeholders[tpl->uses[i]];
        if (tpl->has_filters)
            key_filters_apply(&placeholder->filters, cells[placeholder->name], out);
        else
            buffer_add(out, cells[placeholder->name]);
        buffer_add(out, tpl->literals[i + 1]);
    }
}

struct reading_search {
    const struct template *tpl;
    struct slice pieces_tried[TEMPLATE_MAX_NAMES];
    reading_test *accepts; /* if NULL, it looks for a second reading, and keeps the `first` */
    void *context;
    struct slice first[TEMPLATE_MAX_NAMES];
    size_t steps, readings;
    bool is_found;
};

static bool is_over(const struct reading_search *search) {
    return search->is_found || search->steps > MATCH_STEPS;
}

/* Matches `rest` against literal number `at` and everything after it. */
static void search_from(struct reading_search *search, size_t at, struct slice rest) {
    const struct template *tpl = search->tpl;
    search->steps++;
    if (!slice_starts(rest, tpl->literals[at]))
        return;
    rest = slice_from(rest, tpl->literals[at].length);
    if (at == tpl->use_count) {
        if (rest.length > 0)
            return;
        if (search->readings++ == 0)
            memcpy(search->first, search->pieces_tried, sizeof search->first);
        search->is_found = search->accepts != NULL
                               ? search->accepts(search->context, search->pieces_tried)
                               : search->readings == 2;
        return;
    }
    struct slice *piece = &search->pieces_tried[tpl->uses[at]];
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
    struct reading_search search = {.tpl = tpl, .accepts = accepts, .context = context};
    search_from(&search, 0, key);
    return search.is_found;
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
    struct reading_search search = {.tpl = tpl};
    search_from(&search, 0, key);
    if (search.readings > 0)
        memcpy(pieces, search.first, tpl->placeholder_count * sizeof *pieces);
    /* A search that reaches MATCH_STEPS counts as ambiguous. */
    return is_over(&search) ? MATCH_SEVERAL : search.readings == 1 ? MATCH_ONE : MATCH_NONE;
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
