/* The input is a stored value: PHP's serialize() or igbinary. */
#include "target.h"

void fuzz_one(struct slice input) {
    fuzz_stored_value(FORMAT_PHP, input);
}
