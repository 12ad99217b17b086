/* --dry-run: what would be trained, on what, and at what cost. */
#include "base/dims.h"
#include "base/os.h"
#include "base/utf8.h"
#include "cli/train/train.h"

#include <math.h>
#include <string.h>

#define TIMED_TOKENS 2048 /* in a pass, at most */
#define TIMED_SECONDS 0.5
#define SHOWN_TOKENS 400

/* The least that a step's passes and its update have taken. */
typedef struct stopwatch {
    double began, mark, passes, update;
} stopwatch;

static void lap(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    stopwatch *w = state;
    double now = sn_seconds();
    if (event->type == SN_EVENT_GRADIENTS)
        w->passes = fmin(w->passes, now - w->mark);
    if (event->type == SN_EVENT_STEP_END)
        w->update = fmin(w->update, now - w->mark);
    if (sn_trainer_progress(trainer, SN_PROGRESS_STEP) > 1 && now - w->began > TIMED_SECONDS)
        sn_trainer_request(trainer, SN_REQUEST_STOP);
    w->mark = now;
}

static double flops_of(sn_ctx *cx, sn_module *model, int64_t batch, int64_t seq)
{
    return sn_dict_real(
        cx, sn_lm_forecast(cx, model, &(sn_forecast_opts){.batch = batch, .seq = seq}), "flops");
}

/* Times small steps on random ids, and scales their passes up to the run's. */
static double forecast_seconds(sn_ctx *cx, args *a, const sn_trainer_opts *o)
{
    int64_t ranks = sn_ranks(cx, SN_GROUP_DATA), length = lengths_of(cx, a, o->data).mean,
            seq = sn_imin(length, TIMED_TOKENS);
    int64_t own = sn_ceil_div(o->batch, ranks),
            rows = sn_imin(sn_ceil_div(own, o->accumulate), TIMED_TOKENS / sn_imax(seq, 1));
    sn_tensor *ids =
        sn_randint(cx, SN_DIMS(ranks * rows * seq + 1), setting_of(cx, o->model, "vocab"));
    sn_trainer *trainer = sn_trainer_new(
        cx, &(sn_trainer_opts){.model = o->model,
                               .optim = make_optimizer(cx, a, o->model),
                               .data = sn_data_windows(cx, ids, &(sn_data_opts){.seq = seq}),
                               .steps = 50,
                               .batch = ranks * rows,
                               .clip = 1});
    stopwatch w = {.began = sn_seconds(), .passes = INFINITY, .update = INFINITY};
    sn_trainer_add(cx, trainer,
                   sn_callback_new(cx, &(sn_callback_class){.name = "lap", .event = lap}, &w));
    sn_trainer_fit(cx, trainer);

    double passes =
        w.passes * flops_of(cx, o->model, own, length) / flops_of(cx, o->model, rows, seq);
    double training = (double)o->steps * (passes + w.update);
    double validation =
        passes / 3 * (double)sn_imin(sn_data_length(o->val), o->val_samples) / (double)o->batch;
    double between = has_value(a, "val-every")
                         ? (double)o->steps / real_of(cx, a, "val-every") * validation
                         : fmin(20 * validation, training / 9);
    return training + fmax(between, validation) + (has_value(a, "init") ? validation : 0);
}

static const char *duration_text(sn_ctx *cx, double seconds)
{
    return isnan(seconds)   ? "not timed"
           : seconds < 100  ? sn_format(cx, "about %.0f s", ceil(seconds))
           : seconds < 6000 ? sn_format(cx, "about %.0f min", seconds / 60)
                            : sn_format(cx, "about %.1f h", seconds / 3600);
}

/* The first sample as text, with what is scored between [[ and ]]. */
static const char *sample_text(sn_ctx *cx, const sn_trainer_opts *o)
{
    const sn_dict *batch = sn_data_fetch(cx, o->data, (int64_t[]){0}, 1);
    sn_tensor *inputs = sn_dict_tensor(cx, batch, "inputs"),
              *targets = sn_dict_tensor(cx, batch, "targets");
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, o->model);
    sn_decoder *decoder = sn_decoder_new(cx, tokenizer);
    sn_buffer *text = sn_buffer_new(cx);
    int64_t count = sn_tensor_count(inputs);
    bool marked = false;
    for (int64_t i = 0; i <= count && sn_ok(cx); i++) {
        double target = i ? sn_item(cx, sn_select(cx, targets, 1, i - 1)) : SN_IGNORE;
        if (marked != (target != SN_IGNORE))
            sn_append(cx, text, (marked = !marked) ? "[[" : "]]");
        if (i == SHOWN_TOKENS / 2 && count > SHOWN_TOKENS)
            sn_append(cx, text, " ... ");
        if ((i == count && !marked) || (i >= SHOWN_TOKENS / 2 && i < count - SHOWN_TOKENS / 2))
            continue;
        int32_t id = (int32_t)(i < count ? sn_item(cx, sn_select(cx, inputs, 1, i)) : target);
        sn_append(cx, text, "%s",
                  id < sn_tokenizer_size(tokenizer) ? sn_decoder_push(cx, decoder, id, NULL)
                                                    : sn_format(cx, "<%" PRId32 ">", id));
    }
    return sn_format(cx, "%s%s", text ? text->text : "", marked ? "]]" : "");
}

static void print_lines(sn_ctx *cx, const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, "\n");
        printf("  %s\n", sn_printable(cx, sn_format(cx, "%.*s", length, text)));
        text += length + (text[length] == '\n');
    }
}

static void print_plan(sn_ctx *cx, const args *a, const sn_trainer_opts *o, int64_t trained)
{
    const sn_dict *config = sn_module_config(cx, o->model);
    lengths l = lengths_of(cx, a, o->data);
    printf("model   %s, width %s, vocabulary %s: %s parameters, of which %s train\n",
           sn_dict_kind(config, "arch")
               ? sn_format(cx, "%s, %s layers", value_text(cx, config, "arch"),
                           value_text(cx, config, "layers"))
               : "from a config",
           value_text(cx, config, "width"), sn_count_text(cx, setting_of(cx, o->model, "vocab")),
           sn_count_text(cx, sn_module_size(cx, o->model)), sn_count_text(cx, trained));
    printf("data    %s sequences to train on and %s to validate on, of %s tokens%s\n",
           sn_count_text(cx, sn_data_length(o->data)), sn_count_text(cx, sn_data_length(o->val)),
           sn_count_text(cx, l.mean),
           l.mean < l.longest
               ? sn_format(cx, " on average and at most %s", sn_count_text(cx, l.longest))
               : "");
    printf("run     --steps %" PRId64 " --batch %" PRId64 " --accumulate %" PRId64
           " --optimizer %s --lr %g\n",
           o->steps, o->batch, o->accumulate, text_of(cx, a, "optimizer"), real_of(cx, a, "lr"));
}

static int64_t trained_size(sn_ctx *cx, sn_module *model)
{
    const sn_dict *params = sn_module_params(cx, model);
    int64_t size = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        const sn_tensor *param = sn_dict_tensor_at(params, i);
        sn_dims shape = sn_tensor_whole_shape(param);
        if (sn_is_tracked(param))
            size += sn_product(shape, 0, shape.rank);
    }
    return size;
}

void rehearse(sn_ctx *cx, args *a, const sn_trainer_opts *o, needs n)
{
    const char *sample = sample_text(cx, o);
    double seconds = n.memory <= n.memory_room ? forecast_seconds(cx, a, o) : NAN;
    if (is_given(a, "json")) {
        sn_buffer *out = begin_json(cx);
        put_real(cx, out, "parameters", (double)sn_module_size(cx, o->model));
        put_real(cx, out, "trained_parameters", (double)trained_size(cx, o->model));
        put_real(cx, out, "steps", (double)o->steps);
        put_text(cx, out, "sample", sample);
        put_real(cx, out, "memory_bytes", round(n.memory));
        put_real(cx, out, "disk_bytes", round(n.disk));
        put_real(cx, out, "seconds", seconds);
        print_json(cx, out);
    } else if (sn_ok(cx)) {
        print_plan(cx, a, o, trained_size(cx, o->model));
        printf("memory  about %s at the peak, of %s\n", sn_size_text(cx, n.memory),
               sn_size_text(cx, n.memory_room));
        printf("disk    at most %s, of %s\n", sn_size_text(cx, n.disk),
               sn_size_text(cx, n.disk_room));
        printf("time    %s\n\nThe first sample, with what is scored in [[ ]]:\n",
               duration_text(cx, seconds));
        print_lines(cx, sample);
    }
}
