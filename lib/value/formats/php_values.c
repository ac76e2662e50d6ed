#include "value/formats/php_values.h"

#include "base/text.h"
#include "value/formats/php.h"

struct datum php_string(struct slice bytes) {
    return (struct datum){.kind = text_is_valid(bytes) ? DATUM_TEXT : DATUM_BYTES, .text = bytes};
}

struct datum php_key(struct slice name, bool of_object) {
    if (!of_object && php_is_integer_key(name))
        return (struct datum){.kind = DATUM_INTEGER, .text = name};
    /* A protected field has NUL, * and NUL before its name, and a private one its class for *. */
    const char *mark_end = of_object && name.length > 2 && name.data[0] == '\0'
                               ? memchr(name.data + 1, '\0', name.length - 1)
                               : NULL;
    return php_string(mark_end != NULL ? slice_from(name, (size_t)(mark_end + 1 - name.data))
                                       : name);
}

void php_make_list_if_counted(struct datum *array) {
    const size_t count = array->count / 2;
    char room[DIGITS_MAX];
    for (size_t i = 0; i < count; i++)
        if (!slice_equal(array->items[2 * i].text, decimal(i, room)))
            return;
    for (size_t i = 0; i < count; i++)
        array->items[i] = array->items[2 * i + 1];
    array->kind = DATUM_LIST;
    array->count = count;
}

size_t php_slots_open(struct php_slots *slots) {
    slots->at = grow(slots->at, slots->count, &slots->capacity, sizeof *slots->at);
    slots->at[slots->count] = (struct php_slot){0};
    return slots->count++;
}

void php_slots_fill(struct php_slots *slots, size_t number, struct datum value) {
    slots->at[number] = (struct php_slot){value, true};
}

bool php_slots_get(const struct php_slots *slots, size_t number, struct datum *value) {
    if (number >= slots->count)
        return false;
    *value = slots->at[number].value;
    return slots->at[number].is_whole;
}
