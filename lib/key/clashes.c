#include "key/clashes.h"

#include "base/text.h"

#include <ctype.h>

enum { NAME_ALONE = 0 };

/* The template, pieces and copy number that gave a name. */
struct name_origin {
    const struct key_form *form;
    const struct slice *pieces;
    uint64_t copy; /* from 1, or 0 for a tier without copies */
};

static bool is_same_form(const struct key_form *a, const struct key_form *b) {
    return strcmp(a->key->text, b->key->text) == 0 && (a->copies > 0) == (b->copies > 0);
}

static bool may_share_names(const struct key_form *a, const struct key_form *b) {
    return !is_same_form(a, b) && (slice_starts(a->key->literals[0], b->key->literals[0]) ||
                                   slice_starts(b->key->literals[0], a->key->literals[0]));
}

void clashes_open(struct clashes *clashes, struct key_form *forms, size_t count) {
    *clashes = (struct clashes){.forms = forms, .form_count = count};
    for (size_t i = 0; i < count; i++) {
        forms[i].may_clash = forms[i].key->name_count > 1;
        for (size_t j = 0; j < count; j++)
            forms[i].may_clash |= may_share_names(&forms[i], &forms[j]);
    }
}

void clashes_close(struct clashes *clashes) {
    key_set_free(&clashes->names);
    key_set_free(&clashes->lowered);
    buffer_free(&clashes->scratch);
    buffer_free(&clashes->pieces);
}

/* If no piece holds the first byte of a separator, each piece ends where that byte next occurs. */
static bool has_one_reading(const struct template *key, const struct slice *pieces) {
    for (size_t use = 1; use < key->use_count; use++) {
        if (key->literals[use].length == 0)
            return false;
        for (size_t i = 0; i < key->placeholder_count; i++)
            if (memchr(pieces[i].data, key->literals[use].data[0], pieces[i].length) != NULL)
                return false;
    }
    return true;
}

static bool suits_types(const struct key_form *form, const struct slice *pieces) {
    for (size_t i = 0; i < form->key->placeholder_count; i++) {
        const struct placeholder *placeholder = &form->key->placeholders[i];
        const bool is_integer =
            form->is_integer[placeholder->name] && placeholder->filters.digest_length == 0;
        for (size_t at = 0; is_integer && at < pieces[i].length; at++)
            if (!isdigit((unsigned char)pieces[i].data[at]) && pieces[i].data[at] != '-')
                return false;
    }
    return true;
}

struct clash_search {
    const struct clashes *clashes;
    struct slice name;
    struct name_origin origin;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    bool must_be_noted;
};

static uint64_t salt_of(const struct name_origin *origin) {
    uint64_t salt = slice_hash(DECIMAL(origin->copy), 0);
    for (size_t i = 0; i < origin->form->key->placeholder_count; i++)
        salt = slice_hash(origin->pieces[i], salt);
    return salt;
}

static bool is_sought(void *context, const struct slice *pieces) {
    struct clash_search *search = context;
    memcpy(search->pieces, pieces, search->origin.form->key->placeholder_count * sizeof *pieces);
    return suits_types(search->origin.form, pieces) &&
           (!search->must_be_noted ||
            key_set_has(&search->clashes->names, search->name, salt_of(&search->origin)));
}

/* Whether `form` can give the name. If so, `search->origin` says how. */
static bool find_origin(struct clash_search *search, const struct key_form *form) {
    struct slice key = search->name;
    search->origin = (struct name_origin){.form = form, .pieces = search->pieces};
    return key_copy_split(&key, form->copies, &search->origin.copy) &&
           template_find(form->key, key, is_sought, search);
}

bool key_form_gives(const struct key_form *form, struct slice name) {
    return find_origin(&(struct clash_search){.name = name}, form);
}

static bool is_ambiguous(const struct clashes *clashes, const struct name_origin *origin,
                         struct slice name) {
    if (!has_one_reading(origin->form->key, origin->pieces))
        return true;
    struct clash_search search = {.clashes = clashes, .name = name};
    for (size_t i = 0; i < clashes->form_count; i++)
        if (may_share_names(origin->form, &clashes->forms[i]) &&
            find_origin(&search, &clashes->forms[i]))
            return true;
    return false;
}

static void describe(struct buffer *out, const struct name_origin *origin) {
    const struct template *key = origin->form->key;
    if (origin->copy > 0)
        buffer_printf(out, "copy %s of ", show_count(origin->copy).text);
    buffer_add(out, slice_of(key->text));
    for (size_t i = 0; i < key->placeholder_count; i++)
        buffer_printf(out, "%s%s = %s", i == 0 ? " with " : ", ", key->placeholders[i].text,
                      show_quoted(origin->pieces[i]).text);
}

static enum clash explain(const struct clashes *clashes, const struct name_origin *origin,
                          struct slice name, struct buffer *reason) {
    struct clash_search first = {.clashes = clashes, .name = name, .must_be_noted = true};
    bool is_found = find_origin(&first, origin->form);
    for (size_t i = 0; !is_found && i < clashes->form_count; i++)
        is_found = find_origin(&first, &clashes->forms[i]);
    buffer_printf(reason, "two rows give the key %s: ", show_quoted(name).text);
    if (is_found)
        describe(reason, &first.origin);
    else /* template_find gives no reading with an empty cell */
        buffer_add(reason, LITERAL("one with an empty key cell"));
    buffer_add(reason, LITERAL("; and "));
    describe(reason, origin);
    return is_found && !is_same_form(first.origin.form, origin->form) &&
                   first.origin.copy + origin->copy == 0
               ? CLASH_POSSIBLE
               : CLASH_CERTAIN;
}

static enum clash note_pieces(struct clashes *clashes, const struct key_form *form,
                              const struct slice *pieces, struct slice key, struct buffer *reason) {
    for (uint64_t copy = form->copies > 0; copy <= form->copies; copy++) {
        const struct name_origin origin = {form, pieces, copy};
        const struct slice name = key_copy_name(key, form->copies, copy - 1, &clashes->scratch);
        if (!is_ambiguous(clashes, &origin, name))
            continue;
        if (key_set_add(&clashes->names, name, NAME_ALONE))
            key_set_add(&clashes->names, name, salt_of(&origin));
        else if (!key_set_has(&clashes->names, name, salt_of(&origin)))
            return explain(clashes, &origin, name, reason);
    }
    return CLASH_NONE;
}

enum clash clashes_note(struct clashes *clashes, const struct key_form *form,
                        const struct slice *cells, struct slice key, struct buffer *reason) {
    const struct template *tpl = form->key;
    if (!tpl->has_filters)
        return note_pieces(clashes, form, cells, key, reason);
    clashes->pieces.length = 0;
    for (size_t i = 0; i < tpl->placeholder_count; i++) {
        key_filters_apply(&tpl->placeholders[i].filters, cells[tpl->placeholders[i].name],
                          &clashes->pieces);
        buffer_add_char(&clashes->pieces, '\0');
    }
    struct slice pieces[TEMPLATE_MAX_NAMES];
    parts_split(buffer_slice(&clashes->pieces), tpl->placeholder_count, pieces);
    return note_pieces(clashes, form, pieces, key, reason);
}

bool clashes_note_case(struct clashes *clashes, const struct template *tpl,
                       const struct slice *cells, struct slice key, struct buffer *reason) {
    const uint64_t alone = slice_hash(slice_of(tpl->text), 0);
    uint64_t spelled = alone;
    for (size_t i = 0; i < tpl->name_count; i++)
        spelled = slice_hash(cells[i], spelled);
    if (key_set_add(&clashes->lowered, key, alone))
        key_set_add(&clashes->lowered, key, spelled);
    if (key_set_has(&clashes->lowered, key, spelled))
        return false;
    buffer_printf(reason, "two rows give the key %s: %s", show_quoted(key).text, tpl->text);
    for (size_t i = 0; i < tpl->name_count; i++)
        buffer_printf(reason, "%s%s = %s", i == 0 ? " with " : ", ", tpl->names[i],
                      show_quoted(cells[i]).text);
    buffer_add(reason, LITERAL("; and an earlier row that differs from it in letter case"));
    return true;
}
