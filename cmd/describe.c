/* A build tool: prints the manual page, a shell's completions or the plans' JSON Schema from the
 * tables that the program itself runs on, so that they cannot drift. */
#include "options.h"
#include "plan/fields.h"

#include <ctype.h>

#define NUMBER "[0-9][0-9_]*(\\.[0-9]*)?"
#define DURATION "(" NUMBER " *(ms|s|m|h|d) *)+"
#define SHARE NUMBER " *%"
#define SIZE NUMBER " *([KkMmGg]i?[Bb]|[KMG]i|B)"

static json_t *section_schema(const struct section *section);

/* Any value may be a string that a variable fills in. */
static json_t *string_like(const char *pattern) {
    return json_pack("{ss ss}", "type", "string", "pattern", show("^(%s)$|\\$\\{", pattern).text);
}

static json_t *either(json_t *first, json_t *second) {
    return json_pack("{s[oo]}", "anyOf", first, second);
}

/* The types of field that take a number, or text with a unit. */
static const struct quantity {
    unsigned fields;
    const char *type;
    double most;
    const char *pattern;
} quantities[] = {
    {ONE_OF(FIELD_COUNT) | ONE_OF(FIELD_COUNT_CEILING), "integer", 0, NUMBER},
    {ONE_OF(FIELD_SIZE) | ONE_OF(FIELD_SIZE_CEILING), "integer", 0, NUMBER "|" SIZE},
    {ONE_OF(FIELD_DURATION), "number", 0, NUMBER "|" DURATION},
    {ONE_OF(FIELD_DURATION_OR_FOREVER), "number", 0, NUMBER "|" DURATION "|forever"},
    {ONE_OF(FIELD_SHARE), "number", 1, NUMBER "|" SHARE},
    {ONE_OF(FIELD_PERCENT), "integer", 100, NUMBER "|" SHARE},
    {ONE_OF(FIELD_SHARE_OR_DURATION), "number", 1, NUMBER "|" SHARE "|" DURATION},
    {ONE_OF(FIELD_SHARE_OR_COUNT), "number", 0, NUMBER "|" SHARE},
};

static json_t *quantity_schema(const struct field *field, const struct quantity *quantity) {
    const double most = field->most > 0 ? field->most : quantity->most;
    json_t *number = json_pack("{ss sf}", "type", quantity->type, "minimum", field->least);
    if (most > 0)
        json_object_set_new(number, "maximum", json_real(most));
    return either(number, string_like(quantity->pattern));
}

static json_t *scalar(void) {
    return json_pack("{s[sss]}", "type", "string", "number", "boolean");
}

static json_t *list_of(json_t *element) {
    return json_pack("{ss so}", "type", "array", "items", element);
}

static json_t *map_of(json_t *value) {
    return json_pack("{ss so}", "type", "object", "additionalProperties", value);
}

static json_t *choice_schema(const char *const *choices) {
    json_t *names = json_array();
    for (; *choices != NULL; choices++)
        json_array_append_new(names, json_string(*choices));
    return either(json_pack("{so}", "enum", names),
                  json_pack("{ss ss}", "type", "string", "pattern", "\\$\\{"));
}

static json_t *type_schema(const struct field *field) {
    FOR_EACH (quantity, quantities, LENGTH(quantities))
        if (quantity->fields & ONE_OF(field->type))
            return quantity_schema(field, quantity);
    switch (field->type) {
    case FIELD_FLAG:
        return either(json_pack("{ss}", "type", "boolean"),
                      string_like("true|false|yes|no|on|off"));
    case FIELD_CHOICE:
        return choice_schema(field->choices);
    case FIELD_HEADERS:
    case FIELD_PARAMS:
    case FIELD_NAME_MAP:
        return map_of(scalar());
    case FIELD_LIST_MAP:
        return map_of(list_of(scalar()));
    case FIELD_HOT_KEYS:
        return either(list_of(either(scalar(), map_of(scalar()))), section_schema(field->section));
    case FIELD_SECTION:
        return section_schema(field->section);
    default:
        return field->takes_null ? either(scalar(), json_pack("{ss}", "type", "null")) : scalar();
    }
}

static json_t *section_schema(const struct section *section) {
    json_t *properties = json_object(), *required = json_array();
    json_auto_t *usual = json_array();
    const char *unless = "";
    FOR_EACH (field, section->fields, section->count) {
        json_t *schema = field->size > 0 ? list_of(type_schema(field)) : type_schema(field);
        json_object_set_new(schema, "description", json_string(field->help));
        if (field->fallback != NULL) {
            json_t *typed = json_loads(field->fallback, JSON_DECODE_ANY, NULL);
            json_object_set_new(schema, "default",
                                typed != NULL ? typed : json_string(field->fallback));
        }
        json_object_set_new(properties, field->name, schema);
        if (field->required)
            json_array_append_new(field->unless != NULL ? usual : required,
                                  json_string(field->name));
        if (field->unless != NULL)
            unless = field->unless;
    }
    json_t *object = json_pack("{ss so so sb}", "type", "object", "properties", properties,
                               "required", required, "additionalProperties", false);
    json_auto_t *ways = json_pack("[{sO}]", "required", usual);
    FOR_EACH_PART (name, slice_of(unless), ' ')
        json_array_append_new(ways, json_pack("{s[s%]}", "required", name.data, name.length));
    if (unless[0] != '\0')
        json_object_set(object, "anyOf", ways);
    return section->fields[0].is_shorthand ? either(object, type_schema(&section->fields[0]))
                                           : object;
}

static void print_schema(void) {
    json_auto_t *root =
        json_pack("{ss ss s{sb}}", "$schema", "http://json-schema.org/draft-07/schema#", "title",
                  "A preheat plan", "patternProperties", "^x-", true);
    json_object_update_new(root, section_schema(&plan_section));
    json_dumpf(root, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
}

static void put_escaped(const char *text, const char *special) {
    for (; *text != '\0'; text++)
        printf(*text == '\'' && strchr(special, '\'') ? "'\\'%c"
               : strchr(special, *text)               ? "\\%c"
                                                      : "%c",
               *text);
}

static void print_man_entry(const char *prefix, const char *name, const char *argument,
                            const char *text) {
    printf(".TP\n\\fB%s", prefix);
    put_escaped(name, "-");
    printf("\\fR%s%s\n", argument != NULL ? " " : "", argument != NULL ? argument : "");
    put_escaped(text, "-");
    puts(".");
}

static void print_man_options(const struct command *command) {
    FOR_EACH (option, option_rows, option_row_count)
        if (command == NULL ? option_is_common(option)
                            : option_applies(option, command) && !option_is_common(option))
            print_man_entry("\\-\\-", option->name, option->argument, option->help);
}

static void print_man_section(const char *heading) {
    fputs(".SH ", stdout);
    for (; *heading != '\0'; heading++)
        putchar(toupper((unsigned char)*heading));
    putchar('\n');
}

static void print_man(void) {
    puts(".TH PREHEAT 1 \"\" \"preheat " PREHEAT_VERSION "\"\n.SH NAME\n"
         "preheat \\- warm Redis from PostgreSQL, and keep the cache true\n"
         ".SH SYNOPSIS\n.B preheat\n.I COMMAND\n[\\fIOPTIONS\\fR] [\\fIPLAN\\fR]\n.SH DESCRIPTION\n"
         "A YAML plan names tiers of keys, the SQL that gives their rows, their TTLs, and the "
         "steps of the rollout.\n"
         "Results go to standard output, and progress and logs to standard error.");
    FOR_EACH (command, commands, COMMAND_COUNT) {
        if (help_heading(command) != NULL)
            print_man_section(help_heading(command));
        printf(".SS %s%s\n%s.\n", command->name, help_operands(command), command->summary);
        put_escaped(command->details, "-");
        putchar('\n');
        print_man_options(command);
    }
    puts(".SH OPTIONS");
    print_man_options(NULL);
    puts(".SH ENVIRONMENT");
    print_man_entry("", "PREHEAT_REDIS_URL, PREHEAT_POSTGRES_URL", NULL,
                    "The servers; a flag beats them, and they beat the plan");
    print_man_entry("", "PREHEAT_COMPARE_URL", NULL, "As --compare-with, which beats it");
    print_man_entry("", "TMPDIR", NULL,
                    "Where long lists and waiting rows are kept, in unlinked files");
    print_man_entry("", "NO_COLOR", NULL, "Turns colour off");
    puts(".SH EXIT STATUS");
    FOR_EACH (exit_meaning, exit_meanings, EXIT_MEANINGS)
        print_man_entry("", exit_meaning->code, NULL, exit_meaning->meaning);
    puts(".SH FILES\nUnder the installation prefix:");
    print_man_entry("", "share/doc/preheat/", NULL,
                    "The manual, with every field of a plan in plan.md");
    print_man_entry("", "share/preheat/plan.schema.json", NULL,
                    "A JSON Schema, with which editors complete and check plans");
}

static void print_bash(void) {
    puts("_preheat() {\n    local word command='' words current=${COMP_WORDS[COMP_CWORD]}\n    "
         "COMPREPLY=()\n"
         "    case ${COMP_WORDS[COMP_CWORD - 1]} in");
    FOR_EACH (option, option_rows, option_row_count) {
        if (option->argument != NULL && option->type != OPTION_FILE)
            printf("    --%s) mapfile -t COMPREPLY < <(compgen -W '%s' -- \"$current\"); compopt "
                   "+o default 2>/dev/null; return ;;\n",
                   option->name, option->choices != NULL ? option->choices : "");
    }
    fputs(
        "    esac\n    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n        case $word in ",
        stdout);
    FOR_EACH (command, commands, COMMAND_COUNT)
        printf("%s%s", command > commands ? "|" : "", command->name);
    puts(") command=$word; break ;; esac\n    done\n    case $command in");
    FOR_EACH (command, commands, COMMAND_COUNT) {
        printf("    %s) words='", command->name);
        FOR_EACH (option, option_rows, option_row_count)
            if (option_applies(option, command))
                printf(" --%s", option->name);
        puts("' ;;");
    }
    fputs("    *) words='--help --version", stdout);
    FOR_EACH (command, commands, COMMAND_COUNT)
        printf(" %s", command->name);
    puts("' ;;\n    esac\n    if [[ -z $command || $current == -* ]]; then\n"
         "        mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n    fi\n}\n"
         "complete -o default -F _preheat preheat");
}

static void print_zsh_option(const struct option_row *option) {
    printf(" \\\n    '%s--%s%s[", option->type == OPTION_NAMES ? "*" : "", option->name,
           option->argument != NULL ? "=" : "");
    put_escaped(option->help, "'[]:");
    putchar(']');
    if (option->argument != NULL)
        printf(":%s:%s", option->argument,
               option->type == OPTION_FILE ? "_files"
               : option->choices != NULL   ? show("(%s)", option->choices).text
                                           : "");
    putchar('\'');
}

static void print_zsh(void) {
    puts("#compdef preheat\n\nif ((CURRENT == 2)); then\n  local -a subcommands=(");
    FOR_EACH (command, commands, COMMAND_COUNT) {
        printf("    '%s:", command->name);
        put_escaped(command->summary, "':");
        puts("'");
    }
    puts("  )\n  _describe command subcommands\n  return\nfi\nshift words\n((CURRENT--))\ncase "
         "$words[1] in");
    FOR_EACH (command, commands, COMMAND_COUNT) {
        printf("%s)\n  _arguments", command->name);
        FOR_EACH (option, option_rows, option_row_count)
            if (option_applies(option, command))
                print_zsh_option(option);

        printf(" \\\n    '%s:plan:_files' ;;\n", command->operands == MANY_PLANS ? "*" : "");
    }
    puts("esac");
}

int main(int argc, char **argv) {
    const char *form = argc == 2 ? argv[1] : "";
    void (*print)(void) = strcmp(form, "man") == 0      ? print_man
                          : strcmp(form, "bash") == 0   ? print_bash
                          : strcmp(form, "zsh") == 0    ? print_zsh
                          : strcmp(form, "schema") == 0 ? print_schema
                                                        : NULL;
    if (print == NULL) {
        fputs("usage: describe man|bash|zsh|schema\n", stderr);
        return 2;
    }
    print();
    return fflush(stdout) != 0;
}
