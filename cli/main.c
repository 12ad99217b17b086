#include "base/os.h"
#include "cli/cli.h"

#include <signal.h>
#include <string.h>

static const command *const commands[] = {
    &train_command,  &eval_command,      &generate_command, &tokenize_command,
    &export_command, &causality_command, &inspect_command,  &report_command,
};

static void print_overview(FILE *stream)
{
    fputs("Sennit trains sequence models on CPUs.\n\nusage: sennit COMMAND [ARGUMENT...] "
          "[FLAG...]\n\n",
          stream);
    for (int i = 0; i < SN_LENGTH(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(stream, "\nexample: %s\n`sennit COMMAND --help` lists a command's flags.\n",
            train_command.example);
}

static const command *find_command(char *name)
{
    const char *names[SN_LENGTH(commands) + 1] = {0};
    for (int i = 0; i < SN_LENGTH(commands); i++)
        names[i] = commands[i]->name;
    int index = sn_name_index(names, name);
    if (index >= 0)
        return commands[index];
    sn_make_printable(name);
    fprintf(stderr, "sennit: there is no command \"%s\"; did you mean \"%s\"?\n", name,
            sn_nearest_name(names, name));
    return NULL;
}

static bool asks_for_help(const char *word)
{
    return sn_name_index(SN_NAMES("--help", "-h"), word) >= 0;
}

static int report(sn_ctx *cx, const args *a, int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        sn_file_error(cx, "standard output", "write");
    if (sn_ok(cx))
        return status;
    char message[1024];
    sn_print(message, sizeof message, "%s", sn_error_message(cx));
    sn_make_printable(message);
    fprintf(stderr, "%ssennit %s: %s\n", sn_terminal_width(stderr) ? "\033[K" : "",
            a->command->name, message);
    return a->misused ? EXIT_USAGE : EXIT_FAILED;
}

/* The flags choose how the working context is made, so they are read in one of their own. */
static int run(const command *c, int count, char **words)
{
    sn_ctx *outer = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    args a = {.command = c};
    if (parse_args(outer, &a, count, words) && is_given(&a, "help")) {
        print_help(c);
    } else if (sn_ok(outer)) {
        sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = int_of(outer, &a, "threads"),
                                               .kernels = text_of(outer, &a, "kernels")});
        a.misused = !sn_ok(cx);
        a.values = sn_dict_under(cx, a.values, "");
        int status = report(cx, &a, sn_ok(cx) ? c->run(cx, &a) : 0);
        sn_ctx_free(cx);
        sn_ctx_free(outer);
        return status;
    }
    int status = report(outer, &a, 0);
    sn_ctx_free(outer);
    return status;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a file that grows too large is then an error like any other */
    bool help = argc > 1 && (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0);
    if (argc < 2 || (help && argc == 2)) {
        print_overview(help ? stdout : stderr);
        return help ? 0 : EXIT_USAGE;
    }
    const command *c = find_command(argv[help ? 2 : 1]);
    if (c && help)
        print_help(c);
    return !c ? EXIT_USAGE : help ? 0 : run(c, argc - 2, argv + 2);
}
