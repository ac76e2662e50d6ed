#pragma once

#include "options.h"

/* Reports the outcome in every form that the call asks for, and returns the exit code. If a form
 * cannot be written, a success becomes a failure. */
int output_report(const struct call *call, struct report report);
/* Only the forms that go to files. */
bool output_files(const struct call *call, const struct report *report, struct error *err);
