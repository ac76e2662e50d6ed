/* MessagePack to and from a datum. A time is the standard timestamp extension. */
#pragma once

#include "value/datum.h"

/* The first gives an integer the fewest bytes. The second gives it its `bits`, from which Go
 * chooses between int16, int32 and int64. */
datum_writer msgpack_write, msgpack_write_with_widths;
/* An extension other than the timestamp is a list of its bytes, of a class such as ext5. */
item_reader msgpack_read;
