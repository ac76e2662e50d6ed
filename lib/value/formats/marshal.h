/* Ruby's Marshal 4.8 to and from a datum, with the classes that Rails uses for times. */
#pragma once

#include "value/datum.h"

#define MARSHAL_SIGNATURE "\x04\x08"
#define MARSHAL_INDIFFERENT_HASH "ActiveSupport::HashWithIndifferentAccess"
#define MARSHAL_TIME_WITH_ZONE "ActiveSupport::TimeWithZone"
#define MARSHAL_DURATION "ActiveSupport::Duration"

enum {
    JULIAN_DAY_OF_1970 = 2440588,
    JULIAN_DAY_OF_REFORM = 2299161, /* Before 1582-10-15, a Date is in the Julian calendar. */
    MARSHAL_FIRST_YEAR = 1900,      /* A Time has 16 bits for the years from this one on. */
    MARSHAL_YEAR_MASK = 0xffff,
};

/* An instant becomes an ActiveSupport::TimeWithZone in UTC, and an interval an
 * ActiveSupport::Duration. A map with a class becomes an object whose instance variables are the
 * map's names, unless the class is MARSHAL_INDIFFERENT_HASH. */
datum_writer marshal_write;
/* Instance variables lose their @, and an object that dumps itself becomes a map with one "value".
 * A link to an object from within itself becomes an empty map of the class "(cycle)". */
struct datum marshal_read(struct decoder *in);
/* Whether it is spelled like Product or Shop::Product. Hash is false, as it cannot be loaded as an
 * object with instance variables. */
bool marshal_is_class_name(const char *name);
