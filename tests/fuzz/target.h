/* What the fuzz targets share. Each defines fuzz_one, and is a program of its own. */
#pragma once

#include "base/bytes.h"

#include <assert.h>

void fuzz_one(struct slice input);

/* A copy with a NUL after it and no slack, so that ASan sees a read past the end. Free it. */
char *exact_text(struct slice bytes);
