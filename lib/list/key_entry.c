/* From one entry of a list to its values. An entry is a whole key, the key as the application
 * spells it, or a bare value, and is tried in that order. */
#include "list/skipped.h"

static const char EACH_ITS_OWN[] =
    "a CSV file, or a map in the plan, gives each placeholder its own value";

bool key_list_note(const struct key_list *list, struct place place, struct error *err) {
    if (err->kind != ERROR_PLAN)
        return false;
    problems_add(list->problems, place, err);
    *err = (struct error){0};
    return true;
}

static bool hand_on(const struct key_list *list, const struct slice *values, struct place place,
                    struct error *err) {
    for (size_t i = 0; i < list->tier->key.name_count; i++) {
        if (values[i].length == 0)
            error_set(err, ERROR_PLAN, "the entry has no value for {%s}", list->tier->key.names[i]);
        else if (!text_is_valid(values[i]))
            error_set(err, ERROR_PLAN, "%s is not UTF-8; save the file as UTF-8",
                      show_quoted(values[i]).text);
        else
            continue;
        return false;
    }
    return list->handler(list->context, values, place, err);
}

bool key_list_take_values(const struct key_list *list, const struct slice *values,
                          struct place place, struct error *err) {
    return hand_on(list, values, place, err) ||
           key_list_skip(list, values, list->tier->key.name_count, place, err);
}

/* An entry, and the template that it is read by. */
struct named_key {
    const struct template *key;
    struct slice text;
    struct place place;
};

static bool refuse_spelling(const struct named_key *entry, struct error *err) {
    error_set(err, ERROR_PLAN, "%s is not a key that %s can give", show_quoted(entry->text).text,
              entry->key->text);
    return failure_hint(err, "if the application wrote it, the key needs other filters");
}

/* Where a key is one placeholder and nothing else, it looks like any bare value. */
static bool is_lone_placeholder(const struct template *key) {
    return key->use_count == 1 && key->literals[0].length + key->literals[1].length == 0;
}

static bool hand_on_pieces(const struct key_list *list, const struct named_key *entry,
                           const struct slice *pieces, struct error *err) {
    if (!entry->key->has_filters)
        return hand_on(list, pieces, entry->place, err);
    struct slice values[TEMPLATE_MAX_NAMES] = {0};
    struct buffer scratch = {0};
    const enum recovery recovery = key_recover_cells(entry->key, pieces, values, &scratch);
    bool ok = false;
    if (recovery == RECOVERED) {
        ok = hand_on(list, values, entry->place, err);
    } else if (is_lone_placeholder(entry->key)) {
        values[0] = entry->text;
        ok = hand_on(list, values, entry->place, err);
    } else if (recovery == RECOVERY_MISSPELT) {
        refuse_spelling(entry, err);
    } else {
        error_set(err, ERROR_PLAN, "%s holds a digest, which cannot be turned back into a value",
                  show_quoted(entry->text).text);
        error_hint(err, "list the values that %s is made from", entry->key->application_text);
    }
    buffer_free(&scratch);
    return ok;
}

/* Takes apart the name of one of a key's copies, KEY:1 to KEY:N, as `discover` prints them. */
static bool match_copy(const struct key_list *list, const struct named_key *entry,
                       struct slice *pieces) {
    const uint64_t copies = list->tier->copies;
    return copies > 0 && key_name_pieces(entry->key, copies, entry->text, pieces) == MATCH_ONE;
}

enum outcome { ENTRY_TAKEN, ENTRY_FAILED, ENTRY_OF_ANOTHER_FORM };

static enum outcome take_key(const struct key_list *list, const struct named_key *entry,
                             struct error *err) {
    const struct template *key = entry->key;
    struct slice pieces[TEMPLATE_MAX_NAMES];
    const enum template_match match = key_name_pieces(key, 0, entry->text, pieces);
    /* An id may itself end in :2, so an entry names a copy only if it cannot be a whole key. */
    if (match == MATCH_ONE) {
        if (hand_on_pieces(list, entry, pieces, err))
            return ENTRY_TAKEN;
        if (err->kind != ERROR_PLAN)
            return ENTRY_FAILED;
    }
    if (match_copy(list, entry, pieces)) {
        *err = (struct error){0};
        return hand_on_pieces(list, entry, pieces, err) ? ENTRY_TAKEN : ENTRY_FAILED;
    }
    if (match == MATCH_SEVERAL) {
        error_set(err, ERROR_PLAN, "%s is ambiguous: it fits %s in more than one way",
                  show_quoted(entry->text).text, key->text);
        error_hint(err, "%s", EACH_ITS_OWN);
    } else if (match == MATCH_NONE) {
        /* Taken for a bare value, such an entry would quietly find no row. */
        if (!key->has_filters || key->use_count > 1 || key->literals[0].length == 0 ||
            key->literals[1].length > 0 || !slice_starts(entry->text, key->literals[0]))
            return ENTRY_OF_ANOTHER_FORM;
        refuse_spelling(entry, err);
    }
    return ENTRY_FAILED;
}

static enum outcome take_application_key(const struct key_list *list, struct named_key entry,
                                         struct error *err) {
    const struct slice start = slice_from(entry.key->literals[0], entry.key->prefix_length);
    if (!slice_starts(entry.text, start))
        return ENTRY_OF_ANOTHER_FORM;
    struct template unprefixed = *entry.key;
    unprefixed.text = unprefixed.application_text;
    unprefixed.literals[0] = start;
    entry.key = &unprefixed;
    return take_key(list, &entry, err);
}

bool key_list_take_text(const struct key_list *list, struct slice text, struct place place,
                        struct error *err) {
    const struct template *key = &list->tier->key;
    const struct named_key entry = {key, text, place};
    enum outcome outcome = take_key(list, &entry, err);
    if (outcome == ENTRY_OF_ANOTHER_FORM && key->prefix_length > 0)
        outcome = take_application_key(list, entry, err);
    if (outcome != ENTRY_OF_ANOTHER_FORM)
        return outcome == ENTRY_TAKEN || key_list_skip(list, &text, 1, place, err);
    if (key->name_count == 1)
        return key_list_take_values(list, &text, place, err);
    error_set(err, ERROR_PLAN, "%s is not a whole key of the form %s", show_quoted(text).text,
              key->text);
    error_hint(err, "%s", EACH_ITS_OWN);
    return key_list_skip(list, &text, 1, place, err);
}
