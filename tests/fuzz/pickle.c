/* The input is a stored value: a pickle. */
#include "target.h"

void fuzz_one(struct slice input) {
    fuzz_stored_value(FORMAT_PICKLE, input);
}
