/* scale FOLDER: does cost grow no faster than the job? Each job is run at one size and at ten times
 * that size, and then a step is timed with too many threads. */
#include "base/hash.h"
#include "base/os.h"
#include "base/quota.h"
#include "base/strings.h"
#include "base/temp_file.h"
#include "bench/measure.h"
#include "bench/program.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MODEL_WITH_TOKENIZER "tests/fixtures/hub/gpt2"
#define DISTINCT_LINES 50000
#define LINES_IN_A_WRITE 1000

static const char *folder;

/* Writes lines of made-up words, each between `before` and `after`, and returns the file's path.
 * It holds few at a time, so as not to add to the peak memory. `count` is in whole writes. */
static const char *write_lines(sn_ctx *cx, const char *name, int64_t count, const char *before,
                               const char *after)
{
    const char *path = sn_path(cx, folder, name);
    sn_temp_file *file = sn_temp_file_new(cx, path);
    sn_buffer *text = sn_buffer_new(cx);
    for (int64_t line = 1; line <= count && sn_ok(cx); line++) {
        uint64_t word = sn_hash(0, (uint64_t)line) % DISTINCT_LINES;
        sn_append(cx, text, "%sthe rope %" PRIx64 " holds a knot at sea, and %" PRIu64 " more%s\n",
                  before, word, word, after);
        if (line % LINES_IN_A_WRITE == 0) {
            sn_temp_file_write(cx, file, text->text, text->length);
            text->length = 0;
        }
    }
    sn_temp_file_commit(cx, file);
    return path;
}

/* Does a job of this size, and returns the seconds that the part which counts took. */
typedef double job_function(sn_ctx *cx, int64_t size);

static double tokenize_text(sn_ctx *cx, int64_t lines)
{
    const char *path = write_lines(cx, "text", lines, "", "");
    double began = sn_seconds();
    sn_data_opts opts = {.seq = 64, .tokenizer = sn_tokenizer_open(cx, MODEL_WITH_TOKENIZER)};
    sn_data_fingerprint(cx, sn_data_open(cx, path, &opts));
    return sn_seconds() - began;
}

static double read_records(sn_ctx *cx, int64_t lines)
{
    const char *path = write_lines(cx, "records", lines, "{\"text\":\"", "\"}");
    double began = sn_seconds();
    sn_module *model = sn_lm_open(cx, MODEL_WITH_TOKENIZER, NULL);
    sn_records *records = sn_records_open(cx, model, path, NULL);
    sn_data_fingerprint(cx, sn_records_data(cx, records, 0, 1));
    return sn_seconds() - began;
}

/* Builds a chain of so many nodes, runs it backwards, and frees it. */
static void run_chain(sn_ctx *cx, int64_t nodes)
{
    sn_scope outer = sn_scope_open(cx);
    sn_tensor *x = sn_require_grad(cx, sn_scalar(cx, 1), true);
    sn_scope inner = sn_scope_open(cx);
    for (int64_t i = 0; i < nodes; i++)
        x = sn_scope_keep(cx, inner, sn_tanh(cx, x));
    sn_backward(cx, x, NULL);
    sn_scope_close(cx, outer);
}

/* The second of two turns counts, since the first mostly waits for the system's fresh pages. */
static double differentiate_graph(sn_ctx *cx, int64_t nodes)
{
    run_chain(cx, nodes);
    double began = sn_seconds();
    run_chain(cx, nodes);
    return sn_seconds() - began;
}

static double train_and_log(sn_ctx *cx, int64_t steps)
{
    const char *path = write_lines(cx, "text", LINES_IN_A_WRITE, "", "");
    const char *run = sn_format(cx, "%s/run-%d", folder, (int)getpid());
    double began = sn_seconds();
    sn_lm_opts shape = {.layers = 1, .width = 16, .heads = 2, .seq = 16};
    sn_module *model = sn_lm_new(cx, &shape);
    sn_data *data = sn_data_open(cx, path, &(sn_data_opts){.seq = shape.seq});
    sn_trainer_opts opts = {
        .model = model,
        .optim = sn_adamw_new(cx, model, NULL),
        .data = data,
        .val = data,
        .val_samples = 8,
        .steps = steps,
    };
    sn_model_checkpoint_opts saving = {.dir = run, .monitor = "val/loss"};
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_trainer_add(cx, trainer, sn_validate_every_new(cx, 500));
    sn_trainer_add(cx, trainer, sn_norm_tracker_new(cx, NULL));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, run));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, run));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, run));
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &saving));
    sn_trainer_fit(cx, trainer);
    return sn_seconds() - began;
}

/* Prints three cells of the table. The job has a process of its own, so that the peak is its own
 * too. Ends the program if the job fails. */
static void measure_job(job_function *job, int64_t size)
{
    fflush(stdout);
    if (fork() == 0) {
        sn_ctx *cx = sn_ctx_new(NULL);
        double seconds = job(cx, size);
        double peak_mib = (double)sn_peak_resident_bytes() / BYTES_IN_MIB;
        printf(" %" PRId64 " | %.2f | %.0f |", size, seconds, peak_mib);
        exit(finish(cx));
    }
    int status = 0;
    if (wait(&status) < 0 || status != 0)
        exit(EXIT_FAILURE);
}

static void print_growth(void)
{
    static const struct {
        const char *name;
        job_function *run;
        int64_t size;
    } jobs[] = {
        {.name = "lines of text, tokenized", .run = tokenize_text, .size = 400000},
        {.name = "JSON records", .run = read_records, .size = 50000},
        {.name = "nodes of a graph", .run = differentiate_graph, .size = 100000},
        {.name = "steps, all logged", .run = train_and_log, .size = 2000},
    };
    puts("| Job | Size | Seconds | MiB | Ten times | Seconds | MiB |");
    puts("|---|---|---|---|---|---|---|");
    for (int i = 0; i < SN_LENGTH(jobs); i++) {
        printf("| %s |", jobs[i].name);
        measure_job(jobs[i].run, jobs[i].size);
        measure_job(jobs[i].run, 10 * jobs[i].size);
        putchar('\n');
    }
}

static void print_cost_of_crowding(void)
{
    trial fitting = workload("nano");
    fitting.seconds = 1;
    trial crowded = fitting;
    crowded.threads = 4 * sn_usable_cores();
    double ratios[5];
    for (int i = 0; i < SN_LENGTH(ratios); i++) {
        double crowded_seconds = measure(crowded).step_seconds;
        double fitting_seconds = measure(fitting).step_seconds;
        ratios[i] = crowded_seconds / fitting_seconds;
    }
    printf("\nWith four threads to a core, a nano step takes %.2f times as long.\n",
           median(ratios, SN_LENGTH(ratios)));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        exit_with_usage("scale FOLDER");
    folder = argv[1];
    print_growth();
    print_cost_of_crowding();
    return 0;
}
