/* rrmpi manual TEMPLATE: copies it, filling in the lines "@command NAME" and "@settings". */
#include "cli/manual.h"

#include <sys/wait.h>
#include <unistd.h>

#include "common/settings.h"

static void print_paragraph(const char *indent, const char *text)
{
    fputs(indent, stdout);
    for (const char *cursor = text; *cursor; cursor++) {
        if (strchr("*_\\", *cursor) || (cursor == text && strchr("-.#[|:", *cursor)))
            putchar('\\');
        putchar(*cursor);
    }
    fputs("\n\n", stdout);
}

void manual_print_command(const char *name, const char *operands, const char *summary,
                          const struct option_spec *options)
{
    printf("## rrmpi %s [OPTIONS] %s\n\n", name, operands);
    print_paragraph("", summary);
    for (const struct option_spec *option = options; option->name; option++) {
        if (!option->help)
            continue;
        if (option->letter)
            printf("*-%c*, ", option->letter);
        printf(option->argument ? "*--%s* _%s_\n" : "*--%s*\n", option->name, option->argument);
        print_paragraph("\t", option->help);
    }
}

static void print_settings(void)
{
    for (int id = 0; id < SETTING_COUNT; id++) {
        char choices[64];

        setting_list_choices(id, ~0U, choices, sizeof choices);
        printf("*%s*%s%s\n", settings[id].name, *choices ? ": " : "", choices);
        print_paragraph("\t", settings[id].help);
    }
}

static void print_command(char *name)
{
    int status = -1;

    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0)
        describe_command(name);
    if (waitpid(pid, &status, 0) < 0 || status != 0)
        die("cannot describe the command %s.", name);
}

int run_manual_command(int argc, char **argv)
{
    FILE *template = argc == 2 ? fopen(argv[1], "re") : NULL;
    char line[1024], name[32];

    if (!template)
        die_usage("give the template of a man page.");
    /* A child's exit would move the file's position back to where the buffer has been read to. */
    setvbuf(template, NULL, _IONBF, 0);
    while (fgets(line, sizeof line, template)) {
        if (sscanf(line, "@command %31s", name) == 1)
            print_command(name);
        else if (strcmp(line, "@settings\n") == 0)
            print_settings();
        else
            fputs(line, stdout);
    }
    fclose(template);
    return EXIT_SUCCESS;
}
