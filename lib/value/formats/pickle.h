/* Python's pickle to and from a datum. */
#pragma once

#include "value/datum.h"

/* Python itself refuses to spell a longer integer, because the work grows with the square. */
enum { PICKLE_MAX_DIGITS = 4300 };
/* Of a timedelta, either way. */
enum { PICKLE_MAX_DAYS = 999999999 };

/* Whether a pickle can name this class: it is spelled as in shop.types.Product. */
bool pickle_check_class(const char *name, struct error *err);
/* These refuse an integer or a year that Python cannot hold. */
void pickle_check_digits(struct slice digits, struct error *why);
void pickle_check_year(int year, struct error *why);
/* Protocol 3, which every Python 3 reads. A map with a class is an instance of it whose __dict__
 * holds the fields. */
datum_writer pickle_write;
/* Protocols 2 to 5. A tuple, a set and a frozenset are lists of that class, and a class or function
 * that is only named is a symbol. Where an object refers back to one that holds it, that one is
 * shown as far as it had been read. A time in a named zone is looked up with timezone_offset, and
 * so belongs on its thread. */
item_reader pickle_read;

/* Much plain text also reads as a pickle of protocol 0, so the opcode PROTO must come first. */
static inline bool pickle_has_mark(struct slice bytes) {
    return slice_starts(bytes, LITERAL("\x80")) && bytes.length > 2;
}
