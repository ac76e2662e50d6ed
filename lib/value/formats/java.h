/* Java's object serialization, as ObjectOutputStream writes it. */
#pragma once

#include "base/error.h"
#include "value/decoder.h"

/* A map is a LinkedHashMap and a list an ArrayList. Dates and times are those of java.sql, in a JVM
 * whose zone is UTC. */
bool java_write(const struct datum *datum, struct buffer *out, struct error *why);
/* An object of an unknown class is a map of its fields, with what its own writeObject added under
 * "@data". Where an object refers to one that holds it, that reference is a map with no fields. */
bool java_read(struct decoder *decoder, struct datum *out);

/* The width of the narrowest class that holds an integer and is as wide as its column: 16, 32, 64,
 * or 0 for a BigInteger. */
unsigned java_integer_bits(const struct datum *integer, int64_t *number);
