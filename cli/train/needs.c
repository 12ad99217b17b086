/* Will a run fit in memory and on disk? */
#include "base/quota.h"
#include "cli/launch.h"
#include "cli/train/train.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#define PROGRAM_BYTES 6e6 /* its code and its libraries' */
#define BYTES_PER_LOGGED_STEP 800

lengths lengths_of(sn_ctx *cx, const args *a, const sn_data *data)
{
    int64_t total = 0, longest = 1;
    if (!holds_records(a->operands[0]))
        return (lengths){int_of(cx, a, "seq"), int_of(cx, a, "seq")};
    for (int64_t i = 0; i < sn_data_length(data); i++) {
        total += sn_data_sample_length(data, i);
        longest = sn_imax(longest, sn_data_sample_length(data, i));
    }
    return (lengths){sn_ceil_div(total, sn_imax(sn_data_length(data), 1)), longest};
}

static double moments_of(sn_ctx *cx, const args *a)
{
    return text_is(cx, a, "optimizer", "sgd") ? 1 : 2; /* Muon has one, and then its directions */
}

/* The largest pass has its share of a step's tokens, with a quarter more for chance and padding. */
static const sn_dict *largest_pass(sn_ctx *cx, const sn_trainer_opts *o, lengths l,
                                   int64_t accumulate)
{
    int64_t own =
        sn_ceil_div(sn_imin(o->batch, sn_data_length(o->data)), sn_ranks(cx, SN_GROUP_DATA));
    int64_t rows = sn_ceil_div(own, accumulate);
    if (l.mean < l.longest)
        rows = sn_imin(rows, sn_ceil_div(rows * l.mean * 5 / 4, l.longest));
    return sn_lm_forecast(
        cx, o->model, &(sn_forecast_opts){rows, l.longest, accumulate > 1 || l.mean < l.longest});
}

static double memory_for(sn_ctx *cx, const args *a, const sn_trainer_opts *o, lengths l,
                         int64_t accumulate)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *pass = largest_pass(cx, o, l, accumulate);
    double held = fmax((double)sn_ctx_stat(cx, SN_STAT_LIVE_BYTES), (double)sn_resident_bytes());
    double bytes = PROGRAM_BYTES + held - sn_dict_real(cx, pass, "weight_bytes") +
                   sn_dict_real(cx, pass, "peak_bytes") +
                   moments_of(cx, a) * sn_dict_real(cx, pass, "gradient_bytes");
    sn_scope_close(cx, scope);
    return bytes;
}

static double checkpoint_bytes(sn_ctx *cx, const args *a, const sn_trainer_opts *o)
{
    const sn_dict *pass = sn_lm_forecast(cx, o->model, &(sn_forecast_opts){.batch = 1, .seq = 1});
    double ranks = (double)sn_ranks(cx, SN_GROUP_TENSOR);
    return ranks * (sn_dict_real(cx, pass, "weight_bytes") +
                    moments_of(cx, a) * sn_dict_real(cx, pass, "gradient_bytes"));
}

/* How many different checkpoints may exist at once: the kept, the last and one being written. */
static double checkpoints_at_once(sn_ctx *cx, const args *a, const sn_trainer_opts *o, int64_t keep)
{
    int64_t validations = o->val ? sn_ceil_div(o->steps, sn_int_or(int_of(cx, a, "val-every"),
                                                                   sn_ceil_div(o->steps, 20)))
                                 : 0;
    int64_t saves = o->steps / sn_int_or(int_of(cx, a, "save-every"), INT64_MAX);
    return (double)sn_imin(o->steps,
                           sn_imin(validations, sn_imax(keep, 1)) + sn_imin(saves, keep) + 2);
}

/* What a resumed run's checkpoints take already, links shared out. */
static double bytes_in(sn_ctx *cx, const char *folder)
{
    double bytes = 0;
    struct stat info;
    for (const char *const *name = sn_is_folder(folder) ? sn_list_folder(cx, folder)
                                                        : SN_NAMES(NULL);
         *name; name++)
        if (sn_ends_with(*name, ".ckpt") && stat(sn_path(cx, folder, *name), &info) == 0)
            bytes += (double)info.st_size / (double)info.st_nlink;
    return bytes;
}

static double disk_for(sn_ctx *cx, const args *a, const sn_trainer_opts *o, int64_t keep)
{
    return checkpoints_at_once(cx, a, o, keep) * checkpoint_bytes(cx, a, o) +
           BYTES_PER_LOGGED_STEP * (double)sn_ceil_div(o->steps, o->log_every);
}

needs forecast_needs(sn_ctx *cx, const args *a, const sn_trainer_opts *o)
{
    if (!sn_ok(cx))
        return (needs){0};
    const char *out = text_of(cx, a, "out");
    double room = (double)sn_usable_memory(sn_imax(LAUNCHED_HERE, 1));
    return (needs){
        .memory = memory_for(cx, a, o, lengths_of(cx, a, o->data), o->accumulate),
        .memory_room = sn_real_or(real_of(cx, a, "max-memory"), room),
        .disk = disk_for(cx, a, o, int_of(cx, a, "keep")),
        .disk_room =
            sn_rank(cx, SN_GROUP_WORLD) ? INFINITY : (double)sn_free_disk(out) + bytes_in(cx, out),
    };
}

/* The fewest micro-batches that fit, or 0. A resume cannot change them. */
static int64_t fitting_cut(sn_ctx *cx, const args *a, const sn_trainer_opts *o, lengths l,
                           double room)
{
    int64_t most = a->resuming ? o->accumulate : o->batch, parts = o->accumulate;
    while (parts < most && memory_for(cx, a, o, l, parts) > room)
        parts = sn_imin(2 * parts, most);
    return memory_for(cx, a, o, l, parts) <= room ? parts : 0;
}

/* Tries what changes least first: micro-batches, then recomputation, then shorter inputs. */
static const char *memory_advice(sn_ctx *cx, const args *a, const sn_trainer_opts *o, double room)
{
    lengths whole = lengths_of(cx, a, o->data), l = whole;
    int64_t parts = fitting_cut(cx, a, o, l, room);
    double before = memory_for(cx, a, o, l, o->batch);
    const char *mode = "";
    if (!parts) {
        const sn_dict *config = sn_module_config(cx, o->model);
        bool reversible = strcmp(value_text(cx, config, "residual"), "reversible") == 0;
        sn_module_set_memory_mode(cx, o->model,
                                  reversible ? SN_MEMORY_REBUILD : SN_MEMORY_RECOMPUTE);
        if (memory_for(cx, a, o, l, o->batch) < 0.99 * before)
            mode = reversible ? " --activations rebuild" : " --activations recompute";
    }
    while (!parts && !(parts = fitting_cut(cx, a, o, l, room)) && l.longest >= 32 && !a->resuming)
        l = (lengths){sn_imin(l.mean, l.longest / 2), l.longest / 2};
    if (!parts)
        return has_value(a, "init") && !has_value(a, "lora") && !a->resuming
                   ? "train less of it, with --lora 8 or --freeze"
                   : "it needs a smaller model, or --tensor-parallel over several hosts";
    return sn_format(cx, "it would fit with%s%s%s",
                     parts == o->accumulate ? "" : sn_format(cx, " --accumulate %" PRId64, parts),
                     mode,
                     l.longest == whole.longest ? "" : sn_format(cx, " --seq %" PRId64, l.longest));
}

static const char *disk_advice(sn_ctx *cx, const args *a, const sn_trainer_opts *o, double room)
{
    int64_t keep = int_of(cx, a, "keep");
    while (keep > 0 && disk_for(cx, a, o, keep) > room)
        keep /= 2;
    if (disk_for(cx, a, o, keep) <= room)
        return sn_format(cx, "it would fit with --keep %" PRId64, keep);
    return checkpoints_at_once(cx, a, o, 0) * checkpoint_bytes(cx, a, o) < room
               ? "it would fit with a larger --log-every"
               : "free some, or give an --out on another disk";
}

void check_needs(sn_ctx *cx, const args *a, const sn_trainer_opts *o, needs n)
{
    if (n.memory > n.memory_room)
        sn_fail(cx, SN_ERR_MEMORY, "the run needs about %s of memory, and %s %s; %s",
                sn_size_text(cx, n.memory),
                is_given(a, "max-memory") ? "--max-memory is" : "there is",
                sn_size_text(cx, n.memory_room), memory_advice(cx, a, o, n.memory_room));
    if (n.disk > n.disk_room)
        sn_fail(cx, SN_ERR_FILE, "the run needs about %s of disk, and %s has %s; %s",
                sn_size_text(cx, n.disk), text_of(cx, a, "out"), sn_size_text(cx, n.disk_room),
                disk_advice(cx, a, o, n.disk_room));
}
