/* Java's object serialization, as ObjectOutputStream writes it. */
#pragma once

#include "value/datum.h"

/* What the writer and the reader of Java's streams share. The names are those of the "Java Object
 * Serialization Specification", chapter 6. */
#define JAVA_HEADER LITERAL("\xac\xed\0\x05")

enum java_tag {
    TC_NULL = 0x70,
    TC_REFERENCE,
    TC_CLASSDESC,
    TC_OBJECT,
    TC_STRING,
    TC_ARRAY,
    TC_CLASS,
    TC_BLOCKDATA,
    TC_ENDBLOCKDATA,
    TC_BLOCKDATALONG = 0x7a,
    TC_LONGSTRING = 0x7c,
    TC_PROXYCLASSDESC,
    TC_ENUM,
};

enum { SC_WRITE_METHOD = 1, SC_SERIALIZABLE = 2, SC_EXTERNALIZABLE = 4, SC_BLOCK_DATA = 8 };
enum { JAVA_FIRST_HANDLE = 0x7e0000 };

/* A map is a LinkedHashMap and a list an ArrayList. Dates and times are those of java.sql, in a JVM
 * whose zone is UTC. */
datum_writer java_write;
/* An object of an unknown class is a map of its fields, with what its own writeObject added under
 * "@data". Where an object refers to one that holds it, that reference is a map with no fields. */
struct datum java_read(struct decoder *in);

/* The width of the narrowest class that holds an integer and is as wide as its column: 16, 32, 64,
 * or 0 for a BigInteger. */
unsigned java_integer_bits(const struct datum *integer, int64_t *number);
