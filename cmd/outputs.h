/* Gives a report in every form that the call asks for. */
#pragma once

#include "options.h"

#include "http/listener.h"

/* Set `call`; the rest is zero. */
struct outputs {
    const struct call *call;
    struct listener listener;
};

/* An `after_pass` for the options, whose context is the outputs. */
void outputs_report_pass(void *context, const struct result *result, const struct error *err,
                         double seconds);
/* Returns the exit code. If a file cannot be written, a success becomes a failure. */
int outputs_report(struct outputs *outputs, struct report report);
