/* Writes the parts of the man pages that come from rrmpi's tables, as scdoc. */
#pragma once

#include "cli/cli.h"

void manual_print_command(const char *name, const char *operands, const char *summary,
                          const struct option_spec *options);

/* Makes the command of this name call manual_print_command and exit, instead of running. */
_Noreturn void describe_command(char *name);
