/* An upper bound on the disk that a run's checkpoints and logs take. For a small model the headers
 * and the logs outweigh the tensors, so they are counted entry by entry. */
#include "run/run.h"

#include "callbacks/validate_every.h"
#include "nn/layers.h"

#include <math.h>
#include <string.h>

#define BLOCK_BYTES 4096       /* to which a file's size is rounded up */
#define SPARE_CHECKPOINTS 3    /* the last, the sound one, and one that is being written */
#define DIVERGED_CHECKPOINTS 1 /* of a course that was given up, so it shares no file */
#define LOG_FILES 3
#define PROBE_SUMMARIES 5
#define PROBED_POSITIONS 64 /* that the causality monitor logs, at most */

/* In a checkpoint's header, beside the entry's own name or text. */
#define FIXED_HEADER_BYTES 3000 /* the settings, the usual metrics and the callbacks' state */
#define TENSOR_ENTRY_BYTES 100
#define VALUE_ENTRY_BYTES 40
#define KEPT_FILE_BYTES 260 /* every checkpoint lists the best and the periodic ones */

/* In the three logs together, two of which repeat a metric's name on every line. */
#define LINE_BYTES 800 /* with the usual metrics */
#define LOGGED_VALUE_BYTES 75

/* Metrics that an observer adds to a line */
typedef struct metrics {
    double count, name_bytes;
} metrics;

static const metrics fdiff_metrics = {.count = 6, .name_bytes = 170};

/* A few summaries, and one for each of the first positions. */
static metrics probe_metrics(const sn_run *run)
{
    int64_t positions = sn_imin(run->blueprint->spec->body.embedding.seq, PROBED_POSITIONS);
    double count = (double)(PROBE_SUMMARIES + positions);
    return (metrics){.count = count, .name_bytes = count * (double)strlen("stats/causality_max")};
}

static metrics norm_metrics(sn_ctx *cx, const sn_run *run)
{
    metrics norms = {.count = 1, .name_bytes = (double)strlen("grad_norm.total")};
    const sn_dict *params = sn_module_params(cx, run->outline);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        if (!sn_is_tracked(sn_dict_tensor_at(params, i)))
            continue;
        norms.count++;
        norms.name_bytes += (double)(strlen("grad_norm.") + strlen(sn_dict_name(params, i)));
    }
    return norms;
}

/* How often things happen */

static double times_in(const sn_run *run, int64_t interval)
{
    return interval > 0 ? (double)sn_ceil_div(run->opts.steps, interval) : 0;
}

static double count_validations(const sn_run *run)
{
    int64_t shortest_default = sn_imax(run->opts.steps / SN_MAX_DEFAULT_VALIDATIONS, 1);
    return run->val ? times_in(run, sn_int_or(run->opts.val_every, shortest_default)) : 0;
}

/* Logs */

static double logged_bytes(metrics some)
{
    return some.count * LOGGED_VALUE_BYTES + 2 * some.name_bytes;
}

double sn_log_bytes(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    double probes = times_in(run, opts->causality_every);
    double lines = times_in(run, opts->log_every) + count_validations(run) + probes;
    double line = LINE_BYTES;
    if (opts->track_norms)
        line += logged_bytes(norm_metrics(cx, run));
    if (opts->fdiff)
        line += logged_bytes(fdiff_metrics);
    if (probes > 0)
        line += probe_metrics(run).count; /* empty cells of the CSV */
    lines = fmin(lines, (double)opts->steps);
    if (run->val && opts->init)
        lines += 1; /* step 0 */
    return lines * line + probes * logged_bytes(probe_metrics(run)) + LOG_FILES * BLOCK_BYTES;
}

/* One checkpoint */

static double tensor_bytes(const char *name, const sn_tensor *tensor)
{
    double elements = (double)sn_dtype_bytes(sn_tensor_dtype(tensor), sn_whole_count(tensor));
    return elements + TENSOR_ENTRY_BYTES + (double)strlen(name);
}

/* The tensors of its size that the optimizer stores for a parameter that trains. */
static double optimizer_buffers(const sn_run_opts *opts, bool is_matrix)
{
    if (opts->optimizer == SN_OPTIMIZER_SGD)
        return opts->momentum == SN_ZERO ? 0 : 1;
    return opts->optimizer == SN_OPTIMIZER_MUON && is_matrix ? 1 : 2;
}

static double weights_and_optimizer_bytes(sn_ctx *cx, const sn_run *run)
{
    sn_dict *matrices = sn_dict_new(cx);
    const sn_dict *layers = sn_linear_layers(cx, run->outline);
    for (int64_t i = 0; i < sn_dict_count(layers); i++)
        sn_dict_set_int(cx, matrices, sn_format(cx, "%s.weight", sn_dict_name(layers, i)), 1);

    const sn_dict *params = sn_module_params(cx, run->outline);
    double bytes = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        const char *path = sn_dict_name(params, i);
        const sn_tensor *param = sn_dict_tensor_at(params, i);
        double copies = sn_is_held(param) ? 0 : 1;
        if (sn_is_tracked(param))
            copies += optimizer_buffers(&run->opts, sn_dict_kind(matrices, path) != SN_KIND_ABSENT);
        bytes += copies * tensor_bytes(path, param);
    }
    return bytes;
}

/* Its tensors and texts, such as a tokenizer's file, a stack's JSON or a path. */
static double content_bytes(sn_ctx *cx, const sn_dict *dict)
{
    double bytes = 0;
    for (int64_t i = 0; i < sn_dict_count(dict); i++) {
        const char *name = sn_dict_name(dict, i);
        sn_kind kind = sn_dict_kind(dict, name);
        const char *text = kind == SN_KIND_TEXT ? sn_dict_text(cx, dict, name) : NULL;
        if (text)
            bytes += 2 * (double)strlen(text); /* with escapes */
        if (kind == SN_KIND_TENSOR)
            bytes += tensor_bytes(name, sn_dict_tensor_at(dict, i));
    }
    return bytes;
}

static double stored_bytes(metrics some)
{
    return some.count * VALUE_ENTRY_BYTES + some.name_bytes;
}

/* Without its list of the kept files. */
static double one_checkpoint_bytes(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    double bytes = BLOCK_BYTES + FIXED_HEADER_BYTES + weights_and_optimizer_bytes(cx, run);
    bytes += content_bytes(cx, sn_module_config(cx, run->outline));
    bytes += content_bytes(cx, sn_run_notes(cx, opts));
    if (opts->track_norms)
        bytes += stored_bytes(norm_metrics(cx, run));
    if (opts->fdiff)
        bytes += 2 * stored_bytes(fdiff_metrics); /* as metrics, and as the callback's state */
    if (opts->causality_every > 0)
        bytes += stored_bytes(probe_metrics(run));
    return bytes;
}

/* All of them */

/* The held weights, which the folder has once. */
static double base_bytes(sn_ctx *cx, const sn_run *run)
{
    const sn_dict *params = sn_module_params(cx, run->outline);
    double bytes = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (sn_is_held(sn_dict_tensor_at(params, i)))
            bytes += tensor_bytes(sn_dict_name(params, i), sn_dict_tensor_at(params, i)) +
                     TENSOR_ENTRY_BYTES;
    return bytes > 0 ? bytes + BLOCK_BYTES : 0;
}

double sn_checkpoint_bytes(sn_ctx *cx, const sn_run *run, int64_t keep)
{
    double steps = (double)run->opts.steps;
    double validations = count_validations(run);
    double saves = times_in(run, run->opts.save_every);
    double best = fmin(validations, (double)sn_imax(keep, 1));
    double periodic = fmin(saves, (double)keep);
    double files = fmin(steps, best + periodic + SPARE_CHECKPOINTS); /* one step's are hard links */

    /* The lists grow as the run goes. At worst the kept files are the latest, so that their mean
     * age is half of the share of the run that they span. */
    double best_span = validations > 0 ? best / validations : 1;
    double periodic_span = saves > 0 ? periodic / saves : 1;
    double span = fmin(best_span, periodic_span);
    double progress = 1 - span / 2;
    double listed = fmin(best, progress * validations) + fmin(periodic, progress * saves);
    double list_bytes = KEPT_FILE_BYTES * (listed + SPARE_CHECKPOINTS);
    double each = one_checkpoint_bytes(cx, run) + list_bytes;
    return (files + DIVERGED_CHECKPOINTS) * each + base_bytes(cx, run);
}
