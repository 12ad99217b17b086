/* Streamed training and scoring, and models that go past their length. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define SEQ 101
#define VOCAB 31
#define SMALL .layers = 3, .width = 16, .heads = 4, .seq = SEQ, .vocab = VOCAB, .dropout = 0.2
#define GATED .attention = SN_ATTENTION_GATED, .window = 6, .rank = 5

typedef struct variant {
    const char *name;
    sn_lm_opts opts;
    bool lora;
} variant;

static const variant variants[] = {
    {.name = "gated and reversible", .opts = {SMALL, GATED}},
    {.name = "gated and plain", .opts = {SMALL, GATED, .residual = SN_RESIDUAL_PLAIN}},
    {.name = "gated Llama with grouped heads",
     .opts = {SMALL, GATED, .arch = SN_ARCH_LLAMA, .key_heads = 2}},
    {.name = "gated GPT-2, with learned positions", .opts = {SMALL, GATED, .arch = SN_ARCH_GPT2}},
    {.name = "gated GPT-J, with parallel blocks", .opts = {SMALL, GATED, .arch = SN_ARCH_GPTJ}},
    {.name = "gated with LoRA", .opts = {SMALL, GATED}, .lora = true},
    {.name = "chunked", .opts = {SMALL, .attention = SN_ATTENTION_CHUNKED, .window = 6}},
    {.name = "slots by position", .opts = {SMALL, .window = 6, .rank = 5}},
    {.name = "shared projections",
     .opts = {SMALL, .window = 6, .rank = 5, .share_projections = true}},
};

static sn_module *model_of(const variant *row)
{
    sn_module *model = sn_lm_new(cx, &row->opts);
    if (row->lora)
        sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2});
    return randomised(model);
}

static void stream(sn_module *model, int64_t segment)
{
    sn_module_set_memory_mode(cx, model, SN_MEMORY_STREAM);
    sn_lm_set_segment(cx, model, segment);
}

/* The gradients by path, and the "loss". Every call draws the same dropout. */
static sn_dict *gradients_of(sn_module *model, sn_tensor *inputs, sn_tensor *targets)
{
    sn_set_random_state(cx, 11);
    sn_tensor *loss = sn_lm_loss(cx, model, inputs, targets);
    sn_backward(cx, loss, NULL);
    sn_dict *results = take_gradients(model);
    sn_dict_set_tensor(cx, results, "loss", sn_detach(cx, loss));
    return results;
}

TEST_ROWS(streamed_gradients_match_stored_ones_with_dropout, variants)
{
    /* Shorter than a chunk, between one and two, of several, and all but one position. */
    static const int64_t segments[] = {1, 5, 7, 23, SEQ - 1};
    sn_module *model = model_of(row);
    sn_tensor *inputs = sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
    sn_tensor *targets = sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
    sn_assign(cx, sn_slice(cx, targets, 1, 20, 50, 1), sn_scalar(cx, SN_IGNORE));
    sn_set_training(cx, true);
    sn_module_set_memory_mode(cx, model, SN_MEMORY_STORE);
    const sn_dict *stored = gradients_of(model, inputs, targets);

    for (int i = 0; i < SN_LENGTH(segments); i++) {
        stream(model, segments[i]);
        const sn_dict *streamed = gradients_of(model, inputs, targets);
        expect(sn_dict_count(streamed) == sn_dict_count(stored));
        for (int64_t j = 0; j < sn_dict_count(stored); j++) {
            const char *name = sn_dict_name(stored, j);
            set_case_name("%s in segments of %" PRId64, name, segments[i]);
            sn_tensor *expected = sn_dict_tensor_at(stored, j);
            expect(largest(expected) > 0);
            expect_close(sn_dict_tensor(cx, streamed, name), expected, 1e-5, 1e-8);
        }
    }
}

TEST(the_loss_is_the_mean_cross_entropy_of_the_logits)
{
    sn_module *model = model_of(&variants[0]);
    sn_tensor *inputs = sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
    sn_tensor *targets = sn_randint(cx, SN_DIMS(2, SEQ), VOCAB);
    sn_assign(cx, sn_slice(cx, targets, 1, 20, 50, 1), sn_scalar(cx, SN_IGNORE));
    sn_tensor *logits = sn_forward(cx, model, inputs, NULL);
    stream(model, 23);
    expect_close(sn_lm_loss(cx, model, inputs, targets),
                 sn_cross_entropy(cx, logits, targets, NULL), 1e-6, 0);
}

/* The gradient that a loss on the last token gives the embedding of an id that only the first has.
 */
static double gradient_of_first_token(sn_module *model, int64_t length)
{
    const int64_t rare_id = VOCAB - 1;
    sn_tensor *inputs = sn_randint(cx, SN_DIMS(1, length), rare_id);
    sn_assign(cx, sn_select(cx, inputs, 1, 0), sn_scalar(cx, (double)rare_id));
    sn_tensor *targets = sn_clone(cx, inputs);
    sn_assign(cx, sn_slice(cx, targets, 1, 0, length - 1, 1), sn_scalar(cx, SN_IGNORE));
    stream(model, 37);
    const sn_dict *grads = gradients_of(model, inputs, targets);
    return largest(sn_select(cx, sn_dict_tensor(cx, grads, "tokens.weight"), 0, rare_id));
}

TEST(a_loss_on_the_last_token_reaches_the_first_through_every_segment)
{
    sn_module *model =
        randomised(sn_lm_new(cx, &(sn_lm_opts){SMALL, GATED, .head = SN_HEAD_UNTIED}));

    /* Gates that are nearly shut, so that what the slots hold does not fade to nothing. */
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (strstr(sn_dict_name(params, i), "attn.gate."))
            sn_assign(cx, param, sn_scale(cx, sn_detach(cx, param), 0.05));
    }
    expect(gradient_of_first_token(model, 1000) > 0);
}

TEST(without_slots_that_loss_does_not_reach_the_first_token)
{
    sn_lm_opts chunked = {SMALL, .attention = SN_ATTENTION_CHUNKED, .window = 6,
                          .head = SN_HEAD_UNTIED};
    expect(gradient_of_first_token(randomised(sn_lm_new(cx, &chunked)), 1000) == 0);
}

static int64_t peak_of_a_step(int64_t length)
{
    sn_lm_opts opts = {.layers = 2, .width = 32, .heads = 2, .seq = length, GATED};
    sn_module *model = sn_lm_new(cx, &opts);
    stream(model, 512);
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = model, .steps = 1, .batch = 1}, 1);
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    return sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
}

TEST(eight_times_the_length_takes_under_a_quarter_more_memory)
{
    expect(peak_of_a_step(8192) < peak_of_a_step(1024) * 5 / 4);
}

TEST(softmax_attention_cannot_stream)
{
    sn_module *model = sn_lm_new(cx, &(sn_lm_opts){SMALL, .arch = SN_ARCH_LLAMA});
    sn_module_set_memory_mode(cx, model, SN_MEMORY_STREAM);
    expect_error(SN_ERR_ARGUMENT, "softmax attention needs all earlier keys");
}

TEST(a_model_with_a_layer_of_its_users_cannot_stream)
{
    sn_module *model = model_of(&variants[1]);
    sn_module *blocks = sn_module_child(cx, model, "blocks");
    sn_linear_layer_new(cx, blocks, "own", &(sn_linear_layer_opts){.in = 16, .out = 16});
    stream(model, 23);
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, SEQ), VOCAB);
    sn_lm_loss(cx, model, ids, ids);
    expect_error(SN_ERR_UNSUPPORTED, "layers were added");
}

TEST(ids_that_change_before_the_backward_pass_are_refused)
{
    sn_module *model = model_of(&variants[0]);
    stream(model, 23);
    for (int changed = 0; changed < 2; changed++) {
        sn_tensor *ids[] = {sn_randint(cx, SN_DIMS(2, SEQ), VOCAB),
                            sn_randint(cx, SN_DIMS(2, SEQ), VOCAB)};
        sn_tensor *loss = sn_lm_loss(cx, model, ids[0], ids[1]);
        sn_assign(cx, ids[changed], sn_scalar(cx, 1));
        sn_backward(cx, loss, NULL);
        expect_error(SN_ERR_STATE, "changed in place");
    }
}

/* Past the length */

TEST(a_gated_model_scores_past_its_length_as_a_full_pass_does)
{
    sn_module *model = model_of(&variants[0]);
    const int64_t length = 5 * (int64_t)SEQ;
    sn_tensor *inputs = sn_randint(cx, SN_DIMS(2, length), VOCAB);
    sn_tensor *targets = sn_randint(cx, SN_DIMS(2, length), VOCAB);
    sn_set_recording(cx, false);
    sn_tensor *logits = sn_forward(cx, model, inputs, NULL);
    sn_lm_set_segment(cx, model, 50);
    expect_close(sn_lm_loss(cx, model, inputs, targets),
                 sn_cross_entropy(cx, logits, targets, NULL), 1e-6, 0);
}

TEST(a_gated_model_generates_past_its_length_what_a_full_pass_chooses)
{
    const int64_t prompt_length = 3 * (int64_t)SEQ;
    const int64_t new_tokens = 40;
    sn_module *model = model_of(&variants[0]);
    sn_lm_set_segment(cx, model, 50);
    sn_tensor *prompt = sn_randint(cx, SN_DIMS(prompt_length), VOCAB);
    sn_tensor *added = NULL;
    sn_generate_opts opts = {.tokens = new_tokens, .greedy = true};
    sn_generate(cx, model, SN_TENSORS(prompt), &added, &opts);

    sn_tensor *all = SHAPED(sn_concat(cx, SN_TENSORS(prompt, added), 0), 1, -1);
    sn_tensor *logits = sn_select(cx, sn_forward(cx, model, all, NULL), 0, 0);
    sn_tensor *before_new = sn_slice(cx, logits, 0, prompt_length - 1, -1, 1);
    expect_same(added, sn_argmax(cx, before_new, SN_DIMS(1), false));
}

static sn_module *reopened(sn_lm_opts opts, int64_t seq)
{
    sn_module_save(cx, randomised(sn_lm_new(cx, &opts)), scratch("m.ckpt"));
    return sn_lm_open(cx, scratch("m.ckpt"), &(sn_lm_open_opts){.seq = seq});
}

TEST(a_lengthened_rotary_model_is_one_that_was_made_that_long)
{
    sn_lm_opts opts = {SMALL, .arch = SN_ARCH_LLAMA};
    sn_module *lengthened = reopened(opts, 300);
    opts.seq = 300;
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, 300), VOCAB);
    expect_same(sn_forward(cx, lengthened, ids, NULL),
                sn_forward(cx, randomised(sn_lm_new(cx, &opts)), ids, NULL));
}

TEST(a_shorter_length_leaves_the_models_own)
{
    expect(sn_lm_max_length(cx, reopened((sn_lm_opts){SMALL, .arch = SN_ARCH_GPT2}, 10)) == SEQ);
}

TEST(learned_positions_cannot_be_lengthened)
{
    reopened((sn_lm_opts){SMALL, GATED, .arch = SN_ARCH_GPT2}, SEQ + 1);
    expect_error(SN_ERR_RANGE, "at most 101 positions, since it has learned a vector for each");
}

TEST(slots_by_position_cannot_be_lengthened)
{
    reopened((sn_lm_opts){SMALL}, SEQ + 1);
    expect_error(SN_ERR_RANGE, "a column of E and F for each");
}
