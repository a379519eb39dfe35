/*
 * Usage: print_flows RECORDING. For each input line "RANK FIRST_CALL LAST_CALL ADDRESS SIZE",
 * prints a JSON list with the sources of each byte, as [rank, address], that those calls deliver.
 */
#include <stdio.h>

#include "analysis/flows.h"
#include "support/json.h"

static void add_sources(json_t *list, const struct flow *flow)
{
    ARRAY_FOREACH (source, flow->sources)
        json_array_append_new(list,
                              json_pack("[iI]", source->call.rank, (json_int_t)source->address));
}

static json_t *list_sources(struct analysis *analysis, struct call_id first, uint32_t last_call,
                            uint64_t address)
{
    window_writes writes =
        find_window_writes(analysis, first.rank, address, 1, first.number, last_call, last_call);
    json_t *list = json_array();
    struct flow flow;

    ARRAY_FOREACH (write, writes)
        add_sources(list, &write->flow);
    window_writes_clear(&writes);
    for (struct call_id id = first; id.number <= last_call; id.number++) {
        if (find_flow(analysis, id, address, 1, &flow)) {
            add_sources(list, &flow);
            array_free(flow.sources);
        }
    }
    return list;
}

int main(int argc, char **argv)
{
    struct recording *recording = argc == 2 ? recording_open(argv[1], NULL, NULL) : NULL;
    struct analysis *analysis = recording ? analysis_open(recording, NULL) : NULL;
    char line[256];

    while (analysis && fgets(line, sizeof line, stdin)) {
        char *cursor = line;
        uint64_t fields[5];
        json_t *bytes = json_array();

        for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
            fields[i] = strtoull(cursor, &cursor, 0);
        for (uint64_t i = 0; i < fields[4]; i++)
            json_array_append_new(bytes, list_sources(analysis,
                                                      (struct call_id){(int)fields[0], fields[1]},
                                                      fields[2], fields[3] + i));
        json_dumpf(bytes, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(bytes);
    }
    return !analysis;
}
