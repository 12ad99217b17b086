#include "base/os.h"
#include "base/utf8.h"
#include "cli/cli.h"
#include "cli/launch.h"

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
    fprintf(stream,
            "\nexample: %s\n`sennit COMMAND --help` lists a command's flags, and `sennit "
            "--version` the build.\n",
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

static const char *flags_text(sn_ctx *cx, const args *a)
{
    sn_buffer *text = begin_json(cx);
    for (int64_t i = 0; i < sn_dict_count(a->values); i++)
        if (sn_name_index(SN_NAMES("threads", "out", "val", "init", "config", "resume-from"),
                          sn_dict_name(a->values, i)) < 0)
            put_raw(cx, text, sn_dict_name(a->values, i),
                    value_text(cx, a->values, sn_dict_name(a->values, i)));
    return text ? text->text : "";
}

/* Whatever went wrong on one rank so far is carried into the join, so that all hear of it. */
static sn_ctx *working_context(sn_ctx *outer, args *a)
{
    int64_t tensor_ranks = sn_int_or(int_of(outer, a, "tensor-parallel"), 1);
    if (tensor_ranks > 1 && (LAUNCHED_RANKS < 2 || !a->command->ranked))
        misuse(outer, a,
               a->command->ranked
                   ? "--tensor-parallel needs several ranks; start the command with mpirun"
                   : "this command runs on one rank");
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = int_of(outer, a, "threads"),
                                           .kernels = text_of(outer, a, "kernels")});
    a->misused |= !sn_ok(cx);
    sn_fail(outer, sn_error(cx), "%s", sn_error_message(cx));
    sn_error_clear(cx);
    sn_comm *world = LAUNCHED_RANKS > 1 ? start_ranks(cx) : NULL;
    sn_fail(cx, sn_error(outer), "%s", sn_error_message(outer));
    if (world && a->command->ranked && sn_join_ranks(cx, world, tensor_ranks) == SN_OK)
        sn_agree_on(cx, "their flags",
                    flags_text(cx, a)); /* but for paths, which may differ by host */
    a->values = sn_dict_under(cx, a->values, "");
    return cx;
}

/* The flags choose how the working context is made, so they are read in one of their own. */
static int run(const command *c, int count, char **words)
{
    sn_ctx *outer = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    args a = {.command = c};
    parse_args(outer, &a, count, words);
    sn_ctx *cx = working_context(outer, &a);
    int status = 0;
    if (sn_ok(cx) && is_given(&a, "help"))
        print_help(c);
    else if (sn_ok(cx) && (c->ranked || LAUNCHED_RANK == 0))
        status = c->run(cx, &a);
    if (is_given(&a, "profile") && !is_given(&a, "help"))
        sn_profile_end(cx, stderr);
    sn_agree(cx);
    status = report(cx, &a, status);
    sn_ctx_free(cx);
    sn_ctx_free(outer);
    if (LAUNCHED_RANKS > 1)
        end_ranks();
    return status;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a file that grows too large is then an error like any other */
    if (LAUNCHED_RANKS > 1 && LAUNCHED_RANK > 0 &&
        (!freopen("/dev/null", "w", stdout) || !freopen("/dev/null", "w", stderr)))
        return EXIT_FAILED; /* rank 0 speaks for all */
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        printf("sennit %s\nkernels: %s\nBLAS: %s\nMPI: %s\n", sn_version(), sn_kernels_available(0),
               sn_blas_version(), mpi_version());
        return 0;
    }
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
