/* Python's pickle to and from a datum. */
#pragma once

#include "base/error.h"
#include "value/datum.h"

/* The instructions of pickle's stack machine, named as in Python's pickletools. */
enum pickle_opcode {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_POP = '0',
    OP_POP_MARK = '1',
    OP_BINBYTES = 'B',
    OP_SHORT_BINBYTES = 'C',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_REDUCE = 'R',
    OP_BINSTRING = 'T',
    OP_SHORT_BINSTRING = 'U',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_APPEND = 'a',
    OP_BUILD = 'b',
    OP_GLOBAL = 'c',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_NEWOBJ = 0x81,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_LONG4 = 0x8b,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_BINUNICODE8 = 0x8d,
    OP_BINBYTES8 = 0x8e,
    OP_EMPTY_SET = 0x8f,
    OP_ADDITEMS = 0x90,
    OP_FROZENSET = 0x91,
    OP_NEWOBJ_EX = 0x92,
    OP_STACK_GLOBAL = 0x93,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
    OP_BYTEARRAY8 = 0x96,
};

/* Python itself refuses to spell a longer integer, because the work grows with the square. */
enum { PICKLE_MAX_DIGITS = 4300 };
/* Of a timedelta, either way. */
enum { PICKLE_MAX_DAYS = 999999999 };

/* Whether a pickle can name this class: it is spelled as in shop.types.Product. */
bool pickle_check_class(const char *name, struct error *err);
/* Whether Python reads an integer of this length. */
bool pickle_check_digits(struct slice digits, struct error *why);
/* Whether Python has dates in this year. */
bool pickle_check_year(int year, struct error *why);
/* Protocol 3, which every Python 3 reads. A map with a class is an instance of it whose __dict__
 * holds the fields. */
bool pickle_write(const struct datum *datum, struct buffer *out, struct error *why);
/* Protocols 2 to 5. A tuple, a set and a frozenset are lists of that class, and a class or function
 * that is only named is a symbol. Where an object refers back to one that holds it, that one is
 * shown as far as it had been read. A time in a named zone is looked up with timezone_offset, and
 * so belongs on its thread. */
struct datum pickle_read(struct decoder *decoder);

/* Much plain text also reads as a pickle of protocol 0, so the opcode PROTO must come first. */
static inline bool pickle_has_mark(struct slice bytes) {
    return slice_starts(bytes, LITERAL("\x80")) && bytes.length > 2;
}
