/* rrmpi timeline: writes the job's calls and messages in the format of the file's extension. */

#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/timeline/model.h"
#include "recording/protection.h"

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');

    return dot && strcasecmp(dot, extension) == 0;
}

/* Exits unless writing to `path` leaves every recording intact. `input` is DIR, or NULL. */
static void prepare_output(const char *path, const char *input)
{
    g_autofree char *resolved = realpath(path, NULL),
                    *resolved_input = input ? realpath(input, NULL) : NULL;
    GError *error = NULL;
    struct stat file;

    check_output_path(path, &error);
    die_on_error(error);
    if (resolved && g_strcmp0(resolved, resolved_input) == 0)
        die("%s is the recording, and rrmpi never overwrites one. Give -o another name.", path);
    /* Another name of the file may be in a recording. */
    if (resolved && stat(resolved, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink > 1 &&
        unlink(resolved) != 0)
        die("cannot replace %s: %m.", path);
}

static void write_file(struct timeline_model *model, const char *path,
                       void (*write_model)(struct timeline_model *model, FILE *out))
{
    FILE *out = fopen(path, "we");

    if (out)
        write_model(model, out);
    if (!out || ferror(out) || fclose(out) != 0)
        die("cannot write %s: %m.", path);
}

int run_timeline_command(int argc, char **argv)
{
    const char *path = NULL;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_DIRECTORY,
        (struct option_spec[]){
            {"output", 'o', "FILE", "NAME.html, NAME.json (Perfetto) or NAME.otf2", .text = &path},
            {0},
        });

    if (!path)
        die_usage("name the file to write with -o: NAME.html, NAME.json (Perfetto) or NAME.otf2.");
    bool is_html = has_extension(path, ".html") || has_extension(path, ".htm");
    bool is_otf2 = has_extension(path, ".otf2");
    if (!is_html && !is_otf2 && !has_extension(path, ".json"))
        die_usage("'%s' does not end in .html, .json or .otf2, which choose the format.", path);

    struct recording *recording = open_recording_or_die(line.directory, NULL);
    const char *recording_path = line.directory ? line.directory : recording->directory;
    g_autofree char *absolute_path = realpath(recording_path, NULL);
    struct timeline_model model =
        model_create(recording, absolute_path ? absolute_path : recording_path);
    prepare_output(path, line.directory);
    if (is_otf2)
        otf2_write(&model, path);
    else
        write_file(&model, path, is_html ? page_write : perfetto_write);
    return EXIT_SUCCESS;
}
