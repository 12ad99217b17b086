/* reversible FOLDER [--full] [TEXT]: plain and reversible models side by side. It prints tables,
 * and writes reversible.json and SVG plots in FOLDER. */
#include "base/file.h"
#include "base/json.h"
#include "bench/measure.h"
#include "bench/program.h"

#include <string.h>

#define USAGE "reversible FOLDER [--full] [TEXT]"
#define MAX_SIZES 8
#define MAX_REPEATS 7

/* How much is measured. */
typedef struct effort {
    int64_t depths[MAX_SIZES]; /* each of these two lists ends with 0 */
    int64_t lengths[MAX_SIZES];
    double seconds; /* for each trial of a sweep */
    int rounds;     /* of the deep workload */
    int seeds;      /* for the validation loss */
    int64_t steps;  /* before it */
    int64_t batch;
} effort;

static const effort quick_effort = {
    .depths = {2, 8, 32, 96},
    .lengths = {256, 1024, 4096, 16384},
    .seconds = 0.5,
    .rounds = 3,
    .seeds = 3,
    .steps = 150,
    .batch = 6,
};

static const effort full_effort = {
    .depths = {2, 4, 8, 16, 32, 64, 96},
    .lengths = {256, 512, 1024, 2048, 4096, 8192, 16384},
    .seconds = 3,
    .rounds = MAX_REPEATS,
    .seeds = 3,
    .steps = 1000,
    .batch = 16,
};

typedef struct variant {
    const char *name;
    sn_attention_kind attention;
    sn_residual residual;
    sn_memory_mode activations;
} variant;

#define STORED .residual = SN_RESIDUAL_PLAIN, .activations = SN_MEMORY_STORE
#define RECOMPUTED .residual = SN_RESIDUAL_PLAIN, .activations = SN_MEMORY_RECOMPUTE
#define REVERSIBLE .residual = SN_RESIDUAL_REVERSIBLE, .activations = SN_MEMORY_REBUILD
#define STREAMED .residual = SN_RESIDUAL_REVERSIBLE, .activations = SN_MEMORY_STREAM

static const variant variants[] = {
    {.name = "Linformer, stored", .attention = SN_ATTENTION_LINFORMER, STORED},
    {.name = "Linformer, recomputed", .attention = SN_ATTENTION_LINFORMER, RECOMPUTED},
    {.name = "Linformer, reversible", .attention = SN_ATTENTION_LINFORMER, REVERSIBLE},
    {.name = "softmax, stored", .attention = SN_ATTENTION_SOFTMAX, STORED},
    {.name = "softmax, recomputed", .attention = SN_ATTENTION_SOFTMAX, RECOMPUTED},
    {.name = "softmax, reversible", .attention = SN_ATTENTION_SOFTMAX, REVERSIBLE},
    {.name = "gated, reversible", .attention = SN_ATTENTION_GATED, REVERSIBLE},
    {.name = "gated, streamed", .attention = SN_ATTENTION_GATED, STREAMED},
    {.name = "gated, stored", .attention = SN_ATTENTION_GATED, STORED},
    {.name = "window only, reversible", .attention = SN_ATTENTION_CHUNKED, REVERSIBLE},
};

enum {
    REVERSIBLE_LINFORMER = 2, /* places among the variants */
    REVERSIBLE_GATED = 6,
    STREAMED_GATED = 7,
    SWEPT_VARIANTS = 8, /* the others are only there for their loss */
};

typedef struct benchmark {
    sn_ctx *cx;
    const char *folder;
    const effort *effort;
    json_t *records; /* an object for each trial so far */
} benchmark;

static trial trial_of(const benchmark *bench, const variant *kind, int64_t layers, int64_t seq,
                      int64_t batch)
{
    return (trial){
        .name = kind->name,
        .batch = batch,
        .activations = kind->activations,
        .seconds = bench->effort->seconds,
        .warmup = 1,
        .model = {.layers = layers,
                  .width = 128,
                  .heads = 4,
                  .seq = seq,
                  .vocab = 256,
                  .attention = kind->attention,
                  .residual = kind->residual},
    };
}

static void add_record(const benchmark *bench, const char *part, trial plan, figures result)
{
    sn_ctx *cx = bench->cx;
    json_t *row = sn_json_append(cx, bench->records, json_object());
    sn_json_set(cx, row, "part", sn_json_string(cx, part));
    sn_json_set(cx, row, "model", sn_json_string(cx, plan.name));
    sn_json_set(cx, row, "layers", json_integer(plan.model.layers));
    sn_json_set(cx, row, "length", json_integer(plan.model.seq));
    sn_json_set(cx, row, "batch", json_integer(plan.batch));
    sn_json_set(cx, row, "seed", json_integer((json_int_t)plan.seed));
    sn_json_set(cx, row, "step_ms", rounded_json(1e3 * result.step_seconds, 2));
    sn_json_set(cx, row, "tokens_per_second", rounded_json(result.tokens_per_second, 0));
    sn_json_set(cx, row, "activation_mib", rounded_json(result.activation_mib, 2));
    sn_json_set(cx, row, "resident_mib", rounded_json(result.resident_mib, 1));
    sn_json_set(cx, row, "parameters", json_integer(result.parameters));
    sn_json_set(cx, row, "projection_parameters", json_integer(result.projections));
    sn_json_set(cx, row, "val_loss", plan.text ? sn_json_number(result.val_loss) : json_null());
}

/* Measures a trial, and adds it to the records as one of this part of the benchmark. */
static figures record(const benchmark *bench, const char *part, trial plan)
{
    figures result = measure(plan);
    add_record(bench, part, plan, result);
    return result;
}

/* The points of every variant along one axis of size. */
typedef struct sweep {
    const char *axis;
    point memory[SWEPT_VARIANTS][MAX_SIZES];
    point speed[SWEPT_VARIANTS][MAX_SIZES];
    int64_t count; /* of sizes */
} sweep;

static void print_sweep_heading(const char *axis, const char *fixed)
{
    printf("\nBy %s, at width 128 and %s\n", axis, fixed);
    printf("%6s  %-24s %9s %9s %15s %13s %11s %9s\n", axis, "model", "step ms", "tokens/s",
           "activation MiB", "resident MiB", "parameters", "E and F");
}

/* Rows are printed as they are measured, which is the progress. */
static figures record_row(const benchmark *bench, const char *axis, int64_t size, trial plan)
{
    figures result = record(bench, axis, plan);
    printf("%6" PRId64 "  %-24s %9.1f %9.0f %15.1f %13.0f %11" PRId64 " %9" PRId64 "\n", size,
           plan.name, 1e3 * result.step_seconds, result.tokens_per_second, result.activation_mib,
           result.resident_mib, result.parameters, result.projections);
    return result;
}

/* Writes FOLDER/<x_label>-<name>.svg, with a curve of `count` points for each variant. */
static void write_plot(const benchmark *bench, const char *name, chart plot,
                       point points[SWEPT_VARIANTS][MAX_SIZES], int64_t count)
{
    curve curves[SWEPT_VARIANTS];
    for (int v = 0; v < SWEPT_VARIANTS; v++)
        curves[v] = (curve){.name = variants[v].name, .points = points[v], .count = count};
    plot.curves = curves;
    plot.count = SWEPT_VARIANTS;
    plot.log_x = true;
    write_chart(bench->cx, sn_format(bench->cx, "%s/%s-%s.svg", bench->folder, plot.x_label, name),
                plot);
}

static void write_plots(const benchmark *bench, sweep *swept, const char *speed_title)
{
    chart memory = {.title = "Peak activations, MiB", .x_label = swept->axis, .log_y = true};
    chart speed = {.title = speed_title, .x_label = swept->axis, .from_zero = true};
    write_plot(bench, "memory", memory, swept->memory, swept->count);
    write_plot(bench, "speed", speed, swept->speed, swept->count);
}

static void sweep_depth(const benchmark *bench)
{
    const int64_t *depths = bench->effort->depths;
    sweep swept = {.axis = "layers"};
    print_sweep_heading(swept.axis, "4 x 256 tokens");
    for (int i = 0; depths[i] != 0; i++) {
        double layers = (double)depths[i];
        for (int v = 0; v < SWEPT_VARIANTS; v++) {
            trial plan = trial_of(bench, &variants[v], depths[i], 256, 4);
            figures result = record_row(bench, swept.axis, depths[i], plan);
            swept.memory[v][i] = (point){.x = layers, .y = result.activation_mib};
            swept.speed[v][i] = (point){.x = layers, .y = 1e3 * result.step_seconds / layers};
        }
        swept.count++;
    }
    write_plots(bench, &swept, "Step time per layer, ms");

    point shallowest = swept.memory[REVERSIBLE_LINFORMER][0];
    point deepest = swept.memory[REVERSIBLE_LINFORMER][swept.count - 1];
    printf("Reversible activations at %.0f layers over those at %.0f: %.3f\n", deepest.x,
           shallowest.x, deepest.y / shallowest.y);
}

static void sweep_length(const benchmark *bench)
{
    const int64_t *lengths = bench->effort->lengths;
    sweep swept = {.axis = "length"};
    print_sweep_heading(swept.axis, "4 layers, one sequence");
    for (int i = 0; lengths[i] != 0; i++) {
        double length = (double)lengths[i];
        for (int v = 0; v < SWEPT_VARIANTS; v++) {
            trial plan = trial_of(bench, &variants[v], 4, lengths[i], 1);
            figures result = record_row(bench, swept.axis, lengths[i], plan);
            swept.memory[v][i] = (point){.x = length, .y = result.activation_mib};
            swept.speed[v][i] = (point){.x = length, .y = result.tokens_per_second};
        }
        swept.count++;
    }
    write_plots(bench, &swept, "Tokens per second");
}

/* The time is the median ratio of rounds in which the two models alternate, a step each. */
static void compare_deep(const benchmark *bench)
{
    trial stored = workload("deep");
    stored.seconds = 0;
    stored.warmup = 1;
    trial rebuilt = stored;
    rebuilt.name = "deep, reversible";
    rebuilt.model.residual = SN_RESIDUAL_REVERSIBLE;
    rebuilt.activations = SN_MEMORY_REBUILD;

    double ratios[MAX_REPEATS];
    double resident_mib = 0;
    for (int round = 0; round < bench->effort->rounds; round++) {
        figures plain = record(bench, "reach", stored);
        figures reversible = record(bench, "reach", rebuilt);
        ratios[round] = reversible.step_seconds / plain.step_seconds;
        resident_mib = reversible.resident_mib;
    }
    printf("\nThe deep workload, reversible: %.0f MiB resident, ", resident_mib);
    printf("and %.2f times a plain stored step\n", median(ratios, bench->effort->rounds));
}

static void compare_long(const benchmark *bench)
{
    trial usual = workload("long-linformer");
    usual.model.residual = SN_RESIDUAL_REVERSIBLE;
    usual.model.share_projections = true;
    usual.activations = SN_MEMORY_REBUILD;
    usual.seconds = 2;
    usual.warmup = 1;
    trial longest = usual;
    longest.model.seq = 131072;

    figures at_usual = record(bench, "reach", usual);
    figures at_longest = record(bench, "reach", longest);
    double slowdown = at_usual.tokens_per_second / at_longest.tokens_per_second;
    printf("The long workload, reversible, with shared projections, at length 131,072: ");
    printf("%.0f MiB resident,\n", at_longest.resident_mib);
    printf("and %.2f times the time per token at 8,192\n", slowdown);
}

/* One streamed step, which takes turns with rebuilt ones. */
static void compare_million(const benchmark *bench)
{
    trial usual = trial_of(bench, &variants[REVERSIBLE_GATED], 4, 8192, 1);
    usual.seconds = 0;
    trial longest = trial_of(bench, &variants[STREAMED_GATED], 4, 1048576, 1);
    longest.warmup = 0;

    double usual_seconds;
    figures streamed = measure_in_turns(longest, usual, &usual_seconds);
    add_record(bench, "reach", longest, streamed);
    double usual_speed = (double)usual.model.seq / usual_seconds;
    printf("A gated model, streamed at length 1,048,576: %.1f s a step, %.0f MiB resident,\n",
           streamed.step_seconds, streamed.resident_mib);
    printf("and %.2f times the time per token of a rebuilt step at 8,192\n",
           usual_speed / streamed.tokens_per_second);
}

/* At the shape that `sennit train` takes by default; the median ratio of alternating rounds. */
static void compare_gated_step(const benchmark *bench)
{
    trial positional = trial_of(bench, &variants[REVERSIBLE_LINFORMER], 4, 128, 16);
    trial gated = trial_of(bench, &variants[REVERSIBLE_GATED], 4, 128, 16);
    double ratios[MAX_REPEATS];
    for (int round = 0; round < MAX_REPEATS; round++) {
        figures usual = record(bench, "gate", positional);
        ratios[round] = record(bench, "gate", gated).step_seconds / usual.step_seconds;
    }
    printf("A gated step on 16 x 128 tokens: %.2f times the default model's\n",
           median(ratios, MAX_REPEATS));
}

static void print_losses(const benchmark *bench, const variant *kind, const char *text)
{
    trial plan = trial_of(bench, kind, 4, 128, bench->effort->batch);
    plan.text = text;
    plan.steps = bench->effort->steps;
    int seeds = bench->effort->seeds;
    double losses[MAX_REPEATS] = {0};
    figures result = {0};
    for (int seed = 0; seed < seeds; seed++) {
        plan.seed = (uint64_t)seed;
        result = record(bench, "quality", plan);
        losses[seed] = result.val_loss;
    }
    double middle = median(losses, seeds); /* and now they are sorted */
    printf("%-24s %7.3f %7.3f %7.3f %11" PRId64 " %9" PRId64 "\n", kind->name, middle, losses[0],
           losses[seeds - 1], result.parameters, result.projections);
}

static void compare_losses(const benchmark *bench, const char *text)
{
    printf("\nValidation loss after %" PRId64 " steps of 4 layers on %" PRId64 " x 128 bytes, ",
           bench->effort->steps, bench->effort->batch);
    printf("over %d seeds\n", bench->effort->seeds);
    printf("%-24s %7s %7s %7s %11s %9s\n", "model", "median", "least", "most", "parameters",
           "E and F");
    for (int v = 0; v < SN_LENGTH(variants); v++) {
        sn_memory_mode mode = variants[v].activations;
        bool is_repeat_of_another = mode == SN_MEMORY_RECOMPUTE || mode == SN_MEMORY_STREAM;
        if (!is_repeat_of_another)
            print_losses(bench, &variants[v], text);
    }
}

/* `text` may be NULL. A bad folder or text fails at once, and not after minutes of measuring. */
static void run_benchmark(const benchmark *bench, const char *text)
{
    sn_ctx *cx = bench->cx;
    sn_make_folder(cx, bench->folder);
    if (text)
        sn_ids_open(cx, text, NULL);
    if (!sn_ok(cx))
        return;

    sweep_depth(bench);
    sweep_length(bench);
    compare_deep(bench);
    compare_long(bench);
    compare_million(bench);
    compare_gated_step(bench);
    if (text)
        compare_losses(bench, text);
    else
        puts("\nGive a text, with DATA=file, to compare validation losses too.");
    sn_json_write(cx, sn_path(cx, bench->folder, "reversible.json"), bench->records);
    if (sn_ok(cx))
        fprintf(stderr, "\nThe figures and plots are in %s.\n", bench->folder);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        exit_with_usage(USAGE);
    bool full = argc > 2 && strcmp(argv[2], "--full") == 0;
    int text_place = full ? 3 : 2;
    if (argc > text_place + 1)
        exit_with_usage(USAGE);

    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    benchmark bench = {
        .cx = cx,
        .folder = argv[1],
        .effort = full ? &full_effort : &quick_effort,
        .records = sn_json_root(cx, json_array()),
    };
    run_benchmark(&bench, argv[text_place]);
    return finish(cx);
}
