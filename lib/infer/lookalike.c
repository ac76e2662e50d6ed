#include "infer/lookalike.h"

#include <ctype.h>

static bool is_separator(char byte) {
    return byte != '\0' && strchr(":_-./|#{} ", byte) != NULL;
}

static size_t skip_separators(struct slice text, size_t at) {
    while (at < text.length && is_separator(text.data[at]))
        at++;
    return at;
}

/* The last word before the first placeholder, with the separators after it. */
static struct slice stem_of(const struct template *tpl) {
    const struct slice literal = slice_from(tpl->literals[0], tpl->prefix_length);
    size_t start = literal.length;
    while (start > 0 && is_separator(literal.data[start - 1]))
        start--;
    while (start > 0 && !is_separator(literal.data[start - 1]))
        start--;
    return slice_from(literal, start);
}

/* Moves `*at` past the literal. Its separators stand for any, and after a word also for none. */
static bool pass_literal(struct slice literal, struct slice name, size_t *at) {
    for (size_t i = 0; i < literal.length;) {
        if (is_separator(literal.data[i])) {
            const size_t end = skip_separators(name, *at);
            if (end == *at && i == 0)
                return false;
            *at = end;
            i = skip_separators(literal, i);
        } else if (*at == name.length || name.data[(*at)++] != literal.data[i++]) {
            return false;
        }
    }
    return true;
}

/* Moves `*at` past the stem, or past its singular or plural. */
static bool pass_stem(struct slice stem, struct slice name, size_t *at) {
    struct slice word = stem;
    while (is_separator(word.data[word.length - 1]))
        word.length--;
    const bool is_plural = word.length > 1 && word.data[word.length - 1] == 's';
    const struct slice singular = {word.data, word.length - is_plural};
    if (word.length < stem.length && slice_starts(slice_from(name, *at), singular)) {
        size_t end = *at + singular.length;
        end += end < name.length && name.data[end] == 's';
        if (skip_separators(name, end) > end) {
            *at = skip_separators(name, end);
            return true;
        }
    }
    return pass_literal(stem, name, at);
}

/* Each piece ends where the next literal first fits, and the last one where the key ends. */
static bool take_rest(const struct template *tpl, struct slice name, size_t at,
                      struct template *other, struct slice *pieces) {
    for (size_t use = 0; use < tpl->use_count; use++) {
        const bool is_last = use + 1 == tpl->use_count;
        size_t end = at, next;
        do {
            if (++end > name.length)
                return false;
            next = end;
        } while (!pass_literal(tpl->literals[use + 1], name, &next) ||
                 (is_last && next < name.length));
        pieces[tpl->uses[use]] = (struct slice){name.data + at, end - at};
        other->literals[use + 1] = (struct slice){name.data + end, next - end};
        at = next;
    }
    return at == name.length;
}

bool lookalike_find(const struct template *tpl, struct slice name, struct template *other,
                    struct slice *pieces) {
    const struct slice stem = stem_of(tpl);
    if (stem.length == 0 || is_separator(stem.data[0]))
        return false;
    for (size_t start = name.length; start-- > 0;) {
        size_t at = start;
        if (name.data[start] != stem.data[0] || !pass_stem(stem, name, &at))
            continue;
        *other = *tpl;
        other->text = NULL;
        other->literals[0] = (struct slice){name.data, at};
        if (take_rest(tpl, name, at, other, pieces))
            return true;
    }
    return false;
}

uint64_t lookalike_form(const struct template *tpl) {
    uint64_t form = 0;
    for (size_t i = 0; i <= tpl->use_count; i++)
        form = slice_hash(tpl->literals[i], form);
    return form | 1;
}

/* The sums of the numbers in a template's literals: those after a lone v, and the others. */
struct versions {
    uint64_t marked, plain;
};

static struct versions versions_of(const struct template *tpl) {
    enum { MOST_DIGITS = 15 };
    struct versions sums = {0};
    for (size_t i = 0; i <= tpl->use_count; i++) {
        const struct slice literal = tpl->literals[i];
        for (size_t at = 0; at < literal.length; at++) {
            struct slice rest = slice_from(literal, at);
            const struct slice digits = slice_take_digits(&rest, MOST_DIGITS);
            const bool is_marked = at > 0 && tolower((unsigned char)literal.data[at - 1]) == 'v' &&
                                   (at == 1 || is_separator(literal.data[at - 2]));
            uint64_t number;
            if (digits.length > 0 && decimal_read(digits, UINT64_C(1) << 50, &number))
                *(is_marked ? &sums.marked : &sums.plain) += number;
            at += digits.length;
        }
    }
    return sums;
}

bool lookalike_is_older(const struct template *other, const struct template *tpl) {
    const struct versions live = versions_of(other), planned = versions_of(tpl);
    return planned.marked > live.marked || (live.plain > 0 && planned.plain > live.plain);
}

void lookalike_spell(struct buffer *out, const struct template *other, size_t skipped) {
    for (size_t use = 0; use <= other->use_count; use++) {
        const struct slice literal = other->literals[use];
        template_spell_literal(out,
                               slice_from(literal, use == 0 ? MIN(skipped, literal.length) : 0));
        if (use < other->use_count)
            buffer_printf(out, "{%s}", other->placeholders[other->uses[use]].text);
    }
}
