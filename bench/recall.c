/* recall FOLDER FLAGS TEXT [TASK [MODEL]]: how far back each kind of attention recalls a fact. It
 * trains with the flags of `sennit train` in the file FLAGS, prints tables, and writes recall.json
 * and SVG plots in FOLDER. */
#include "base/hash.h"
#include "base/os.h"
#include "base/split.h"
#include "bench/facts.h"
#include "bench/program.h"
#include "cli/train/train.h"

#include <math.h>
#include <string.h>

#define USAGE "recall FOLDER FLAGS TEXT [passkey|pairs [softmax|window|positional|gated]]"
#define TRAINED_LENGTH 128
#define TRAINING_RECORDS 100000
#define TOKENS_PER_BATCH 4096
#define SEEDS 3
#define FIRST_SEED 201 /* the recipe was tuned on 0 to 9 */
#define MAX_POINTS 5
#define MAX_SWEEPS 2

typedef struct contender {
    const char *name;
    sn_attention_kind attention;
    int64_t longest; /* that it is asked at */
} contender;

static const contender contenders[] = {
    {.name = "softmax", .attention = SN_ATTENTION_SOFTMAX, .longest = 8192}, /* for its cost */
    {.name = "window", .attention = SN_ATTENTION_CHUNKED, .longest = 8192},
    {.name = "positional", .attention = SN_ATTENTION_LINFORMER, .longest = TRAINED_LENGTH},
    {.name = "gated", .attention = SN_ATTENTION_GATED, .longest = INT64_MAX},
};
#define CONTENDERS SN_LENGTH(contenders)

/* Tests along one axis. The list ends with one that has no records. */
typedef struct sweep {
    const char *axis; /* "length" or "pairs" */
    const char *title;
    fact_records tests[MAX_POINTS + 1];
} sweep;

typedef struct task {
    const char *name;
    int64_t fewest_pairs, most_pairs; /* in training */
    sweep sweeps[MAX_SWEEPS];
} task;

/* clang-format off */
#define TEST_OF(records, bytes, pairs) {.count = (records), .length = (bytes), .fewest_pairs = (pairs), .most_pairs = (pairs)}
#define BY_LENGTH(pairs) \
    {TEST_OF(400, 128, pairs), TEST_OF(200, 1024, pairs), TEST_OF(100, 8192, pairs), TEST_OF(100, 65536, pairs), TEST_OF(20, 1048576, pairs)}
#define BY_PAIRS \
    {TEST_OF(400, 128, 2), TEST_OF(400, 128, 4), TEST_OF(400, 128, 8), TEST_OF(400, 128, 16), TEST_OF(400, 128, 24)}

static const task tasks[] = {
    {.name = "passkey",
     .sweeps = {{.axis = "length", .title = "A 4-digit passkey, % recalled", .tests = BY_LENGTH(0)}}},
    {.name = "pairs", .fewest_pairs = 1, .most_pairs = 8,
     .sweeps = {{.axis = "length", .title = "One of 4 key-value pairs, % recalled", .tests = BY_LENGTH(4)},
                {.axis = "pairs", .title = "One of many pairs in 128 bytes, % recalled", .tests = BY_PAIRS}}},
};
/* clang-format on */

typedef struct benchmark {
    sn_ctx *cx;
    const char *folder;
    const sn_mapping *prose;
    sn_run_opts recipe;
    const char *only_contender; /* or NULL */
    json_t *results;            /* an object for each model and test so far */

    /* Of the present task, in percent; NaN where a contender was not asked. */
    double recalled[MAX_SWEEPS][CONTENDERS][MAX_POINTS][SEEDS];
} benchmark;

static sn_run_opts read_recipe(sn_ctx *cx, const char *path)
{
    static const command train = {
        .name = "train", .flags = train_flags, .options_size = sizeof(train_options)};
    const sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return (sn_run_opts){0};
    const char *text = sn_format(cx, "%.*s", (int)file->size, file->bytes);
    const char *line = sn_split_names(cx, text, '\n')[0];
    const char *const *words = sn_split_names(cx, line ? line : "", ' ');
    int count = 0;
    while (words[count])
        count++;
    args call = {.command = &train};
    parse_args(cx, &call, count, (char **)words);
    return sn_ok(cx) ? ((const train_options *)call.options)->run : (sn_run_opts){0};
}

static const char *scratch_path(const benchmark *bench, const char *name)
{
    return sn_format(bench->cx, "%s/scratch/%s", bench->folder, name);
}

/* The recipe, with another kind of attention. */
static sn_run_opts options_for(const benchmark *bench, const contender *kind)
{
    sn_run_opts opts = bench->recipe;
    opts.attention = kind->attention;
    opts.seq = TRAINED_LENGTH;
    if (kind->attention == SN_ATTENTION_SOFTMAX)
        opts.window = 0;
    if (kind->attention == SN_ATTENTION_SOFTMAX || kind->attention == SN_ATTENTION_CHUNKED)
        opts.rank = 0;
    return opts;
}

/* Returns the path of the last checkpoint. */
static const char *train(const benchmark *bench, const task *job, const contender *kind,
                         int64_t seed)
{
    sn_ctx *cx = bench->cx;
    sn_run_opts opts = options_for(bench, kind);
    opts.data = scratch_path(bench, "train.jsonl");
    opts.out = scratch_path(bench, sn_format(cx, "%s-%s-%" PRId64, job->name, kind->name, seed));
    opts.seed = seed;
    fact_records records = {.count = TRAINING_RECORDS,
                            .length = TRAINED_LENGTH,
                            .fewest_pairs = job->fewest_pairs,
                            .most_pairs = job->most_pairs,
                            .has_decoys = true,
                            .seed = sn_hash_text((uint64_t)seed, "train")};
    write_fact_records(cx, opts.data, bench->prose, records);

    double began = sn_seconds();
    sn_trainer *trainer = sn_run_trainer(cx, sn_run_new(cx, &opts));
    if (sn_trainer_fit(cx, trainer) == SN_OK)
        printf("%s, %s, seed %" PRId64 ": %s, trained in %.0f s\n", job->name, kind->name, seed,
               sn_counted(cx, sn_module_size(cx, sn_trainer_model(trainer)), "parameter"),
               sn_seconds() - began);
    fflush(stdout);
    return sn_path(cx, opts.out, SN_LAST_CHECKPOINT);
}

/* The percentage of new records that are answered exactly, as `sennit eval --seq` finds it. */
static double recall_of(const benchmark *bench, const char *checkpoint, fact_records test)
{
    sn_ctx *cx = bench->cx;
    sn_scope scope = sn_scope_open(cx);
    const char *path = scratch_path(bench, "test.jsonl");
    write_fact_records(cx, path, bench->prose, test);
    sn_module *model = sn_lm_open(cx, checkpoint, &(sn_lm_open_opts){.seq = test.length});
    sn_data *data = sn_lm_data_open(cx, model, path, NULL);
    sn_evaluate_opts opts = {.batch = sn_ceil_div(TOKENS_PER_BATCH, test.length)};
    double share = sn_dict_real(cx, sn_evaluate(cx, model, data, &opts), "exact_match");
    sn_scope_close(cx, scope);
    return 100 * share;
}

static void record(const benchmark *bench, const task *job, const contender *kind, int64_t seed,
                   fact_records test, double recalled)
{
    sn_ctx *cx = bench->cx;
    json_t *row = sn_json_append(cx, bench->results, json_object());
    sn_json_set(cx, row, "task", sn_json_string(cx, job->name));
    sn_json_set(cx, row, "model", sn_json_string(cx, kind->name));
    sn_json_set(cx, row, "seed", json_integer(seed));
    sn_json_set(cx, row, "length", json_integer(test.length));
    sn_json_set(cx, row, "pairs", json_integer(test.most_pairs));
    sn_json_set(cx, row, "records", json_integer(test.count));
    sn_json_set(cx, row, "percent", rounded_json(recalled, 2));
}

static void train_and_test(benchmark *bench, const task *job, int which, int round)
{
    const contender *kind = &contenders[which];
    int64_t seed = FIRST_SEED + round;
    bool is_chosen = !bench->only_contender || strcmp(bench->only_contender, kind->name) == 0;
    sn_scope scope = sn_scope_open(bench->cx);
    const char *checkpoint = is_chosen ? train(bench, job, kind, seed) : NULL;
    for (int s = 0; s < MAX_SWEEPS; s++) {
        for (int i = 0; job->sweeps[s].tests[i].count > 0; i++) {
            fact_records test = job->sweeps[s].tests[i];
            test.seed = sn_hash(sn_hash_text((uint64_t)seed, "test"), (uint64_t)test.length);
            double recalled = NAN;
            if (is_chosen && test.length <= kind->longest) {
                recalled = recall_of(bench, checkpoint, test);
                record(bench, job, kind, seed, test, recalled);
            }
            bench->recalled[s][which][i][round] = recalled;
        }
    }
    sn_scope_close(bench->cx, scope);
}

static int64_t place_on_axis(const sweep *swept, int i)
{
    bool by_length = strcmp(swept->axis, "length") == 0;
    return by_length ? swept->tests[i].length : swept->tests[i].most_pairs;
}

/* recalled: [SEEDS] */
static const char *cell_text(sn_ctx *cx, const double *recalled)
{
    if (isnan(recalled[0]))
        return "";
    sn_buffer *text = sn_buffer_new(cx);
    for (int round = 0; round < SEEDS; round++)
        sn_append(cx, text, "%s%.0f", round > 0 ? ", " : "", recalled[round]);
    return text ? text->text : "";
}

static void print_table(const benchmark *bench, const sweep *swept, int s)
{
    printf("\n%s, for each seed\n%-10s", swept->title, swept->axis);
    for (int i = 0; swept->tests[i].count > 0; i++)
        printf(" %14s", sn_count_text(bench->cx, place_on_axis(swept, i)));
    for (int which = 0; which < CONTENDERS; which++) {
        printf("\n%-10s", contenders[which].name);
        for (int i = 0; swept->tests[i].count > 0; i++)
            printf(" %14s", cell_text(bench->cx, bench->recalled[s][which][i]));
    }
    printf("\n\n");
}

/* It shows the mean over the seeds. */
static void plot_sweep(const benchmark *bench, const task *job, int s)
{
    const sweep *swept = &job->sweeps[s];
    point points[CONTENDERS][MAX_POINTS];
    curve curves[CONTENDERS];
    for (int which = 0; which < CONTENDERS; which++) {
        curves[which] = (curve){.name = contenders[which].name, .points = points[which]};
        for (int i = 0; swept->tests[i].count > 0; i++) {
            double mean = 0;
            for (int round = 0; round < SEEDS; round++)
                mean += bench->recalled[s][which][i][round] / SEEDS;
            points[which][i] = (point){.x = (double)place_on_axis(swept, i), .y = mean};
            curves[which].count++;
        }
    }
    chart plot = {.title = swept->title,
                  .x_label = swept->axis,
                  .curves = curves,
                  .count = CONTENDERS,
                  .log_x = true,
                  .from_zero = true};
    sn_ctx *cx = bench->cx;
    write_chart(cx, sn_format(cx, "%s/%s-by-%s.svg", bench->folder, job->name, swept->axis), plot);
}

static void run_task(benchmark *bench, const task *job)
{
    for (int which = 0; which < CONTENDERS; which++)
        for (int round = 0; round < SEEDS; round++)
            train_and_test(bench, job, which, round);
    for (int s = 0; s < MAX_SWEEPS && job->sweeps[s].axis && sn_ok(bench->cx); s++) {
        print_table(bench, &job->sweeps[s], s);
        plot_sweep(bench, job, s);
    }
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc > 6)
        exit_with_usage(USAGE);
    const char *only_task = argc > 4 ? argv[4] : NULL;
    sn_ctx *cx = sn_ctx_new(NULL);
    benchmark bench = {.cx = cx, .folder = argv[1], .only_contender = argc > 5 ? argv[5] : NULL};
    bench.recipe = read_recipe(cx, argv[2]);
    bench.prose = sn_map_path(cx, argv[3]);
    bench.results = sn_json_root(cx, json_array());
    if (bench.prose && bench.prose->size == 0)
        sn_fail(cx, SN_ERR_SHAPE, "%s is empty", argv[3]);
    sn_make_folder(cx, scratch_path(&bench, ""));

    for (int i = 0; i < SN_LENGTH(tasks) && sn_ok(cx); i++)
        if (!only_task || strcmp(only_task, tasks[i].name) == 0)
            run_task(&bench, &tasks[i]);
    if (sn_ok(cx) && json_array_size(bench.results) == 0)
        exit_with_usage(USAGE);
    sn_json_write(cx, sn_path(cx, bench.folder, "recall.json"), bench.results);
    if (sn_ok(cx))
        fprintf(stderr, "The figures and plots are in %s.\n", bench.folder);
    return finish(cx);
}
