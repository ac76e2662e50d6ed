#pragma once

/* Prints the JSON Schema of a plan, made from the table of fields. */
void schema_print(void);
