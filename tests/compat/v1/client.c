/* client FOLDER: a program as it was written against version 1.0. It has an op, a module, a source
 * and callbacks of its own. */
#include <sennit/sennit.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

static sn_ctx *cx;

#define CHECK(condition) ((condition) ? (void)0 : give_up(#condition))

static void give_up(const char *condition)
{
    fprintf(stderr, "%s is false. %s\n", condition, sn_error_message(cx));
    exit(1);
}

static void triple_backward(sn_ctx *c, sn_node *node)
{
    sn_node_give(c, node, 0,
                 sn_scale(c, sn_node_grad(node, 0), *(const double *)sn_node_attrs(node)));
}

static sn_tensor *triple(sn_ctx *c, void *state, sn_tensor *const *inputs)
{
    static const sn_op op = {"triple", triple_backward, sizeof(double)};
    sn_tensor *y = sn_scale(c, sn_detach(c, inputs[0]), 3);
    return sn_record(c, &op, y, SN_TENSORS(inputs[0]), SN_NO_TENSORS, state);
}

static void tensors(void)
{
    float values[] = {1, 2, 3, 4};
    sn_tensor *x = sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, 2), values,
                                  &(sn_wrap_opts){.strides = (int64_t[]){1, 2}, .read_only = true});
    x = sn_require_grad(cx, sn_clone(cx, x), true);
    sn_tensor *y = sn_linear(cx, x, x, NULL,
                             &(sn_linear_opts){.addend = x, .activation = SN_ACTIVATION_RELU}),
              *grad;
    sn_tensor *total = sn_sum(cx, y, SN_ALL_AXES, false);
    sn_grad(cx, SN_TENSORS(total), SN_TENSORS(x), &grad, &(sn_grad_opts){.retain_graph = true});
    sn_backward(cx, total, &(sn_backward_opts){.seed = sn_scalar(cx, 2)});
    CHECK(sn_item(cx, total) == 68 && sn_item(cx, sn_max(cx, grad, SN_DIMS(0, 1), false)) == 15);
    CHECK(sn_item(cx, sn_max(cx, sn_tensor_grad(x), SN_ALL_AXES, false)) == 30);
    CHECK(sn_gradcheck(cx, triple, &(double){3}, SN_TENSORS(x),
                       &(sn_gradcheck_opts){.step = 0.1}) == SN_OK);

    int64_t scored = 0;
    sn_tensor *targets = sn_tensor_new(cx, SN_I32, SN_DIMS(2), (int32_t[]){1, SN_IGNORE});
    sn_tensor *loss =
        sn_cross_entropy(cx, sn_zeros(cx, SN_DIMS(2, 7)), targets,
                         &(sn_loss_opts){.scored = &scored, .reduction = SN_REDUCE_SUM});
    CHECK(fabs(sn_item(cx, loss) - log(7)) < 1e-6 && scored == 1);
    CHECK(!sn_matmul(cx, x, sn_zeros(cx, SN_DIMS(3))) && sn_error(cx) == SN_ERR_SHAPE);
    sn_error_clear(cx);
}

static sn_tensor *forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                          const sn_forward_opts *opts)
{
    (void)state;
    return sn_forward(c, sn_module_child(c, self, "linear"), x, opts);
}

static sn_tensor *distance(sn_ctx *c, void *state, sn_module *model, sn_dict *batch, double *weight,
                           sn_dict *sums)
{
    (void)state, (void)weight, (void)sums;
    sn_tensor *x = sn_dict_tensor(c, batch, "x"),
              *error = sn_sub(c, sn_forward(c, model, x, NULL), x);
    return sn_sum(c, sn_mul(c, error, error), SN_ALL_AXES, false);
}

static int64_t length(void *state)
{
    return state ? 0 : 40;
}

static void fetch(sn_ctx *c, void *state, const int64_t *indices, int64_t count, sn_dict *batch)
{
    (void)state;
    sn_dict_set_tensor(
        c, batch, "x",
        sn_scale(c, sn_cast(c, sn_tensor_new(c, SN_I64, SN_DIMS(count, 1), indices), SN_F32),
                 0.05));
}

static void count_steps(sn_ctx *c, void *steps, sn_trainer *trainer, const sn_event *event)
{
    if (event->type == SN_EVENT_STEP_END && sn_dict_kind(event->results, "loss") == SN_KIND_REAL)
        sn_trainer_log(c, trainer, "steps", (double)++*(int64_t *)steps);
}

static void keep_last(sn_ctx *c, void *last, int64_t step, const sn_dict *metrics)
{
    *(double *)last = (double)step + sn_dict_real(c, metrics, "steps");
}

static void training(const char *folder)
{
    sn_module *model = sn_module_new(
        cx, NULL, NULL, &(sn_module_class){.forward = forward, .loss = distance}, NULL);
    sn_linear_layer_new(cx, model, "linear",
                        &(sn_linear_layer_opts){.in = 1, .out = 1, .deviation = SN_ZERO});
    sn_data *data = sn_data_new(cx, &(sn_data_class){.length = length, .fetch = fetch}, NULL);
    sn_trainer *trainer = sn_trainer_new(
        cx, &(sn_trainer_opts){
                .model = model,
                .optim = sn_sgd_new(cx, model, &(sn_sgd_opts){.rate = 0.1, .momentum = 0.8}),
                .data = data,
                .val = data,
                .steps = 100,
                .batch = 10,
                .accumulate = 2,
                .clip = 1,
                .resume = folder,
                .schedule = sn_schedule_new(
                    cx, &(sn_schedule_opts){.warmup_steps = 3, .decay = SN_DECAY_COSINE})});
    int64_t steps = 0;
    double last = 0;
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "count", .event = count_steps}, &steps));
    sn_trainer_add(cx, trainer, sn_logger_new(cx, &(sn_logger_class){.log = keep_last}, &last));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = folder,
                                                                           .monitor = "val/loss",
                                                                           .keep = SN_KEEP_NONE}));
    CHECK(sn_trainer_fit(cx, trainer) == SN_OK && last == 200 &&
          sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 100);
    CHECK(sn_dict_real(cx, sn_checkpoint_read(cx, sn_checkpoint_find(cx, folder)),
                       "metric.val/loss") < 1e-4);
}

static void language(void)
{
    sn_module *model = sn_lm_new(cx, &(sn_lm_opts){.layers = 1,
                                                   .width = 8,
                                                   .heads = 2,
                                                   .seq = 16,
                                                   .arch = SN_ARCH_LLAMA,
                                                   .head = SN_HEAD_UNTIED});
    CHECK(sn_module_size(cx, model) == 2 * 256 * 8 + 4 * 64 + 3 * 8 * 32 + 3 * 8);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .targets = "attn.q"});
    sn_module_set_memory_mode(cx, model, SN_MEMORY_RECOMPUTE);
    CHECK(sn_dict_int(cx, sn_causality_probe(cx, model, &(sn_causality_opts){.length = 5}),
                      "causal") == 1);
    sn_tensor *prompt = sn_encode(cx, sn_lm_tokenizer(cx, model), "rope", 4, NULL), *added;
    sn_generate(cx, model, SN_TENSORS(prompt), &added,
                &(sn_generate_opts){.tokens = 20, .greedy = true, .slide = true});
    CHECK(sn_tensor_count(added) == 20 &&
          strcmp(sn_decode(cx, sn_tokenizer_open(cx, NULL), prompt, NULL), "rope") == 0);
}

int main(int argc, char **argv)
{
    cx = sn_ctx_new(&(sn_ctx_opts){.seed = 7, .threads = 2, .memory_limit = 64 << 20});
    CHECK(argc == 2 && atoi(sn_version()) == SN_VERSION_MAJOR &&
          sn_ctx_stat(cx, SN_STAT_THREADS) == 2);
    tensors();
    training(argv[1]);
    language();
    sn_ctx_free(cx);
    return 0;
}
