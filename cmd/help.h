/* Prints --help from the tables of commands and options. */
#pragma once

#include "options.h"

/* The help of one command, or of the program if it is NULL. */
void help_print(FILE *out, const struct command *command);
/* The heading of the group that begins with this command, or NULL. */
const char *help_heading(const struct command *command);
/* " PLAN", " PLAN..." or " [PLAN]". */
const char *help_operands(const struct command *command);
