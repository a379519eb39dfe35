/* The commands of rrmpi, and their shared option parsing and exit helpers. */
#pragma once

#include "recording/rank_list.h"
#include "recording/recording.h"

/* Each takes its own arguments, starting with its name, and returns the exit code. */
#define COMMAND(name, summary) int run_##name##_command(int argc, char **argv);
#include "cli/commands.def"
#undef COMMAND

/* One option of a command. It stores its argument in *text, or sets *flag. */
struct option_spec {
    const char *name;
    char letter;
    const char *argument, *help; /* an option with no help is hidden */
    const char **text;
    bool *flag;
};

/* clang-format off */
#define OPTION_JSON(variable) {"json", 0, NULL, "print JSON", .flag = &(variable)}
/* clang-format on */

struct command_line {
    const char *directory;        /* DIR, or NULL */
    const char *second_directory; /* for TAKES_TWO_DIRECTORIES, or NULL */
    char **rest; /* the program and its arguments, or what follows "--"; never NULL */
};

enum operands {
    TAKES_DIRECTORY,
    TAKES_DIRECTORY_AND_REST,
    TAKES_PROGRAM,
    TAKES_TWO_DIRECTORIES,
    TAKES_DIRECTORY_AND_EXPRESSIONS /* all are in `rest` */
};

/* Parses a command's arguments, and handles --help. `options` ends with a zeroed element. */
struct command_line parse_command_line(int argc, char **argv, enum operands operands,
                                       const struct option_spec *options);

/* These two exit with EXIT_USAGE if the user's text is not valid. `list` may be NULL. */
long parse_count(const char *option, const char *text, long minimum);
struct rank_list_query parse_rank_list(const char *list, int rank);

enum { EXIT_USAGE = 2 };

_Noreturn void die_with_code(int exit_code, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* EXIT_FAILURE, unless that is one of the command's results. */
extern int failure_exit_code;
#define die(...) die_with_code(failure_exit_code, __VA_ARGS__)
#define die_usage(...) die_with_code(EXIT_USAGE, __VA_ARGS__)

/* Prints the message of `error` and exits, unless `error` is NULL. */
static inline void die_on_error(const GError *error)
{
    if (error)
        die("%s", error->message);
}

/* Terminates this process with the exit code or the signal in `wait_status`. */
_Noreturn void exit_with_status(int wait_status);
/* execvpe, or exit as a shell does. A NULL `environment` is inherited. */
_Noreturn void exec_program(char **argv, char **environment);

/* recording_open, with a progress bar, then recording_select_ranks unless `ranks` is NULL. */
struct recording *open_recording_or_die(const char *path, const char *ranks);
/* analysis_open, with a warning for each unreadable journal. Exits if no other has calls. */
struct analysis *open_analysis_or_die(struct recording *recording);
struct rank *find_rank_or_die(const struct recording *recording, int number);
/* Probes rr, or exits with the cause and the fix. */
struct rr find_rr_or_die(void);

void print_json(json_t *value);
/* For output that has one JSON value on each line. */
void print_json_line(json_t *value);
