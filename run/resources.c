/* Will a run fit in memory and on disk, and if not, with which flags would it? */
#include "run/run.h"

#include "base/hash.h"
#include "base/quota.h"
#include "ckpt/base.h"
#include "models/held.h"
#include "models/lm.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRAM_BYTES 6e6 /* its code and its libraries' */
#define SHORTEST_ADVISED_SEQ 16

/* How a step is cut up, which is what advice can change. */
typedef struct step_shape {
    int64_t accumulate;
    sn_lengths lengths;
} step_shape;

/* Tensors of the size of the gradients. Muon has one moment, and then its directions. */
static double optimizer_copies(const sn_run *run)
{
    return run->opts.optimizer == SN_OPTIMIZER_SGD ? 1 : 2;
}

/* Memory */

/* A pass over records has its share of the step's tokens, and a quarter more for chance and
 * padding. */
static sn_forecast_opts largest_pass(const sn_ctx *cx, const sn_run *run, step_shape shape)
{
    sn_lengths lengths = shape.lengths;
    bool lengths_vary = lengths.mean < lengths.longest;
    int64_t samples = sn_imin(run->opts.batch, sn_data_length(run->train));
    int64_t own_samples = sn_ceil_div(samples, sn_ranks(cx, SN_GROUP_DATA));
    int64_t rows = sn_ceil_div(own_samples, shape.accumulate);
    if (lengths_vary)
        rows = sn_imin(rows, sn_ceil_div(rows * lengths.mean * 5 / 4, lengths.longest));
    return (sn_forecast_opts){
        .batch = rows, .seq = lengths.longest, .accumulates = shape.accumulate > 1 || lengths_vary};
}

/* What the weights, a step and the optimizer add to what the process holds already. */
static double training_bytes(sn_ctx *cx, const sn_run *run, step_shape shape)
{
    sn_scope scope = sn_scope_open(cx);
    sn_forecast_opts pass = largest_pass(cx, run, shape);
    const sn_dict *costs = sn_lm_forecast(cx, run->outline, &pass);
    double optimizer = optimizer_copies(run) * sn_dict_real(cx, costs, "gradient_bytes");
    double bytes = sn_dict_real(cx, costs, "peak_bytes") + optimizer;
    sn_scope_close(cx, scope);
    return bytes;
}

static step_shape shape_of(const sn_run *run)
{
    return (step_shape){.accumulate = run->opts.accumulate, .lengths = run->lengths};
}

static int64_t ranks_on_this_host(sn_ctx *cx)
{
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    uint64_t host = sn_hash_text(0, name);
    const uint64_t *hosts = sn_all_gather(cx, SN_GROUP_WORLD, &host, sizeof host);
    int64_t count = 0;
    for (int64_t rank = 0; hosts && rank < sn_ranks(cx, SN_GROUP_WORLD); rank++)
        if (hosts[rank] == host)
            count++;
    return sn_imax(count, 1);
}

/* Disk */

static double disk_bytes(sn_ctx *cx, const sn_run *run, int64_t keep)
{
    sn_scope scope = sn_scope_open(cx);
    double bytes = sn_checkpoint_bytes(cx, run, keep) + sn_log_bytes(cx, run);
    sn_scope_close(cx, scope);
    return bytes;
}

/* What a resumed run's checkpoints take already. Hard links share a file's size. */
static double checkpoint_bytes_in(sn_ctx *cx, const char *folder)
{
    if (!sn_is_folder(folder))
        return 0;
    double bytes = 0;
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++) {
        struct stat info;
        if (sn_matches_any(SN_NAMES("*.ckpt", SN_BASE_PATTERN), *name) &&
            stat(sn_path(cx, folder, *name), &info) == 0)
            bytes += (double)info.st_size / (double)info.st_nlink;
    }
    return bytes;
}

sn_resources sn_forecast_resources(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    sn_scope scope = sn_scope_open(cx);
    double held = (double)sn_imax(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES), sn_resident_bytes());
    double available = (double)sn_usable_memory(ranks_on_this_host(cx));
    sn_resources resources = {
        .memory = PROGRAM_BYTES + held + training_bytes(cx, run, shape_of(run)),
        .memory_room = sn_real_or(opts->max_memory, available),
        .disk = disk_bytes(cx, run, sn_int_value(opts->keep)),
        .disk_room = INFINITY, /* for the ranks that write nothing */
    };
    if (sn_rank(cx, SN_GROUP_WORLD) == 0)
        resources.disk_room = (double)sn_free_disk(opts->out) + checkpoint_bytes_in(cx, opts->out);
    sn_scope_close(cx, scope);
    return resources;
}

/* Advice */

/* Doubles the micro-batches until the step fits in `room`. A resume cannot change them. */
static bool fit_by_accumulating(sn_ctx *cx, const sn_run *run, step_shape *shape, double room)
{
    int64_t most = run->resuming ? run->opts.accumulate : run->opts.batch;
    shape->accumulate = run->opts.accumulate;
    while (shape->accumulate < most && training_bytes(cx, run, *shape) > room)
        shape->accumulate = sn_imin(2 * shape->accumulate, most);
    return training_bytes(cx, run, *shape) <= room;
}

static bool fit_by_shortening(sn_ctx *cx, const sn_run *run, step_shape *shape, double room)
{
    while (!fit_by_accumulating(cx, run, shape, room)) {
        int64_t half = shape->lengths.longest / 2;
        if (run->resuming || half < SHORTEST_ADVISED_SEQ)
            return false;
        shape->lengths = (sn_lengths){.mean = sn_imin(shape->lengths.mean, half), .longest = half};
    }
    return true;
}

static double bytes_in_mode(sn_ctx *cx, const sn_run *run, sn_memory_mode mode)
{
    step_shape row_by_row = {.accumulate = run->opts.batch, .lengths = run->lengths};
    sn_module_set_memory_mode(cx, run->outline, mode);
    double bytes = training_bytes(cx, run, row_by_row);
    sn_module_set_memory_mode(cx, run->outline, run->opts.activations);
    return bytes;
}

/* The run's own, unless another keeps fewer activations. */
static sn_memory_mode leanest_mode(sn_ctx *cx, const sn_run *run)
{
    const sn_body_spec *body = &run->blueprint->spec->body;
    sn_memory_mode leanest = run->opts.activations;
    sn_memory_mode repeating = body->reversible ? SN_MEMORY_REBUILD : SN_MEMORY_RECOMPUTE;
    if (bytes_in_mode(cx, run, repeating) < bytes_in_mode(cx, run, leanest))
        leanest = repeating;
    if (run->outline->can_stream &&
        bytes_in_mode(cx, run, SN_MEMORY_STREAM) < bytes_in_mode(cx, run, leanest))
        leanest = SN_MEMORY_STREAM;
    return leanest;
}

static bool fits_with_default_segment(sn_ctx *cx, const sn_run *run, double room)
{
    sn_lm_set_segment(cx, run->outline, 0);
    bool fits = training_bytes(cx, run, shape_of(run)) <= room;
    sn_lm_set_segment(cx, run->outline, run->opts.segment);
    return fits;
}

/* Those of a new model; a stored one's cannot be changed. */
static bool projections_outweigh_the_rest(sn_ctx *cx, const sn_run *run)
{
    const sn_attention_spec *attention = &run->blueprint->spec->body.layers[0].attention;
    bool is_new = !run->opts.init && !run->resuming;
    int64_t elements = 2 * attention->slots * attention->seq; /* of one E and F */
    if (!run->opts.share_projections)
        elements *= run->blueprint->spec->body.layer_count;
    return is_new && attention->kind == SN_ATTENTION_LINFORMER &&
           2 * elements > sn_module_size(cx, run->outline);
}

static bool could_hold_weights(sn_ctx *cx, const sn_run *run)
{
    return run->opts.init && !run->resuming && !sn_obstacle_to_holding(cx, run);
}

/* The most exact format of the frozen matrices with which a step fits row by row; or the default.
 */
static sn_weights weights_that_fit(sn_ctx *cx, const sn_run *run, sn_memory_mode mode, double room)
{
    static const sn_weights formats[] = {SN_WEIGHTS_STORED, SN_WEIGHTS_BF16, SN_WEIGHTS_Q8_0,
                                         SN_WEIGHTS_Q4_0};
    for (int i = 0; i < SN_LENGTH(formats) && could_hold_weights(cx, run); i++) {
        sn_blueprint blueprint = *run->blueprint;
        blueprint.config = sn_dict_under(cx, blueprint.config, "");
        blueprint.held = NULL;
        sn_hold_frozen(cx, &blueprint, run->outline, formats[i]);
        sn_run trial = *run;
        trial.blueprint = &blueprint;
        trial.outline = sn_outline_run_model(cx, &trial);
        sn_release(blueprint.held);
        if (sn_ok(cx) && bytes_in_mode(cx, &trial, mode) <= room)
            return formats[i];
    }
    return SN_WEIGHTS_DEFAULT;
}

static const char *weights_advice(sn_ctx *cx, const sn_run *run, sn_weights weights,
                                  sn_memory_mode mode)
{
    const char *activations = "";
    if (mode != run->opts.activations)
        activations = sn_format(cx, " --activations %s", sn_memory_mode_names[mode]);
    return sn_format(cx, "it would fit with --weights %s --accumulate %" PRId64 "%s",
                     sn_weights_names[weights], run->opts.batch, activations);
}

/* Tries what changes least first: micro-batches, then the activations, then smaller weights, then
 * shorter inputs. */
static const char *memory_advice(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    step_shape shape = shape_of(run);
    double held = run->resources.memory - training_bytes(cx, run, shape);
    double room = run->resources.memory_room - held;
    if (opts->segment != 0 && fits_with_default_segment(cx, run, room))
        return "it would fit without --segment";
    sn_memory_mode mode = opts->activations;
    bool fits = fit_by_accumulating(cx, run, &shape, room);
    if (!fits) {
        mode = leanest_mode(cx, run);
        sn_weights weights = SN_WEIGHTS_DEFAULT;
        if (bytes_in_mode(cx, run, mode) > room)
            weights = weights_that_fit(cx, run, mode, room);
        if (weights != SN_WEIGHTS_DEFAULT)
            return weights_advice(cx, run, weights, mode);
        sn_module_set_memory_mode(cx, run->outline, mode);
        fits = fit_by_shortening(cx, run, &shape, room);
        sn_module_set_memory_mode(cx, run->outline, opts->activations);
    }
    if (!fits && opts->init && opts->lora == 0 && !run->resuming)
        return "train less of it, with --lora 8 or --freeze";
    if (!fits && projections_outweigh_the_rest(cx, run))
        return "its E and F grow with --seq, and --attention gated has none";
    if (!fits)
        return "it needs a smaller model, or --tensor-parallel over several hosts";

    const char *accumulate = "";
    const char *activations = "";
    const char *seq = "";
    if (shape.accumulate != opts->accumulate)
        accumulate = sn_format(cx, " --accumulate %" PRId64, shape.accumulate);
    if (mode != opts->activations)
        activations = sn_format(cx, " --activations %s", sn_memory_mode_names[mode]);
    if (shape.lengths.longest != run->lengths.longest)
        seq = sn_format(cx, " --seq %" PRId64, shape.lengths.longest);
    return sn_format(cx, "it would fit with%s%s%s", accumulate, activations, seq);
}

static const char *disk_advice(sn_ctx *cx, const sn_run *run)
{
    double room = run->resources.disk_room;
    int64_t keep = sn_int_value(run->opts.keep);
    while (keep > 0 && disk_bytes(cx, run, keep) > room)
        keep /= 2;
    if (disk_bytes(cx, run, keep) <= room)
        return sn_format(cx, "it would fit with --keep %" PRId64, keep);
    if (run->opts.weights == SN_WEIGHTS_DEFAULT && could_hold_weights(cx, run))
        return "with --weights stored, the frozen weights are saved only once";
    if (sn_checkpoint_bytes(cx, run, 0) < room)
        return "it would fit with a larger --log-every and --val-every";
    return "free some, or give an --out on another disk";
}

const char *sn_run_refusal(sn_ctx *cx, const sn_run *run, sn_status *status)
{
    sn_resources resources = run->resources;
    if (resources.memory > resources.memory_room) {
        *status = SN_ERR_MEMORY;
        return sn_format(cx, "the run needs about %s of memory, and %s %s; %s",
                         sn_size_text(cx, resources.memory),
                         run->opts.max_memory > 0 ? "--max-memory is" : "there is",
                         sn_size_text(cx, resources.memory_room), memory_advice(cx, run));
    }
    if (resources.disk > resources.disk_room) {
        *status = SN_ERR_FILE;
        return sn_format(cx, "the run needs about %s of disk, and %s has %s; %s",
                         sn_size_text(cx, resources.disk), run->opts.out,
                         sn_size_text(cx, resources.disk_room), disk_advice(cx, run));
    }
    return NULL;
}
