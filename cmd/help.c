/* Prints --help from the tables of commands and options. */
#include "options.h"

enum { LINE_WIDTH = 80 };

const char *help_operands(const struct command *command) {
    return (const char *[]){" [PLAN]", " PLAN", " PLAN..."}[command->operands];
}

const char *help_heading(const struct command *command) {
    static const char *const headings[COMMAND_COUNT] = {
        [LEARN] = "Make a plan",
        [CHECK] = "Try a plan",
        [RUN] = "Warm a cache, and keep it true",
        [AUDIT] = "Look after any Redis",
    };
    return headings[command - commands];
}

static void print_wrapped(FILE *out, const char *text) {
    size_t column = 0;
    FOR_EACH_PART (word, slice_of(text), ' ') {
        const bool fits = column + 1 + word.length <= LINE_WIDTH;
        fprintf(out, "%s%.*s", column == 0 ? "" : fits ? " " : "\n", (int)word.length, word.data);
        column = (fits && column > 0 ? column + 1 : 0) + word.length;
    }
    fputc('\n', out);
}

static void print_options(FILE *out, const struct command *command) {
    fprintf(out, "\n%s:\n", command != NULL ? "Options" : "Options of every command");
    FOR_EACH (option, option_rows, option_row_count)
        if (command != NULL ? option_applies(option, command) : option_is_common(option))
            fprintf(out, "  --%-25s %s\n",
                    show("%s %s", option->name, option->argument ? option->argument : "").text,
                    option->help);
}

void help_print(FILE *out, const struct command *command) {
    if (command != NULL) {
        fprintf(out, "Usage: preheat %s [OPTIONS]%s\n\n%s.\n", command->name,
                help_operands(command), command->summary);
        print_wrapped(out, command->details);
        print_options(out, command);
        return;
    }
    fputs("Usage: preheat COMMAND [OPTIONS] [PLAN]\n\n"
          "Warms Redis from PostgreSQL by a YAML plan, and keeps the cache true.\n"
          "To begin: preheat learn > plan.yaml, then preview it, then run it.\n",
          out);
    for (command = commands; command < commands + COMMAND_COUNT; command++) {
        if (help_heading(command) != NULL)
            fprintf(out, "\n%s:\n", help_heading(command));
        fprintf(out, "  %-16s %s\n", show("%s%s", command->name, help_operands(command)).text,
                command->summary);
    }
    print_options(out, NULL);
    fputs("\nExit codes:\n", out);
    FOR_EACH (exit_meaning, exit_meanings, EXIT_MEANINGS)
        fprintf(out, "  %-6s %s\n", exit_meaning->code, exit_meaning->meaning);
    fputs("\npreheat COMMAND --help shows a command's own options.\n", out);
}
