/* Applies an operation to a recording's ranks, on this host or through the user's launcher. */
#pragma once

#include "cli/cli.h"
#include "replay/verification.h"

struct rank_request {
    const char *command; /* its name */
    struct recording *recording;
    const char *launcher; /* the command line of --launcher, or NULL */
    bool is_worker;       /* this process was started by that launcher */
    bool json;
};

/* Parses the arguments of `verify` or `restore`, and opens the selected ranks. */
struct rank_request parse_rank_request(int argc, char **argv, const char *ranks_help);

/* Returns an error, or NULL, for each rank. In a worker, it reports them and exits. */
GError **apply_to_ranks(const struct rank_request *request, rank_operation *operation);

/* Prints the failures and then "N of M ranks `outcome`.", or JSON. Returns the exit code. */
int print_rank_results(const struct rank_request *request, GError *const *errors,
                       const char *outcome);
