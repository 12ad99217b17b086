/* The sennit command: finding the subcommand, giving it a context, and reporting how it ended. */
#include "base/os.h"
#include "base/utf8.h"
#include "base/workers.h"
#include "cli/cli.h"
#include "cli/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static const command *const commands[] = {
    &train_command,    &eval_command,      &generate_command, &chat_command,
    &classify_command, &embed_command,     &vocab_command,    &tokenize_command,
    &export_command,   &causality_command, &inspect_command,  &report_command,
};

static void print_overview(FILE *stream)
{
    fputs("Sennit trains sequence models on CPUs.\n\n", stream);
    fputs("usage: sennit COMMAND [ARGUMENT...] [FLAG...]\n\n", stream);
    for (int i = 0; i < SN_LENGTH(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(stream, "\nexample: %s\n", train_command.example);
    fputs("`sennit COMMAND --help` lists a command's flags, and `sennit --version` the build.\n",
          stream);
}

static void print_version(void)
{
    printf("sennit %s\nkernels: %s\nBLAS: %s\nMPI: %s\n", sn_version(), sn_kernels_available(0),
           sn_blas_version(), mpi_version());
}

static const command *find_command(const char *name)
{
    for (int i = 0; i < SN_LENGTH(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    }
    return NULL;
}

static void refuse_command(char *name)
{
    const char *names[SN_LENGTH(commands) + 1] = {0};
    for (int i = 0; i < SN_LENGTH(commands); i++)
        names[i] = commands[i]->name;
    sn_make_printable(name);
    const char *nearest = sn_nearest_name(names, name);
    fprintf(stderr, "sennit: there is no command \"%s\"; ", name);
    if (nearest)
        fprintf(stderr, "did you mean \"%s\"?\n", nearest);
    else
        fputs("`sennit --help` lists the commands\n", stderr);
}

/* Prints the error that is held, if any, and returns the exit status. */
static int conclude(sn_ctx *cx, const args *call, int status)
{
    /* What interrupts a run may be the end of its terminal, and it has been saved all the same. */
    bool output_lost = fflush(stdout) != 0 || ferror(stdout);
    if (output_lost && status != EXIT_INTERRUPTED)
        sn_file_error(cx, "standard output", "write");
    if (sn_ok(cx))
        return status;
    char message[1024];
    sn_print(message, sizeof message, "%s", sn_error_message(cx));
    sn_make_printable(message);
    if (sn_terminal_width(stderr) > 0)
        fputs(SN_CLEAR_TO_END, stderr); /* of a progress bar that the error cut short */
    fprintf(stderr, "sennit %s: %s\n", call->command->name, message);
    return call->misused ? EXIT_USAGE : EXIT_FAILED;
}

static void check_tensor_parallel(sn_ctx *cx, args *call)
{
    if (call->tensor_parallel <= 1)
        return;
    if (!call->command->ranked)
        misuse(cx, call, "this command runs on one rank");
    if (launched_ranks() < 2)
        misuse(cx, call, "--tensor-parallel needs several ranks; start the command with mpirun");
}

static void check_threads(sn_ctx *cx, args *call)
{
    if (call->threads > SN_MAX_THREADS)
        misuse(cx, call, "--threads must be at most %d", SN_MAX_THREADS);
}

static void check_kernels(sn_ctx *cx, args *call)
{
    if (!call->kernels)
        return;
    int count = 0;
    while (sn_kernels_available(count))
        count++;
    const char **usable = sn_array(cx, count + 1, sizeof *usable);
    if (!usable)
        return;
    for (int i = 0; i < count; i++)
        usable[i] = sn_kernels_available(i);
    usable[count] = NULL;
    if (sn_name_index(usable, call->kernels) < 0)
        misuse(cx, call, "--kernels takes %s on this processor, not \"%s\"",
               sn_join_names(cx, usable), call->kernels);
}

static void move_error(sn_ctx *to, sn_ctx *from)
{
    sn_fail(to, sn_error(from), "%s", sn_error_message(from));
    sn_error_clear(from);
}

/* Rank 0 speaks for all. If /dev/null cannot be opened, the others speak too. */
static void silence_other_ranks(void)
{
    if (own_rank() == 0)
        return;
    int nowhere = open("/dev/null", O_WRONLY);
    if (nowhere < 0)
        return;
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    close(nowhere);
}

/* The context that the flags ask for. An error in them is held back until the ranks have started,
 * and then carried into the join, so that all ranks hear of it. */
static sn_ctx *working_context(sn_ctx *parsing, args *call)
{
    sn_ctx_opts opts = {.threads = call->threads, .kernels = call->kernels, .notices = stderr};
    sn_ctx *cx = sn_ctx_new(&opts);
    if (!sn_ok(cx) && sn_error(cx) != SN_ERR_MEMORY)
        call->misused = true;
    move_error(parsing, cx);
    sn_comm *world = launched_ranks() > 1 ? start_ranks(cx) : NULL;
    silence_other_ranks();
    move_error(cx, parsing);

    if (world && call->command->ranked) {
        sn_join_ranks(cx, world, sn_int_or(call->tensor_parallel, 1));
        sn_agree_on(cx, "their flags", flags_text(cx, call));
    }
    return cx;
}

/* The flags choose how the working context is made, so they are read in one of their own. */
static int run_command(const command *which, int count, char **words)
{
    sn_ctx *parsing = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    args call = {.command = which};
    parse_args(parsing, &call, count, words);
    check_tensor_parallel(parsing, &call);
    check_threads(parsing, &call);
    check_kernels(parsing, &call);
    sn_ctx *cx = working_context(parsing, &call);

    int status = 0;
    bool takes_part = which->ranked || own_rank() == 0;
    if (sn_ok(cx) && call.help)
        print_help(cx, which);
    else if (sn_ok(cx) && takes_part)
        status = which->run(cx, &call);
    sn_agree(cx);
    status = conclude(cx, &call, status);

    sn_ctx_free(cx);
    sn_ctx_free(parsing);
    if (launched_ranks() > 1)
        end_ranks();
    return status;
}

/* The next file that anything opens would take the place of a closed stream. */
static bool open_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        bool closed = fcntl(stream, F_GETFD) < 0;
        if (closed && open("/dev/null", O_RDWR) != stream)
            return false;
    }
    return true;
}

static bool asks_for_help(const char *word)
{
    return sn_name_index(SN_NAMES("help", "--help", "-h"), word) >= 0;
}

/* Answers a command line that runs no command. `name` is the word that should name one, or NULL. */
static int answer_without_command(int argc, char **argv, char *name)
{
    silence_other_ranks();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        print_version();
        return 0;
    }
    if (!name) {
        print_overview(stdout);
        return 0;
    }
    refuse_command(name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (!open_closed_streams())
        return EXIT_FAILED;
    signal(SIGXFSZ, SIG_IGN); /* a file that grows too large is then an error like any other */
    if (argc < 2)
        return answer_without_command(argc, argv, NULL);
    bool help = asks_for_help(argv[1]);
    if (help && argc == 2)
        return answer_without_command(argc, argv, NULL);
    char *name = help ? argv[2] : argv[1];
    const command *which = find_command(name);
    if (!which)
        return answer_without_command(argc, argv, name);
    if (help)
        return run_command(which, 1, (char *[]){"--help", NULL});
    return run_command(which, argc - 2, argv + 2);
}
