/* The input is a stored value: Marshal. */
#include "target.h"

void fuzz_one(struct slice input) {
    fuzz_stored_value(FORMAT_MARSHAL, input);
}
