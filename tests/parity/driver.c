/* The side of the comparisons that the command does not reach: driver JOB IN OUT, where the last
 * two are safetensors files unless the job says otherwise. */
#include <sennit/sennit.h>

#include "text/chat.h"

#include <stdlib.h>
#include <string.h>

#define EXIT_USAGE 2

static double number_at(sn_ctx *cx, sn_tensor *vector, int64_t index)
{
    return sn_item(cx, sn_select(cx, vector, 0, index));
}

static void write_one(sn_ctx *cx, const char *path, const char *name, sn_tensor *tensor)
{
    sn_dict *result = sn_dict_new(cx);
    sn_dict_set_tensor(cx, result, name, tensor);
    sn_safetensors_write(cx, path, result);
}

static void keep_loss(sn_ctx *cx, void *losses, int64_t step, const sn_dict *metrics)
{
    double loss = sn_dict_real(cx, metrics, "train/loss");
    sn_assign(cx, sn_select(cx, losses, 0, step - 1), sn_scalar(cx, loss));
}

/* Trains the nano workload from "weight.*", on the rows of "batch.*" in order. Writes "losses". */
static void steps(sn_ctx *cx, const sn_dict *in, const char *out)
{
    const int64_t batch = 12;
    sn_lm_opts nano = {.layers = 4, .width = 128, .heads = 4, .seq = 64, .arch = SN_ARCH_GPT2};
    sn_module *model = sn_lm_new(cx, &nano);
    sn_module_assign(cx, model, sn_dict_under(cx, in, "weight."));
    sn_data *data = sn_data_rows(cx, sn_dict_under(cx, in, "batch."));
    sn_schedule_opts constant = {.warmup_share = SN_ZERO, .decay = SN_DECAY_NONE};
    sn_trainer_opts opts = {
        .model = model,
        .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 1e-3, .weight_decay = 0.1}),
        .data = data,
        .steps = sn_data_length(data) / batch,
        .batch = batch,
        .schedule = sn_schedule_new(cx, &constant),
        .clip = 1,
        .ordered = true,
    };
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_tensor *losses = sn_zeros(cx, SN_DIMS(opts.steps));
    sn_trainer_add(cx, trainer, sn_logger_new(cx, &(sn_logger_class){.log = keep_loss}, losses));
    sn_trainer_fit(cx, trainer);
    write_one(cx, out, "losses", losses);
}

static void log_score(sn_ctx *cx, void *scores, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_STEP_END)
        return;
    int64_t step = sn_trainer_progress(trainer, SN_PROGRESS_STEP);
    sn_trainer_log(cx, trainer, "score", number_at(cx, scores, step - 1));
}

/* Keeps the best "k" checkpoints by "scores" in the folder OUT. */
static void top_k(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_tensor *scores = sn_dict_tensor(cx, in, "scores"); /* [steps] */
    sn_module *model = sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 2, .heads = 1, .seq = 2});
    sn_trainer_opts opts = {
        .model = model,
        .optim = sn_sgd_new(cx, model, NULL),
        .steps = sn_tensor_count(scores),
        .data = sn_data_windows(cx, sn_arange(cx, SN_I32, 9), &(sn_data_opts){.seq = 2}),
    };
    sn_callback_class scorer = {.name = "score", .event = log_score};
    sn_model_checkpoint_opts saving = {
        .dir = out,
        .monitor = "score",
        .name = "{step}-{score:.2f}",
        .keep = (int64_t)sn_item(cx, sn_dict_tensor(cx, in, "k")),
        .every_steps = 1,
        .maximize = sn_item(cx, sn_dict_tensor(cx, in, "maximize")) > 0,
    };
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &scorer, scores));
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &saving));
    sn_trainer_fit(cx, trainer);
}

/* Writes the "logits" that the "model" at that path gives for "ids". */
static void logits(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_module *model = sn_lm_open(cx, sn_dict_text(cx, in, "model"), NULL);
    write_one(cx, out, "logits", sn_forward(cx, model, sn_dict_tensor(cx, in, "ids"), NULL));
}

/* Writes the hidden "states" that the "model" at that path gives for "ids". */
static void hidden_states(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_module *model = sn_lm_open(cx, sn_dict_text(cx, in, "model"), NULL);
    sn_tensor *states = sn_lm_hidden_states(cx, model, sn_dict_tensor(cx, in, "ids"), NULL);
    write_one(cx, out, "states", states);
}

/* That of a folder, or with "whole" the one that a model carries. */
static const sn_tokenizer *tokenizer_of(sn_ctx *cx, const sn_dict *in)
{
    const char *path = sn_dict_text(cx, in, "model");
    if (!sn_dict_kind(in, "whole"))
        return sn_tokenizer_open(cx, path);
    return sn_lm_tokenizer(cx,
                           sn_lm_open(cx, path, &(sn_lm_open_opts){.weights = SN_WEIGHTS_STORED}));
}

/* Cuts the bytes of "text" at "ends", and writes the ids of each part under its number. */
static void encode(sn_ctx *cx, const sn_dict *in, const char *out)
{
    const sn_tokenizer *tokenizer = tokenizer_of(cx, in);
    sn_tensor *bytes = sn_dict_tensor(cx, in, "text");
    sn_tensor *ends = sn_dict_tensor(cx, in, "ends");
    char *text = sn_alloc(cx, (size_t)sn_tensor_count(bytes), NULL);
    if (!text)
        return;
    sn_tensor_read(cx, bytes, SN_U8, text, sn_tensor_count(bytes));

    sn_dict *result = sn_dict_new(cx);
    int64_t start = 0;
    for (int64_t i = 0; i < sn_tensor_count(ends); i++) {
        int64_t end = (int64_t)number_at(cx, ends, i);
        sn_tensor *ids = sn_encode(cx, tokenizer, text + start, end - start, NULL);
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, i);
        sn_dict_set_tensor(cx, result, name, ids);
        start = end;
    }
    sn_safetensors_write(cx, out, result);
}

/* Reads the records in "data" for the "model" under a "template". Writes the inputs and the targets
 * of each as "<its number>.inputs" and "<its number>.targets". */
static void records(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_lm_open_opts how = {.chat_template = sn_dict_text(cx, in, "template")};
    sn_module *model = sn_lm_open(cx, sn_dict_text(cx, in, "model"), &how);
    sn_records *all = sn_records_open(cx, model, sn_dict_text(cx, in, "data"), NULL);
    sn_data *data = sn_records_data(cx, all, 0, 1);
    sn_dict *result = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_data_length(data); i++) {
        const sn_dict *batch = sn_data_fetch(cx, data, &i, 1);
        double number = sn_item(cx, sn_dict_tensor(cx, batch, "record"));
        sn_dict_merge(cx, result, sn_format(cx, "%.0f.", number), batch);
    }
    sn_safetensors_write(cx, out, result);
}

static void keep_chat_part(sn_ctx *cx, void *parts, sn_tensor *ids, bool is_answer)
{
    const char *name =
        sn_format(cx, "%03" PRId64 "%s", sn_dict_count(parts), is_answer ? ".answer" : "");
    sn_dict_set_tensor(cx, parts, name, ids);
}

/* Writes the text of a chat, and its ids: as a prompt if it "asks", or else in their parts. */
static void chat(sn_ctx *cx, const sn_dict *in, const char *out)
{
    const char *description = sn_dict_text(cx, in, "chat");
    json_t *job = description ? sn_json_parse(cx, description, (int64_t)strlen(description)) : NULL;
    const char *source = json_string_value(json_object_get(job, "template"));
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, sn_dict_text(cx, in, "model"));
    if (!source || !tokenizer)
        return;
    sn_chat given = {.template =
                         sn_chat_template_new(cx, source, json_object_get(job, "variables")),
                     .messages = json_object_get(job, "messages"),
                     .tools = json_object_get(job, "tools")};
    bool asks = json_is_true(json_object_get(job, "asks"));
    sn_dict *result = sn_dict_new(cx);
    sn_dict_set_text(cx, result, "text", sn_render_chat(cx, given, asks).text);
    if (asks)
        keep_chat_part(cx, result, sn_encode_chat_prompt(cx, tokenizer, given), false);
    else
        sn_encode_chat(cx, tokenizer, given, keep_chat_part, result);
    sn_safetensors_write(cx, out, result);
}

/* A setting of a layer, from the file's metadata; 0 if it is not there. */
static int64_t setting(sn_ctx *cx, const sn_dict *in, const char *name)
{
    return sn_dict_kind(in, name) ? strtoll(sn_dict_text(cx, in, name), NULL, 10) : 0;
}

static sn_tensor *optional_tensor(sn_ctx *cx, const sn_dict *in, const char *name)
{
    return sn_dict_kind(in, name) ? sn_dict_tensor(cx, in, name) : NULL;
}

/* Copies of the tensors "input.*", which take gradients. */
static sn_dict *input_leaves(sn_ctx *cx, const sn_dict *in)
{
    const sn_dict *inputs = sn_dict_under(cx, in, "input.");
    sn_dict *leaves = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(inputs); i++) {
        sn_tensor *copy = sn_clone(cx, sn_dict_tensor_at(inputs, i));
        sn_dict_set_tensor(cx, leaves, sn_dict_name(inputs, i), sn_require_grad(cx, copy, true));
    }
    return leaves;
}

/* Takes the gradients of the outputs from "seed.*". Writes the outputs, and "grad.*" for the
 * layer's parameters and the leaves. */
static void write_with_gradients(sn_ctx *cx, const sn_dict *in, const char *out, sn_module *layer,
                                 sn_dict *leaves, sn_dict *outputs)
{
    const sn_dict *seeds = sn_dict_under(cx, in, "seed.");
    sn_tensor *loss = sn_scalar(cx, 0);
    for (int64_t i = 0; i < sn_dict_count(outputs); i++) {
        sn_tensor *seed = sn_dict_tensor(cx, seeds, sn_dict_name(outputs, i));
        sn_tensor *weighted = sn_mul(cx, sn_dict_tensor_at(outputs, i), seed);
        loss = sn_add(cx, loss, sn_sum(cx, weighted, SN_ALL_AXES, false));
    }
    sn_backward(cx, loss, NULL);

    sn_dict_merge(cx, leaves, "", sn_module_params(cx, layer));
    sn_dict *grads = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(leaves); i++)
        sn_dict_set_tensor(cx, grads, sn_dict_name(leaves, i),
                           sn_tensor_grad(sn_dict_tensor_at(leaves, i)));
    sn_dict_merge(cx, outputs, "grad.", grads);
    sn_safetensors_write(cx, out, outputs);
}

/* Runs a convolution with the state_dict "weight.*" on "input.x". */
static void conv(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_conv_layer_opts opts = {
        .in = setting(cx, in, "in_channels"),
        .out = setting(cx, in, "out_channels"),
        .kernel = setting(cx, in, "kernel_size"),
        .stride = setting(cx, in, "stride"),
        .dilation = setting(cx, in, "dilation"),
        .groups = setting(cx, in, "groups"),
        .padding = setting(cx, in, "padding"),
        .causal = setting(cx, in, "causal") != 0,
        .no_bias = !sn_dict_kind(in, "weight.bias"),
    };
    sn_module *layer = sn_conv_layer_new(cx, NULL, NULL, &opts);
    sn_module_assign(cx, layer, sn_dict_under(cx, in, "weight."));
    sn_dict *leaves = input_leaves(cx, in);
    sn_dict *outputs = sn_dict_new(cx);
    sn_tensor *y = sn_forward(cx, layer, sn_dict_tensor(cx, leaves, "x"), NULL);
    sn_dict_set_tensor(cx, outputs, "y", y);
    write_with_gradients(cx, in, out, layer, leaves, outputs);
}

/* The same for a GRU or an LSTM, with any of "lengths", "input.h" and "input.c". */
static void recurrent(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_recurrent_opts opts = {
        .in = setting(cx, in, "input_size"),
        .hidden = setting(cx, in, "hidden_size"),
        .layers = setting(cx, in, "num_layers"),
        .no_bias = !sn_dict_kind(in, "weight.bias_ih_l0"),
    };
    bool lstm = setting(cx, in, "lstm") != 0;
    sn_module *layer =
        lstm ? sn_lstm_new(cx, NULL, NULL, &opts) : sn_gru_new(cx, NULL, NULL, &opts);
    sn_module_assign(cx, layer, sn_dict_under(cx, in, "weight."));
    sn_dict *leaves = input_leaves(cx, in);
    sn_recurrent_state state = {.h = optional_tensor(cx, leaves, "h"),
                                .c = optional_tensor(cx, leaves, "c")};
    sn_tensor *x = sn_dict_tensor(cx, leaves, "x");
    sn_tensor *y = sn_recurrent_forward(cx, layer, x, optional_tensor(cx, in, "lengths"), &state);
    sn_dict *outputs = sn_dict_new(cx);
    sn_dict_set_tensor(cx, outputs, "y", y);
    sn_dict_set_tensor(cx, outputs, "h", state.h);
    if (lstm)
        sn_dict_set_tensor(cx, outputs, "c", state.c);
    write_with_gradients(cx, in, out, layer, leaves, outputs);
}

/* Writes each op's result on "x" under its name, and under "grad.<name>" the gradient of x from the
 * seed that has that name. */
static void small_ops(sn_ctx *cx, const sn_dict *in, const char *out)
{
    sn_tensor *x = sn_require_grad(cx, sn_clone(cx, sn_dict_tensor(cx, in, "x")), true);
    sn_tensor *targets = sn_dict_tensor(cx, in, "targets");
    const struct {
        const char *name;
        sn_tensor *y;
    } ops[] = {
        {"pad", sn_pad(cx, x, 1, 3, -2, 0.5)},
        {"flip", sn_flip(cx, x, 1)},
        {"min", sn_min(cx, x, SN_DIMS(1), false)},
        {"sin", sn_sin(cx, x)},
        {"cos", sn_cos(cx, x)},
        {"softplus", sn_softplus(cx, x)},
        {"log_sigmoid", sn_log_sigmoid(cx, x)},
        {"logsumexp", sn_logsumexp(cx, x, SN_DIMS(0, 2), false)},
        {"causal_mask", sn_causal_mask(cx, x)},
        {"mse_loss", sn_mse_loss(cx, x, targets, NULL)},
        {"huber_loss", sn_huber_loss(cx, x, targets, 2.5, NULL)},
        {"binary_cross_entropy", sn_binary_cross_entropy(cx, x, targets, NULL)},
    };
    sn_dict *result = sn_dict_new(cx);
    sn_dict *grads = sn_dict_new(cx);
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        sn_tensor *seed = sn_dict_tensor(cx, in, ops[i].name);
        sn_tensor *grad = NULL;
        sn_grad(cx, SN_TENSORS(ops[i].y), SN_TENSORS(x), &grad, &(sn_grad_opts){.seeds = &seed});
        sn_dict_set_tensor(cx, result, ops[i].name, ops[i].y);
        sn_dict_set_tensor(cx, grads, ops[i].name, grad);
    }
    sn_dict_merge(cx, result, "grad.", grads);
    sn_safetensors_write(cx, out, result);
}

typedef struct job {
    const char *name;
    void (*run)(sn_ctx *cx, const sn_dict *in, const char *out);
} job;

static const job *find_job(const char *name)
{
    static const job jobs[] = {
        {.name = "steps", .run = steps},         {.name = "top_k", .run = top_k},
        {.name = "logits", .run = logits},       {.name = "hidden_states", .run = hidden_states},
        {.name = "encode", .run = encode},       {.name = "conv", .run = conv},
        {.name = "recurrent", .run = recurrent}, {.name = "small_ops", .run = small_ops},
        {.name = "chat", .run = chat},           {.name = "records", .run = records},
    };
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(name, jobs[i].name) == 0)
            return &jobs[i];
    return NULL;
}

int main(int argc, char **argv)
{
    const job *chosen = argc == 4 ? find_job(argv[1]) : NULL;
    if (!chosen) {
        fputs("usage: driver JOB IN OUT\n", stderr);
        return EXIT_USAGE;
    }
    sn_ctx *cx = sn_ctx_new(NULL);
    chosen->run(cx, sn_safetensors_read(cx, argv[2]), argv[3]);
    bool failed = sn_error(cx) != SN_OK;
    fputs(sn_error_message(cx), stderr);
    sn_ctx_free(cx);
    return failed ? 1 : 0;
}
