/* What the readers of serialize() and of igbinary share, so that both give the same datum. */
#pragma once

#include "value/datum.h"

struct datum php_string(struct slice bytes);
/* A string as the key of an array, or as the name of an object's field. */
struct datum php_key(struct slice name, bool of_object);
void php_make_list_if_counted(struct datum *array);

/* The values that a later reference can name, numbered from 0 as they begin. */
struct php_slots {
    struct php_slot {
        struct datum value;
        bool is_whole;
    } * at;
    size_t count, capacity;
};

size_t php_slots_open(struct php_slots *slots);
void php_slots_fill(struct php_slots *slots, size_t number, struct datum value);
/* False if there is no such value, or if it has not ended and so would contain itself. */
bool php_slots_get(const struct php_slots *slots, size_t number, struct datum *value);
