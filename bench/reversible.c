/* reversible FOLDER [--full] [TEXT]: plain and reversible models side by side. It prints tables,
 * and writes reversible.json and SVG plots in FOLDER. */
#include "base/json.h"
#include "base/temp_file.h"
#include "bench/measure.h"
#include "cli/report/chart.h"

#include <math.h>
#include <string.h>

#define MOST_POINTS 8
#define SIZES(...) ((const int64_t[]){__VA_ARGS__, 0})

typedef struct variant {
    const char *name;
    sn_attention_kind attention;
    sn_residual residual;
    sn_memory_mode activations;
} variant;

enum {
    STORED,
    RECOMPUTED,
    REVERSIBLE,
    SWEPT = 6,
    WINDOW_ONLY = SWEPT
};

static const variant variants[] = {
    {"Linformer, stored", SN_ATTENTION_LINFORMER, SN_RESIDUAL_PLAIN, SN_MEMORY_STORE},
    {"Linformer, recomputed", SN_ATTENTION_LINFORMER, SN_RESIDUAL_PLAIN, SN_MEMORY_RECOMPUTE},
    {"Linformer, reversible", SN_ATTENTION_LINFORMER, SN_RESIDUAL_REVERSIBLE, SN_MEMORY_REBUILD},
    {"softmax, stored", SN_ATTENTION_SOFTMAX, SN_RESIDUAL_PLAIN, SN_MEMORY_STORE},
    {"softmax, recomputed", SN_ATTENTION_SOFTMAX, SN_RESIDUAL_PLAIN, SN_MEMORY_RECOMPUTE},
    {"softmax, reversible", SN_ATTENTION_SOFTMAX, SN_RESIDUAL_REVERSIBLE, SN_MEMORY_REBUILD},
    {"window only, reversible", SN_ATTENTION_CHUNKED, SN_RESIDUAL_REVERSIBLE, SN_MEMORY_REBUILD},
};

typedef struct bench {
    sn_ctx *cx;
    const char *folder;
    bool full;
    sn_buffer *json;
} bench;

static trial trial_of(const bench *b, const variant *v, int64_t layers, int64_t seq, int64_t batch)
{
    return (trial){
        .name = v->name,
        .batch = batch,
        .activations = v->activations,
        .seconds = b->full ? 3 : 0.5,
        .warmup = 1,
        .model = {.layers = layers,
                  .width = 128,
                  .heads = 4,
                  .seq = seq,
                  .vocab = 256,
                  .attention = v->attention,
                  .residual = v->residual},
    };
}

static figures record(bench *b, const char *part, trial t)
{
    figures f = measure(t);
    sn_append(
        b->cx, b->json,
        "%s\n{\"part\":\"%s\",\"model\":\"%s\",\"layers\":%" PRId64 ",\"length\":%" PRId64
        ",\"batch\":%" PRId64 ",\"seed\":%" PRIu64
        ",\"step_ms\":%.2f,\"tokens_per_second\":%.0f,\"activation_mib\":%.2f,\"resident_mib\":%.1f"
        ",\"parameters\":%" PRId64 ",\"projection_parameters\":%" PRId64 ",\"val_loss\":",
        b->json->length ? "," : "[", part, t.name, t.model.layers, t.model.seq, t.batch, t.seed,
        1e3 * f.step_seconds, (double)(t.batch * t.model.seq) / f.step_seconds, f.activation_mib,
        f.resident_mib, f.parameters, f.projections);
    sn_append_json_real(b->cx, b->json, t.text ? f.val_loss : NAN);
    sn_append(b->cx, b->json, "}");
    return f;
}

static void plot(const bench *b, const char *file, const char *title, const char *x_label,
                 point points[][MOST_POINTS], int64_t count, bool log_y)
{
    curve curves[SWEPT];
    for (int v = 0; v < SWEPT; v++)
        curves[v] = (curve){variants[v].name, points[v], count};
    sn_buffer *svg = sn_buffer_new(b->cx);
    append_chart(b->cx, svg,
                 &(chart){.title = title,
                          .x_label = x_label,
                          .curves = curves,
                          .count = SWEPT,
                          .log_x = true,
                          .log_y = log_y,
                          .from_zero = !log_y,
                          .standalone = true});
    if (svg)
        sn_write_whole(b->cx, sn_format(b->cx, "%s/%s-%s.svg", b->folder, x_label, file), svg->text,
                       svg->length);
}

/* Rows are printed as they are measured, which is the progress. */
static void sweep(bench *b, bool by_depth, const int64_t *sizes)
{
    const char *axis = by_depth ? "layers" : "length";
    point memory[SWEPT][MOST_POINTS], speed[SWEPT][MOST_POINTS];
    printf("\nBy %s, at width 128 and %s\n%6s  %-24s %9s %9s %15s %13s %11s %9s\n", axis,
           by_depth ? "4 x 256 tokens" : "4 layers, one sequence", axis, "model", "step ms",
           "tokens/s", "activation MiB", "resident MiB", "parameters", "E and F");
    int64_t count = 0;
    for (; sizes[count]; count++)
        for (int v = 0; v < SWEPT; v++) {
            trial t = by_depth ? trial_of(b, &variants[v], sizes[count], 256, 4)
                               : trial_of(b, &variants[v], 4, sizes[count], 1);
            figures f = record(b, axis, t);
            memory[v][count] = (point){(double)sizes[count], f.activation_mib};
            speed[v][count] =
                (point){(double)sizes[count], by_depth ? 1e3 * f.step_seconds / (double)sizes[count]
                                                       : (double)t.model.seq / f.step_seconds};
            printf("%6" PRId64 "  %-24s %9.1f %9.0f %15.1f %13.0f %11" PRId64 " %9" PRId64 "\n",
                   sizes[count], t.name, 1e3 * f.step_seconds,
                   (double)(t.batch * t.model.seq) / f.step_seconds, f.activation_mib,
                   f.resident_mib, f.parameters, f.projections);
        }
    plot(b, "memory", "Peak activations, MiB", axis, memory, count, true);
    plot(b, "speed", by_depth ? "Step time per layer, ms" : "Tokens per second", axis, speed, count,
         false);
    if (by_depth)
        printf("Reversible activations at %" PRId64 " layers over those at %" PRId64 ": %.3f\n",
               sizes[count - 1], sizes[0],
               memory[REVERSIBLE][count - 1].y / memory[REVERSIBLE][0].y);
}

/* The median of rounds in which the two alternate. */
static double time_ratio(bench *b, trial over, trial under, figures *last)
{
    double ratios[7];
    int rounds = b->full ? 7 : 3;
    for (int i = 0; i < rounds; i++) {
        double base = record(b, "reach", under).step_seconds;
        *last = record(b, "reach", over);
        ratios[i] = last->step_seconds / base;
    }
    return median(ratios, rounds);
}

static void reach(bench *b)
{
    figures f;
    trial rebuilt = workload("deep"), stored = rebuilt;
    rebuilt.name = "deep, reversible";
    rebuilt.model.residual = SN_RESIDUAL_REVERSIBLE;
    rebuilt.activations = SN_MEMORY_REBUILD;
    rebuilt.seconds = stored.seconds = 0;
    rebuilt.warmup = stored.warmup = 1;
    double cost = time_ratio(b, rebuilt, stored, &f);
    printf(
        "\nThe deep workload, reversible: %.0f MiB resident, and %.2f times a plain stored step\n",
        f.resident_mib, cost);

    trial usual = workload("long-linformer");
    usual.model.residual = SN_RESIDUAL_REVERSIBLE;
    usual.model.share_projections = true;
    usual.activations = SN_MEMORY_REBUILD;
    usual.seconds = 2;
    usual.warmup = 1;
    trial longest = usual;
    longest.model.seq = 131072;
    double base = record(b, "reach", usual).step_seconds;
    f = record(b, "reach", longest);
    printf("The long workload, reversible, with shared projections, at length 131,072: %.0f MiB "
           "resident,\n"
           "and %.2f times the time per token at 8,192\n",
           f.resident_mib, f.step_seconds / 16 / base);
}

static void quality(bench *b, const char *text)
{
    int64_t steps = b->full ? 1000 : 150, seeds = b->full ? 5 : 3;
    printf("\nValidation loss after %" PRId64 " steps of 4 layers on 6 x 128 bytes, over %" PRId64
           " seeds\n%-24s %7s %7s %7s %11s %9s\n",
           steps, seeds, "model", "median", "least", "most", "parameters", "E and F");
    for (const variant *v = variants; v <= &variants[WINDOW_ONLY]; v++) {
        if (v->activations == SN_MEMORY_RECOMPUTE)
            continue; /* it has the stored model's bits */
        trial t = trial_of(b, v, 4, 128, 6);
        t.text = text;
        t.steps = steps;
        double losses[5];
        figures f = {0};
        for (t.seed = 0; t.seed < (uint64_t)seeds; t.seed++)
            losses[t.seed] = (f = record(b, "quality", t)).val_loss;
        double middle = median(losses, seeds);
        printf("%-24s %7.3f %7.3f %7.3f %11" PRId64 " %9" PRId64 "\n", v->name, middle, losses[0],
               losses[seeds - 1], f.parameters, f.projections);
    }
}

int main(int argc, char **argv)
{
    bool full = argc > 2 && strcmp(argv[2], "--full") == 0;
    if (argc < 2 || argc > 3 + full)
        return fputs("usage: reversible FOLDER [--full] [TEXT]\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    bench b = {cx, argv[1], full, sn_buffer_new(cx)};
    const char *text = argv[2 + full];
    if (sn_make_folder(cx, b.folder) && (!text || sn_ids_open(cx, text, NULL))) {
        sweep(&b, true, full ? SIZES(2, 4, 8, 16, 32, 64, 96) : SIZES(2, 8, 32, 96));
        sweep(&b, false,
              full ? SIZES(256, 512, 1024, 2048, 4096, 8192, 16384)
                   : SIZES(256, 1024, 4096, 16384));
        reach(&b);
        if (text)
            quality(&b, text);
        else
            puts("\nGive a text, with DATA=file, to compare validation losses too.");
        sn_append(cx, b.json, "\n]\n");
        sn_write_whole(cx, sn_path(cx, b.folder, "reversible.json"), b.json->text, b.json->length);
    }
    sn_status status = sn_error(cx);
    fprintf(stderr, "%s\n",
            status ? sn_error_message(cx)
                   : sn_format(cx, "\nThe figures and plots are in %s.", b.folder));
    sn_ctx_free(cx);
    return status != SN_OK;
}
