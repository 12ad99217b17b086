/* A run's fingerprint, which tells whether a checkpoint or another rank belongs to the same run. */
#include "train/trainer.h"

#include "ckpt/restore.h"
#include "tensor/mapped.h"
#include "train/resume.h"

#include <string.h>

/* Checkpoints hold this text, so its words cannot change. */
static const char *describe_data(sn_ctx *cx, sn_data *data)
{
    return sn_format(cx, "%" PRId64 " samples with fingerprint %016" PRIx64, sn_data_length(data),
                     sn_data_fingerprint(cx, data));
}

static const char *data_key(sn_ctx *cx, const char *name)
{
    return sn_format(cx, "%s_data", name);
}

static void add_data(sn_ctx *cx, sn_dict *fingerprint, const char *name, sn_data *data)
{
    sn_dict_set_text(cx, fingerprint, data_key(cx, name), describe_data(cx, data));
}

bool sn_data_has_changed(sn_ctx *cx, const sn_dict *checkpoint, const char *name, sn_data *data)
{
    const char *key = sn_format(cx, SN_FINGERPRINT_PREFIX "%s", data_key(cx, name));
    if (!data || sn_dict_kind(checkpoint, key) != SN_KIND_TEXT)
        return false;
    const char *present = describe_data(cx, data);
    const char *saved = sn_dict_text(cx, checkpoint, key);
    return sn_ok(cx) && strcmp(saved, present) != 0;
}

sn_dict *sn_run_fingerprint(sn_ctx *cx, const sn_trainer *t)
{
    sn_dict *fingerprint = sn_dict_new(cx);
    sn_dict_set_text(cx, fingerprint, "seed", sn_format(cx, "%" PRIu64, cx->seed));
    sn_dict_set_int(cx, fingerprint, "batch", t->opts.batch);
    sn_dict_set_int(cx, fingerprint, "accumulate", t->opts.accumulate);
    sn_dict_set_real(cx, fingerprint, "clip", t->opts.clip);
    sn_dict_set_int(cx, fingerprint, "ordered", t->opts.ordered);
    add_data(cx, fingerprint, "train", t->opts.data);
    for (int64_t i = 0; i < t->evaluators.count; i++)
        add_data(cx, fingerprint, t->evaluators.at[i].name, t->evaluators.at[i].object);
    int64_t val_samples = sn_trainer_progress(t, SN_PROGRESS_VAL_SAMPLES);
    sn_dict_set_int(cx, fingerprint, "val_samples", val_samples);
    return fingerprint;
}

bool sn_check_same_run(sn_ctx *cx, const sn_trainer *t, const sn_dict *checkpoint)
{
    const sn_dict *saved_config = sn_dict_under(cx, checkpoint, SN_CONFIG_PREFIX);
    const sn_dict *config = sn_defining_config(cx, sn_module_config(cx, t->opts.model));
    if (!sn_check_saved(cx, config, sn_defining_config(cx, saved_config), NULL))
        return false;
    const sn_dict *saved_fingerprint = sn_dict_under(cx, checkpoint, SN_FINGERPRINT_PREFIX);
    return sn_check_saved(cx, sn_run_fingerprint(cx, t), saved_fingerprint, NULL);
}

static void agree_on_entries(sn_ctx *cx, const sn_dict *dict)
{
    sn_agree_on(cx, "the kind of their run", sn_format(cx, "%" PRId64, sn_dict_count(dict)));
    for (int64_t i = 0; i < sn_dict_count(dict); i++) {
        const char *name = sn_dict_name(dict, i);
        sn_agree_on(cx, name, sn_describe_entry(cx, dict, name));
    }
}

/* The checksum of the weights that every rank has whole, which tells checkpoints apart. */
static uint32_t unsharded_crc(sn_ctx *cx, const sn_dict *params)
{
    uint32_t crc = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (!sn_is_shard(param))
            crc = sn_checksum(cx, crc, param);
    }
    return crc;
}

void sn_agree_on_run(sn_ctx *cx, const sn_trainer *t)
{
    if (sn_ranks(cx, SN_GROUP_WORLD) == 1)
        return;
    const sn_trainer_opts *o = &t->opts;
    agree_on_entries(cx, sn_defining_config(cx, sn_module_config(cx, o->model)));
    agree_on_entries(cx, sn_run_fingerprint(cx, t));

    const char *schedule = sn_format(cx, "%" PRId64 " %" PRId64 " %" PRId64 " %a", o->steps,
                                     o->stop_after, o->log_every, o->optim->rate);
    sn_agree_on(cx, "their schedules", schedule);

    const char *start =
        sn_format(cx, "%" PRId64 " %" PRIu32, t->step, unsharded_crc(cx, t->params));
    sn_agree_on(cx, "the checkpoint or weights that they start from", start);
}
