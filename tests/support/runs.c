#include "tests/support/runs.h"

#include "base/json.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

sn_module *tiny_lm(void)
{
    return randomised(sn_lm_new(
        cx, &(sn_lm_opts){
                .layers = 2, .width = 16, .heads = 2, .seq = 16, .vocab = 128, .dropout = 0.1}));
}

sn_trainer *lm_trainer(sn_trainer_opts o, int64_t samples)
{
    if (!o.model)
        o.model = tiny_lm();
    if (!o.optim)
        o.optim = sn_adamw_new(cx, o.model, &(sn_adamw_opts){.rate = 0.01, .weight_decay = 0.1});
    int64_t seq = sn_dict_int(cx, sn_module_config(cx, o.model), "seq");
    if (!o.data)
        o.data = sn_data_open(cx, write_corpus("train.txt", samples * seq + 1),
                              &(sn_data_opts){.seq = seq});
    if (!o.val)
        o.val = sn_data_open(cx, write_corpus("val.txt", 3 * seq), &(sn_data_opts){.seq = seq});
    return sn_trainer_new(cx, &o);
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

static sn_tensor *scripted_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                                double *weight, sn_dict *sums)
{
    (void)batch, (void)weight, (void)sums;
    const script *s = state;
    bool training = sn_set_training(c, false);
    sn_set_training(c, training);
    return training
               ? sn_sum(c, sn_mul(c, sn_module_param(c, model, "w"), VECTOR(3, 4)), SN_ALL_AXES,
                        false)
               : sn_scalar(c, s->scores[sn_trainer_progress(s->trainer, SN_PROGRESS_STEP) - 1]);
}

sn_trainer *scripted_trainer(sn_trainer_opts o, const double *scores)
{
    script *s = sn_alloc(cx, sizeof *s, NULL);
    sn_dict *rows = sn_dict_new(cx);
    sn_dict_set_tensor(cx, rows, "x", sn_zeros(cx, SN_DIMS(3)));
    o.model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_param_new(cx, o.model, "w", SN_DIMS(2), NULL);
    o.optim = sn_sgd_new(cx, o.model, NULL);
    o.data = o.val = sn_data_rows(cx, rows);
    o.batch = o.val_samples = 1;
    o.loss = scripted_loss;
    o.loss_state = s;
    *s = (script){scores, sn_trainer_new(cx, &o)};
    sn_trainer_add(cx, s->trainer, sn_validate_every_new(cx, 1));
    return s->trainer;
}

static void record(sn_ctx *c, void *records, int64_t step, const sn_dict *metrics)
{
    for (int64_t i = 0; i < sn_dict_count(metrics); i++) {
        const char *name = sn_dict_name(metrics, i);
        sn_dict_set_real(c, records, sn_format(c, "%s@%" PRId64, name, step),
                         sn_dict_real(c, metrics, name));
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
    sn_buffer *kept = sn_buffer_new(cx);
    const char *text = read_file(sn_path(cx, folder, "metrics.jsonl"))->text;
    for (const char *timing; (timing = strstr(text, "\"train/tokens_per_second\""));
         text = timing + strcspn(timing, ",}"))
        sn_append_bytes(cx, kept, text, timing - text);
    sn_append(cx, kept, "%s", text);
    return kept->text;
}

static char **add_words(char **words, const char *line)
{
    for (; line && *(line += strspn(line, " ")); line += strcspn(line, " ")) {
        const char *word = sn_format(cx, "%.*s", (int)strcspn(line, " "), line);
        *words++ = (char *)(*word == '@' ? scratch(word + 1) : word);
    }
    return words;
}

int start_program(const char *program, const char *line)
{
    char *words[80] = {0}, **next = add_words(words, *program == '/' ? NULL : getenv("EMULATOR"));
    *next++ = (char *)(*program == '/' ? program : sn_path(cx, BUILD_DIR, program));
    add_words(next, line);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, scratch("stdout"), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    posix_spawn_file_actions_addopen(&actions, 2, scratch("stderr"), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
    pid_t process = 0;
    int failed = posix_spawnp(&process, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    expect(!failed);
    return process;
}

outcome await_program(int process)
{
    int status = 0;
    expect(waitpid(process, &status, 0) == process);
    return (outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
                     read_file(scratch("stdout"))->text, read_file(scratch("stderr"))->text};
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

const char *field(outcome result, const char *key)
{
    if (count_of(result.out, "\n") != 1)
        FAIL("no one line of JSON in \"%s\"; stderr has \"%s\"", result.out, result.err);
    const json_t *value =
        json_object_get(sn_json_parse(cx, result.out, (int64_t)strlen(result.out)), key);
    expect(value != NULL);
    return sn_json_canonical(cx, value);
}
