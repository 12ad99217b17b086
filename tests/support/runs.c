/* Small runs, by the trainer or by the command, and what they report. */
#include "tests/support/runs.h"

#include "base/json.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_WORDS 80

sn_module *tiny_lm(void)
{
    sn_lm_opts opts = {
        .layers = 2, .width = 16, .heads = 2, .seq = 16, .vocab = 128, .dropout = 0.1};
    return randomised(sn_lm_new(cx, &opts));
}

sn_trainer *lm_trainer(sn_trainer_opts opts, int64_t samples)
{
    if (!opts.model)
        opts.model = tiny_lm();
    if (!opts.optim)
        opts.optim =
            sn_adamw_new(cx, opts.model, &(sn_adamw_opts){.rate = 0.01, .weight_decay = 0.1});
    int64_t seq = sn_dict_int(cx, sn_module_config(cx, opts.model), "seq");
    sn_data_opts windows = {.seq = seq};
    if (!opts.data)
        opts.data = sn_data_open(cx, write_corpus("train.txt", samples * seq + 1), &windows);
    if (!opts.val)
        opts.val = sn_data_open(cx, write_corpus("val.txt", 3 * seq), &windows);
    return sn_trainer_new(cx, &opts);
}

uint32_t weights_crc(const sn_trainer *trainer)
{
    expect_ok();
    return sn_dict_crc32(cx, sn_trainer_params(trainer));
}

typedef struct script {
    const double *scores;
    sn_trainer *trainer;
} script;

/* The validation rows are ones. On the others the gradient is always (3, 4), whose norm is 5. */
static sn_tensor *scripted_loss(sn_ctx *context, void *state, sn_module *model, sn_dict *batch,
                                double *weight, sn_dict *sums)
{
    (void)sums;
    if (largest(sn_dict_tensor(context, batch, "x")) == 0) {
        sn_tensor *terms = sn_mul(context, sn_module_param(context, model, "w"), VECTOR(3, 4));
        return sn_sum(context, terms, SN_ALL_AXES, false);
    }
    const script *plan = state;
    int64_t step = sn_trainer_progress(plan->trainer, SN_PROGRESS_STEP);
    if (isnan(plan->scores[step - 1]))
        *weight = 0;
    return sn_scalar(context, plan->scores[step - 1]);
}

static sn_data *three_rows_of(double value)
{
    sn_dict *rows = sn_dict_new(cx);
    sn_dict_set_tensor(cx, rows, "x", sn_full(cx, SN_DIMS(3), value));
    return sn_data_rows(cx, rows);
}

sn_trainer *scripted_trainer(sn_trainer_opts opts, const double *scores)
{
    script *plan = sn_alloc(cx, sizeof *plan, NULL);
    opts.model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_param_new(cx, opts.model, "w", SN_DIMS(2), NULL);
    opts.optim = sn_sgd_new(cx, opts.model, NULL);
    opts.data = three_rows_of(0);
    opts.val = three_rows_of(1);
    opts.batch = 1;
    opts.val_samples = 1;
    opts.loss = scripted_loss;
    opts.loss_state = plan;

    plan->scores = scores;
    plan->trainer = sn_trainer_new(cx, &opts);
    sn_trainer_add(cx, plan->trainer, sn_validate_every_new(cx, 1));
    return plan->trainer;
}

static void record(sn_ctx *context, void *records, int64_t step, const sn_dict *metrics)
{
    for (int64_t i = 0; i < sn_dict_count(metrics); i++) {
        const char *name = sn_dict_name(metrics, i);
        const char *key = sn_format(context, "%s@%" PRId64, name, step);
        sn_dict_set_real(context, records, key, sn_dict_real(context, metrics, name));
    }
}

sn_dict *record_metrics(sn_trainer *trainer)
{
    sn_dict *records = sn_dict_new(cx);
    sn_trainer_add(cx, trainer, sn_logger_new(cx, &(sn_logger_class){.log = record}, records));
    return records;
}

double recorded(const sn_dict *records, const char *metric, int64_t step)
{
    const char *key = sn_format(cx, "%s@%" PRId64, metric, step);
    return sn_dict_kind(records, key) ? sn_dict_real(cx, records, key) : NAN;
}

const char *timeless_log(const char *folder)
{
    const char *key = "\"train/tokens_per_second\"";
    const char *rest = read_file(sn_path(cx, folder, "metrics.jsonl"))->text;
    sn_buffer *kept = sn_buffer_new(cx);
    for (const char *timing = strstr(rest, key); timing; timing = strstr(rest, key)) {
        sn_append_bytes(cx, kept, rest, timing - rest);
        rest = timing + strcspn(timing, ",}");
    }
    sn_append(cx, kept, "%s", rest);
    return kept->text;
}

typedef struct command_line {
    char *words[MAX_WORDS + 1]; /* ends with NULL */
    int count;
} command_line;

static void add_word(command_line *command, const char *word)
{
    expect(command->count < MAX_WORDS);
    command->words[command->count++] = (char *)word;
}

/* `line` may be NULL. */
static void add_words(command_line *command, const char *line)
{
    if (!line)
        return;
    line += strspn(line, " ");
    while (*line != '\0') {
        int length = (int)strcspn(line, " ");
        const char *word = sn_format(cx, "%.*s", length, line);
        add_word(command, word[0] == '@' ? scratch(word + 1) : word);
        line += length;
        line += strspn(line, " ");
    }
}

int start_program_on(int input, const char *program, const char *line)
{
    command_line command = {0};
    if (program[0] == '/') {
        add_word(&command, program);
    } else {
        add_words(&command, getenv("EMULATOR"));
        add_word(&command, sn_path(cx, BUILD_DIR, program));
    }
    add_words(&command, line);

    const int flags = O_WRONLY | O_CREAT | O_TRUNC;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input != STDIN_FILENO)
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, scratch("stdout"), flags, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, scratch("stderr"), flags, 0600);

    /* A test that runs in the background ignores some signals, which the program must not. */
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

    pid_t process = 0;
    int error =
        posix_spawnp(&process, command.words[0], &actions, &attributes, command.words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    expect(error == 0);
    return process;
}

int start_program(const char *program, const char *line)
{
    return start_program_on(STDIN_FILENO, program, line);
}

outcome await_program(int process)
{
    int status = 0;
    expect(waitpid(process, &status, 0) == process);
    return (outcome){
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
        .out = read_file(scratch("stdout"))->text,
        .err = read_file(scratch("stderr"))->text,
    };
}

outcome run_with_input(const char *program, const char *line, const char *input)
{
    int ends[2];
    expect(pipe2(ends, O_CLOEXEC) == 0);
    expect(write(ends[1], input, strlen(input)) == (ssize_t)strlen(input));
    close(ends[1]);
    int process = start_program_on(ends[0], program, line);
    close(ends[0]);
    return await_program(process);
}

outcome sennit(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    sn_vprint(line, sizeof line, format, args);
    va_end(args);
    return await_program(start_program("sennit", line));
}

void expect_exit_at(const char *file, int line, outcome result, int status)
{
    if (result.status != status)
        fail_at(file, line, "the status is %d, not %d; stderr has \"%s\"", result.status, status,
                result.err);
}

static const json_t *json_field(outcome result, const char *key)
{
    if (count_of(result.out, "\n") != 1)
        FAIL("no one line of JSON in \"%s\"; stderr has \"%s\"", result.out, result.err);
    const json_t *object = sn_json_parse(cx, result.out, (int64_t)strlen(result.out));
    const json_t *value = json_object_get(object, key);
    if (!value)
        FAIL("\"%s\" is no field of %s", key, result.out);
    return value;
}

const char *field(outcome result, const char *key)
{
    return sn_json_canonical(cx, json_field(result, key));
}

double numeric_field(outcome result, const char *key)
{
    const json_t *value = json_field(result, key);
    if (!json_is_number(value))
        FAIL("\"%s\" is no number in %s", key, result.out);
    return json_number_value(value);
}
