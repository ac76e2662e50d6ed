/* The input is a stored value: Java's serialization or Spring's typed JSON. */
#include "target.h"

void fuzz_one(struct slice input) {
    fuzz_stored_value(FORMAT_JAVA, input);
    fuzz_stored_value(FORMAT_JSON, input);
}
