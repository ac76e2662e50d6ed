/* PHP's serialize() to and from a datum. */
#pragma once

#include "value/datum.h"

/* What the readers of serialize() and of igbinary share, so that both give the same datum. */
struct datum php_string(struct slice bytes);
/* A string as the key of an array, or as the name of an object's field. */
struct datum php_key(struct slice name, bool of_object);
/* A list if the map's keys count from 0, and else the map. */
struct datum php_array(struct datum map);
/* Reads a value that a later reference can name. They are numbered from 0 as they begin. */
struct datum php_numbered(struct decoder *in, item_reader *read);
/* Fails if there is no such value, or if it has not ended and so would contain itself. */
struct datum php_recall(struct decoder *in, uint64_t number);

/* A map with a class is an object, and any other map or list an array. */
datum_writer php_write;
/* PHP has one type where a datum has two: a string is text if it is UTF-8 and else bytes, and an
 * array is a list if its keys count from 0 and else a map. Private and protected fields have their
 * plain names, and an enum's case is a symbol. A value that contains itself is refused. */
struct datum php_read(struct decoder *in);
/* The same value in the form of the igbinary extension, after its mark. php_read takes that too. */
struct datum php_read_igbinary(struct decoder *in);

/* Whether unserialize() takes this as the name of a class. */
bool php_is_class_name(struct slice name);
/* Whether this is a decimal number, such as 7, -.5 or 1.0E+25, with no spaces around it. */
bool php_is_number(struct slice text);
