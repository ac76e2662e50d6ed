/* What the fuzz targets share. Each defines fuzz_one, and is a program of its own. */
#pragma once

#include "base/bytes.h"
#include "value/rule.h"

#include <assert.h>

void fuzz_one(struct slice input);

/* A copy with a NUL after it and no slack, so that ASan sees a read past the end. Free it. */
char *exact_text(struct slice bytes);
/* Decodes the input bare, and under each framework that can be set up with this format. */
void fuzz_stored_value(enum value_format format, struct slice input);
