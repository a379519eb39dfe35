/* rrmpi: selects the command, and parses its options. */
#include <argp.h>

#include "cli/manual.h"
#include "cli/standard_output.h"
#include "common/settings.h"

static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
#define COMMAND(name, summary) {#name, summary, run_##name##_command},
#include "cli/commands.def"
#undef COMMAND
};

static const struct command *current_command;
static bool is_describing;

enum { MAX_OPTIONS = 16, FIRST_KEY = 256 };

struct parser_state {
    enum operands operands;
    const struct option_spec *options;
    struct command_line line;
};

static int get_option_key(const struct option_spec *options, int index)
{
    return options[index].letter ? options[index].letter : FIRST_KEY + index;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct parser_state *parser = state->input;

    for (int i = 0; parser->options[i].name; i++) {
        if (key != get_option_key(parser->options, i))
            continue;
        /* mpirun's -np reads as "-n p". */
        if (key == 'n' && strcmp(argument, "p") == 0 && state->next < state->argc)
            argument = state->argv[state->next++];
        if (parser->options[i].text)
            *parser->options[i].text = argument;
        else
            *parser->options[i].flag = true;
        return 0;
    }
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    if (parser->operands == TAKES_PROGRAM ||
        (parser->operands == TAKES_DIRECTORY_AND_REST && state->quoted)) {
        parser->line.rest = state->argv + state->next - 1;
        state->next = state->argc;
    } else if (parser->operands == TAKES_DIRECTORY_AND_EXPRESSIONS) {
        parser->line.rest[g_strv_length(parser->line.rest)] = argument;
    } else if (parser->operands == TAKES_TWO_DIRECTORIES && parser->line.directory &&
               !parser->line.second_directory) {
        parser->line.second_directory = argument;
    } else if (parser->line.directory) {
        argp_error(state, "there is one operand too many: '%s'", argument);
    } else {
        parser->line.directory = argument;
    }
    return 0;
}

struct command_line parse_command_line(int argc, char **argv, enum operands operands,
                                       const struct option_spec *options)
{
    static const char *const usage[] = {"[DIR]", "[DIR] [-- GDB OPTIONS]", "PROGRAM [ARGUMENTS]",
                                        "DIR1 DIR2", "[DIR] --at LOCATION EXPR..."};
    struct parser_state parser = {operands, options, {.rest = argv + argc}};
    struct argp_option table[MAX_OPTIONS + 1] = {0};

    if (is_describing) {
        manual_print_command(current_command->name, usage[operands], current_command->summary,
                             options);
        exit(EXIT_SUCCESS);
    }
    for (int i = 0; i < MAX_OPTIONS && options[i].name; i++)
        table[i] = (struct argp_option){options[i].name,     get_option_key(options, i),
                                        options[i].argument, options[i].help ? 0 : OPTION_HIDDEN,
                                        options[i].help,     0};
    if (operands == TAKES_DIRECTORY_AND_EXPRESSIONS)
        parser.line.rest = g_new0(char *, argc);
    argv[0] = g_strdup_printf("rrmpi %s", current_command->name);
    argp_err_exit_status = EXIT_USAGE;
    argp_parse(&(struct argp){.options = table,
                              .parser = parse_option,
                              .args_doc = usage[operands],
                              .doc = current_command->summary},
               argc, argv, ARGP_IN_ORDER, NULL, &parser);
    return parser.line;
}

long parse_count(const char *option, const char *text, long minimum)
{
    char *end;

    errno = 0;
    long value = strtol(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")] || errno || value < minimum || value > INT_MAX)
        die_usage("%s takes a whole number from %ld to %d, not '%s'.", option, minimum, INT_MAX,
                  text);
    return value;
}

struct rank_list_query parse_rank_list(const char *list, int rank)
{
    struct rank_list_query result = rank_list_query(list, rank);

    if (!result.is_valid)
        die_usage("'%s' is not a list of ranks. Write it as in 0,5-7.", list);
    return result;
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
}

void print_json_line(json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_REAL_PRECISION(10));

    puts(text);
}

static void print_help(FILE *out)
{
    fputs("Usage: rrmpi COMMAND [OPTIONS]\nTime-travel debugging for MPI.\n\nCommands:\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (commands[i].summary)
            fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nDIR defaults to the newest recording. 'rrmpi COMMAND --help' lists the options.\n"
          "\nSettings, from the environment (the first value is the default):\n",
          out);
    for (int id = 0; id < SETTING_COUNT; id++) {
        char choices[64];

        setting_list_choices(id, ~0U, choices, sizeof choices);
        fprintf(out, "  %-21s %s%s%s\n", settings[id].name, choices, *choices ? ": " : "",
                settings[id].help);
    }
}

static bool find_command(const char *name)
{
    for (current_command = commands; current_command < commands + G_N_ELEMENTS(commands);
         current_command++)
        if (strcasecmp(name, current_command->name) == 0)
            return true;
    return false;
}

void describe_command(char *name)
{
    is_describing = true;
    if (find_command(name))
        current_command->run(1, (char *[]){name, NULL});
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";

    monitor_standard_output();
    if (find_command(name))
        return current_command->run(argc - 1, argv + 1);
    if (strcmp(name, "--version") == 0) {
        puts("rrmpi " VERSION);
        return EXIT_SUCCESS;
    }
    bool is_help_request =
        strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
    if (*name && !is_help_request)
        die_usage("'%s' is not a command. 'rrmpi --help' lists them.", name);
    print_help(is_help_request ? stdout : stderr);
    return is_help_request ? EXIT_SUCCESS : EXIT_USAGE;
}
