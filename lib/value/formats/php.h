/* PHP's serialize() to and from a datum. */
#pragma once

#include "base/error.h"
#include "value/datum.h"

/* What the readers of serialize() and of igbinary share, so that both give the same datum. */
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

/* A map with a class is an object, and any other map or list an array. */
bool php_write(const struct datum *datum, struct buffer *out, struct error *why);
/* PHP has one type where a datum has two: a string is text if it is UTF-8 and else bytes, and an
 * array is a list if its keys count from 0 and else a map. Private and protected fields have their
 * plain names, and an enum's case is a symbol. A value that contains itself is refused. */
bool php_read(struct decoder *decoder, struct datum *out);
/* The same value in the form of the igbinary extension. php_read takes that form too. */
bool php_read_igbinary(struct decoder *decoder, struct datum *out);

/* Whether unserialize() takes this as the name of a class. */
bool php_is_class_name(struct slice name);
/* Whether this is a decimal number, such as 7, -.5 or 1.0E+25, with no spaces around it. */
bool php_is_number(struct slice text);
