/* What the writer and the reader of Java's streams share. The names are those of the "Java Object
 * Serialization Specification", chapter 6. */
#pragma once

#include "value/decoder.h"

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

/* An object as the stream has it. */
struct java_object {
    struct datum fields; /* a map that names the class */
    struct datum added;  /* a list of the objects that its writeObject added */
    struct slice block;  /* the first run of bytes that it added */
};

/* False unless the class is a known one, and the object is as that class writes it. */
bool java_object_as_value(struct decoder *decoder, const struct java_object *object,
                          struct datum *out);

/* Java's "modified UTF-8" spells NUL in two bytes, and a character past U+FFFF as two surrogates of
 * three bytes each. */
size_t java_text_length(struct slice utf8);
void java_text_add(struct buffer *out, struct slice utf8);
struct slice java_text_to_utf8(struct slice modified, struct arena *arena);
