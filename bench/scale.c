/* scale FOLDER: does cost grow no faster than the job? Each is run at one size and at ten times it.
 */
#include "base/hash.h"
#include "base/os.h"
#include "base/quota.h"
#include "base/strings.h"
#include "base/temp_file.h"
#include "bench/measure.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TOKENIZED "tests/fixtures/hub/gpt2"

static const char *folder;

/* Lines of made-up words, each between `before` and `after`. */
static const char *write_lines(sn_ctx *cx, const char *name, int64_t count, const char *before,
                               const char *after)
{
    const char *path = sn_path(cx, folder, name);
    sn_temp_file *draft = sn_temp_file_new(cx, path);
    sn_buffer *text = sn_buffer_new(cx);
    for (int64_t line = 1; line <= count && sn_ok(cx); line++) {
        uint64_t word = sn_hash(0, (uint64_t)line) % 50000;
        sn_append(cx, text, "%sthe rope %" PRIx64 " holds a knot at sea, and %" PRIu64 " more%s\n",
                  before, word, word, after);
        if (line % 1000 == 0 && sn_temp_file_write(cx, draft, text->text, text->length))
            text->length = 0;
    }
    sn_temp_file_commit(cx, draft);
    return path;
}

/* Each returns when the part that counts began. */

static double corpus(sn_ctx *cx, int64_t lines)
{
    const char *path = write_lines(cx, "text", lines, "", "");
    double began = sn_seconds();
    sn_data_fingerprint(
        cx,
        sn_data_open(cx, path,
                     &(sn_data_opts){.seq = 64, .tokenizer = sn_tokenizer_open(cx, TOKENIZED)}));
    return began;
}

static double records(sn_ctx *cx, int64_t lines)
{
    const char *path = write_lines(cx, "records", lines, "{\"text\":\"", "\"}");
    double began = sn_seconds();
    sn_data_fingerprint(
        cx, sn_records_data(cx, sn_records_open(cx, sn_lm_open(cx, TOKENIZED, NULL), path, NULL), 0,
                            1));
    return began;
}

/* The second of two turns counts, since the first mostly waits for the system's fresh pages. */
static double graph(sn_ctx *cx, int64_t nodes)
{
    double began = 0;
    for (int turn = 0; turn < 2; turn++, sn_scope_close(cx, 0)) {
        began = sn_seconds();
        sn_tensor *x = sn_require_grad(cx, sn_scalar(cx, 1), true);
        sn_scope scope = sn_scope_open(cx);
        for (int64_t i = 0; i < nodes; i++)
            x = sn_scope_keep(cx, scope, sn_tanh(cx, x));
        sn_backward(cx, x, NULL);
    }
    return began;
}

static double run(sn_ctx *cx, int64_t steps)
{
    const char *path = write_lines(cx, "text", 1000, "", ""),
               *dir = sn_format(cx, "%s/run-%d", folder, (int)getpid());
    double began = sn_seconds();
    sn_module *model =
        sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 16, .heads = 2, .seq = 16});
    sn_data *data = sn_data_open(cx, path, &(sn_data_opts){.seq = 16});
    sn_trainer *t = sn_trainer_new(cx, &(sn_trainer_opts){.model = model,
                                                          .optim = sn_adamw_new(cx, model, NULL),
                                                          .data = data,
                                                          .val = data,
                                                          .val_samples = 8,
                                                          .steps = steps});
    sn_callback *callbacks[] = {
        sn_validate_every_new(cx, 500),
        sn_norm_tracker_new(cx, NULL),
        sn_jsonl_logger_new(cx, dir),
        sn_csv_logger_new(cx, dir),
        sn_tensorboard_logger_new(cx, dir),
        sn_model_checkpoint_new(cx,
                                &(sn_model_checkpoint_opts){.dir = dir, .monitor = "val/loss"})};
    for (int i = 0; i < SN_LENGTH(callbacks); i++)
        sn_trainer_add(cx, t, callbacks[i]);
    sn_trainer_fit(cx, t);
    return began;
}

/* In a process of its own, so that the peak is its own too. */
static void measure_job(double (*job)(sn_ctx *, int64_t), int64_t size)
{
    int status = 1;
    fflush(stdout);
    if (fork() == 0) {
        sn_ctx *cx = sn_ctx_new(NULL);
        double began = job(cx, size);
        printf(" %" PRId64 " | %.2f | %.0f |%s", size, sn_seconds() - began,
               (double)sn_peak_resident_bytes() / (1 << 20), sn_error_message(cx));
        exit(!sn_ok(cx));
    }
    if (wait(&status) < 0 || status != 0)
        exit(1);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return fputs("usage: scale FOLDER\n", stderr), 2;
    folder = argv[1];
    const struct {
        const char *name;
        double (*job)(sn_ctx *, int64_t);
        int64_t size;
    } jobs[] = {{"lines of text, tokenized", corpus, 400000},
                {"JSON records", records, 50000},
                {"nodes of a graph", graph, 100000},
                {"steps, all logged", run, 2000}};
    puts("| Job | Size | Seconds | MiB | Ten times | Seconds | MiB "
         "|\n|---|---|---|---|---|---|---|");
    for (int i = 0; i < SN_LENGTH(jobs); i++) {
        printf("| %s |", jobs[i].name);
        measure_job(jobs[i].job, jobs[i].size);
        measure_job(jobs[i].job, 10 * jobs[i].size);
        putchar('\n');
    }

    double ratios[5];
    trial fitting = workload("nano"), crowded = fitting;
    fitting.seconds = crowded.seconds = 1;
    crowded.threads = 4 * sn_usable_cores();
    for (int i = 0; i < SN_LENGTH(ratios); i++)
        ratios[i] = measure(crowded).step_seconds / measure(fitting).step_seconds;
    printf("\nWith four threads to a core, a nano step takes %.2f times as long.\n",
           median(ratios, SN_LENGTH(ratios)));
    return 0;
}
