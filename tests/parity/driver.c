/* The side of the comparisons that the command does not reach: driver JOB IN OUT, where the last
 * two are safetensors files unless the job says otherwise. */
#include <sennit/sennit.h>

#include <string.h>

static void keep_loss(sn_ctx *cx, void *losses, int64_t step, const sn_dict *metrics)
{
    sn_assign(cx, sn_select(cx, losses, 0, step - 1),
              sn_scalar(cx, sn_dict_real(cx, metrics, "train/loss")));
}

/* The nano workload from "weight.*", on the rows of "batch.*" in order, 12 at a time. */
static void steps(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_module *lm = sn_lm_new(
        cx, &(sn_lm_opts){.layers = 4, .width = 128, .heads = 4, .seq = 64, .arch = SN_ARCH_GPT2});
    sn_module_assign(cx, lm, sn_dict_under(cx, in, "weight."));
    sn_data *data = sn_data_rows(cx, sn_dict_under(cx, in, "batch."));
    sn_tensor *losses = sn_zeros(cx, SN_DIMS(sn_data_length(data) / 12));
    sn_trainer *trainer = sn_trainer_new(
        cx, &(sn_trainer_opts){
                .model = lm,
                .optim = sn_adamw_new(cx, lm, &(sn_adamw_opts){.rate = 1e-3, .weight_decay = 0.1}),
                .data = data,
                .steps = sn_tensor_count(losses),
                .batch = 12,
                .schedule = sn_schedule_new(
                    cx, &(sn_schedule_opts){.warmup_share = SN_ZERO, .decay = SN_DECAY_NONE}),
                .clip = 1,
                .ordered = true});
    sn_trainer_add(cx, trainer, sn_logger_new(cx, &(sn_logger_class){.log = keep_loss}, losses));
    sn_trainer_fit(cx, trainer);
    sn_dict *result = sn_dict_new(cx);
    sn_dict_set_tensor(cx, result, "losses", losses);
    sn_safetensors_write(cx, out, result);
}

static void log_score(sn_ctx *cx, void *scores, sn_trainer *trainer, const sn_event *event)
{
    if (event->type == SN_EVENT_STEP_END)
        sn_trainer_log(cx, trainer, "score",
                       sn_item(cx, sn_select(cx, scores, 0,
                                             sn_trainer_progress(trainer, SN_PROGRESS_STEP) - 1)));
}

/* Keeps the best "k" checkpoints by "scores" in the folder OUT. */
static void top_k(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_tensor *scores = sn_dict_tensor(cx, in, "scores");
    sn_module *lm = sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 2, .heads = 1, .seq = 2});
    sn_trainer *trainer =
        sn_trainer_new(cx, &(sn_trainer_opts){.model = lm,
                                              .optim = sn_sgd_new(cx, lm, NULL),
                                              .steps = sn_tensor_count(scores),
                                              .data = sn_data_windows(cx, sn_arange(cx, SN_I32, 9),
                                                                      &(sn_data_opts){.seq = 2})});
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "score", .event = log_score}, scores));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(
                       cx, &(sn_model_checkpoint_opts){
                               .dir = out,
                               .monitor = "score",
                               .name = "{step}-{score:.2f}",
                               .keep = (int64_t)sn_item(cx, sn_dict_tensor(cx, in, "k")),
                               .every_steps = 1,
                               .maximize = sn_item(cx, sn_dict_tensor(cx, in, "maximize")) > 0}));
    sn_trainer_fit(cx, trainer);
}

static void logits(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_dict *result = sn_dict_new(cx);
    sn_module *model = sn_lm_open(cx, sn_dict_text(cx, in, "model"), NULL);
    sn_dict_set_tensor(cx, result, "logits",
                       sn_forward(cx, model, sn_dict_tensor(cx, in, "ids"), NULL));
    sn_safetensors_write(cx, out, result);
}

/* The ids of each part of "text", under its number. */
static void encode(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_dict *result = sn_dict_new(cx);
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, sn_dict_text(cx, in, "model"));
    sn_tensor *bytes = sn_dict_tensor(cx, in, "text"), *ends = sn_dict_tensor(cx, in, "ends");
    char *text = sn_alloc(cx, (size_t)sn_tensor_count(bytes), NULL), name[24];
    sn_tensor_read(cx, bytes, SN_U8, text, sn_tensor_count(bytes));
    for (int64_t i = 0, start = 0, end; text && i < sn_tensor_count(ends); i++, start = end) {
        end = (int64_t)sn_item(cx, sn_select(cx, ends, 0, i));
        snprintf(name, sizeof name, "%ld", (long)i);
        sn_dict_set_tensor(cx, result, name,
                           sn_encode(cx, tokenizer, text + start, end - start, NULL));
    }
    sn_safetensors_write(cx, out, result);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(sn_ctx *cx, const sn_dict *in, const char *out);
    } jobs[] = {{"steps", steps}, {"top_k", top_k}, {"logits", logits}, {"encode", encode}};
    sn_ctx *cx = sn_ctx_new(NULL);
    for (size_t i = 0; argc == 4 && i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(argv[1], jobs[i].name) == 0) {
            jobs[i].run(cx, sn_safetensors_read(cx, argv[2]), argv[3]);
            fputs(sn_error_message(cx), stderr);
            return sn_error(cx) != SN_OK;
        }
    return 2;
}
