#pragma once

#include "options.h"

/* Tells the outcome in every form that the call asks for. A form that cannot be written turns
 * success into failure, so this returns the exit code. */
int output_report(const struct call *call, struct report report);
/* Only the forms that go to files. */
bool output_files(const struct call *call, const struct report *report, struct error *err);
