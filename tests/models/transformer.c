/* What encoders and decoders compute: against xFormers, and under masks, padding and positions. */
#include "tests/support/test.h"

#define VOCAB 16

typedef struct reference {
    const char *name; /* of a config in examples/configs, and of a fixture from xFormers */
    int64_t parameters;
    int64_t probed_length;
    bool reversible;
} reference;

static const reference references[] = {
    {.name = "encoder", .parameters = 94800, .probed_length = 53},
    {.name = "encoder_reversible", .parameters = 94800, .probed_length = 64, .reversible = true},
    {.name = "encoder_decoder", .parameters = 182384, .probed_length = 64},
    {.name = "encoder_reversible_decoder",
     .parameters = 182384,
     .probed_length = 53,
     .reversible = true},
};

static const sn_mlp_layer_opts relu = {.activation = SN_ACTIVATION_RELU};

static sn_module *example(const char *name)
{
    set_case_name("%s", name);
    return sn_transformer_open(cx, NULL, NULL, sn_format(cx, "examples/configs/%s.json", name));
}

/* t: [B, T, ...] */
static sn_tensor *first_positions(sn_tensor *t, int64_t count)
{
    return sn_slice(cx, t, 1, 0, count, 1);
}

/* xFormers' "encoder.0.attn" is our "encoder.blocks.0.attn". */
static sn_dict *renamed(const sn_dict *theirs)
{
    sn_dict *ours = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(theirs); i++) {
        const char *name = sn_dict_name(theirs, i);
        int stack_length = (int)strcspn(name, ".");
        const char *rest = name + stack_length + 1;
        if (rest[0] >= '0' && rest[0] <= '9')
            name = sn_format(cx, "%.*s.blocks.%s", stack_length, name, rest);
        sn_dict_set_tensor(cx, ours, name, sn_dict_tensor_at(theirs, i));
    }
    return ours;
}

static const sn_dict *xformers_fixture(const char *name)
{
    set_case_name("%s", name);
    return sn_safetensors_read(cx, sn_format(cx, "tests/fixtures/xformers/%s.safetensors", name));
}

static sn_module *model_in(const sn_dict *fixture)
{
    sn_module *model = sn_transformer_parse(cx, NULL, NULL, sn_dict_text(cx, fixture, "config"));
    sn_module_assign(cx, model, renamed(sn_dict_under(cx, fixture, "weight.")));
    return model;
}

TEST(outputs_match_xformers_at_full_length_and_below)
{
    for (int i = 0; i < SN_LENGTH(references); i++) {
        const sn_dict *fixture = xformers_fixture(references[i].name);
        sn_module *model = model_in(fixture);
        sn_tensor *ids = sn_dict_tensor(cx, fixture, "ids");
        sn_tensor *full = sn_forward(cx, model, ids, NULL);
        expect_close(full, sn_dict_tensor(cx, fixture, "output"), 1e-4, 0);
        sn_tensor *shorter = sn_forward(cx, model, first_positions(ids, 11), NULL);
        expect_close(shorter, sn_dict_tensor(cx, fixture, "output_first_11"), 1e-4, 0);
    }
}

/* ids: [B, T]; cotangent: [B, T, width] */
static sn_dict *gradients_of(sn_module *model, sn_tensor *ids, sn_tensor *cotangent)
{
    sn_backward(cx, sn_forward(cx, model, ids, NULL), &(sn_backward_opts){.seed = cotangent});
    return take_gradients(model);
}

TEST(every_gradient_matches_xformers)
{
    for (int i = 0; i < SN_LENGTH(references); i++) {
        const sn_dict *fixture = xformers_fixture(references[i].name);
        sn_tensor *ids = sn_dict_tensor(cx, fixture, "ids");
        sn_tensor *cotangent = sn_dict_tensor(cx, fixture, "cotangent");
        const sn_dict *grads = gradients_of(model_in(fixture), ids, cotangent);
        const sn_dict *expected = renamed(sn_dict_under(cx, fixture, "grad."));
        expect(sn_dict_count(grads) == sn_dict_count(expected));
        expect(sn_dict_count(grads) > 30);
        for (int64_t j = 0; j < sn_dict_count(grads); j++) {
            const char *path = sn_dict_name(grads, j);
            set_case_name("%s, %s", references[i].name, path);
            expect_close(sn_dict_tensor_at(grads, j), sn_dict_tensor(cx, expected, path), 1e-4,
                         1e-5);
        }
    }
}

TEST(the_reference_stacks_have_the_reference_sizes)
{
    for (int i = 0; i < SN_LENGTH(references); i++)
        expect(sn_module_size(cx, example(references[i].name)) == references[i].parameters);
}

TEST(gradients_have_the_same_bits_in_every_activation_mode)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, 64), VOCAB);
    sn_tensor *cotangent = NORMAL(2, 64, 48);
    for (int i = 0; i < SN_LENGTH(references); i++) {
        sn_module *model = randomised(example(references[i].name));
        sn_module_set_memory_mode(cx, model, SN_MEMORY_STORE);
        const sn_dict *stored = gradients_of(model, ids, cotangent);
        sn_module_set_memory_mode(cx, model, SN_MEMORY_RECOMPUTE);
        expect_same_dicts(gradients_of(model, ids, cotangent), stored);
        if (references[i].reversible) {
            sn_module_set_memory_mode(cx, model, SN_MEMORY_REBUILD);
            expect_same_dicts(gradients_of(model, ids, cotangent), stored);
        }
    }
}

/* Changes each token but the first in turn, and counts those that move some earlier output. */
static int count_leaking_tokens(sn_module *model, int64_t length)
{
    const int64_t unused_id = VOCAB - 1;
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, length), unused_id);
    sn_tensor *before = sn_forward(cx, model, ids, NULL);
    int leaks = 0;
    sn_scope scope = sn_scope_open(cx);
    for (int64_t t = 1; t < length; t++) {
        sn_tensor *changed = sn_clone(cx, ids);
        sn_assign(cx, sn_select(cx, changed, 1, t), sn_scalar(cx, (double)unused_id));
        sn_tensor *after = sn_forward(cx, model, changed, NULL);
        expect(!same_bits(after, before));
        if (!same_bits(first_positions(after, t), first_positions(before, t)))
            leaks++;
        sn_scope_close(cx, scope);
    }
    return leaks;
}

TEST(causal_stacks_hide_every_later_token)
{
    for (int i = 0; i < SN_LENGTH(references); i++) {
        sn_module *model = randomised(example(references[i].name));
        expect(count_leaking_tokens(model, references[i].probed_length) == 0);
    }
}

TEST(the_classic_linformer_hides_no_later_token)
{
    expect(count_leaking_tokens(randomised(example("encoder_classic")), 53) == 52);
}

TEST(causal_cross_attention_needs_equal_lengths)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, 60), VOCAB);
    sn_forward_opts opts = {.target = first_positions(ids, 9)};
    sn_forward(cx, example("encoder_decoder"), ids, &opts);
    expect_error(SN_ERR_SHAPE, "decoder.blocks.0.cross: attention: causal cross attention needs "
                               "equal lengths, not 9 and 60");
}

/* A reversible encoder and a decoder, with this attention in all three places. */
static sn_module *encoder_decoder_with(const sn_attention_layer_opts *attention)
{
    sn_blocks_opts stacks[] = {
        {.layers = 2,
         .width = 8,
         .attention = attention,
         .mlp = &relu,
         .vocab = VOCAB,
         .positions = SN_POSITIONS_SINE,
         .reversible = true},
        {.layers = 1,
         .width = 8,
         .attention = attention,
         .cross = attention,
         .mlp = &relu,
         .vocab = VOCAB,
         .decoder = true,
         .pre_norm = true},
    };
    return randomised(sn_transformer_new(cx, NULL, NULL, stacks, SN_LENGTH(stacks)));
}

TEST(padding_changes_no_real_position_in_any_kind_of_attention)
{
    static const struct {
        const char *name;
        sn_attention_kind kind;
        bool causal;
    } cases[] = {
        {.name = "softmax", .kind = SN_ATTENTION_SOFTMAX},
        {.name = "causal softmax", .kind = SN_ATTENTION_SOFTMAX, .causal = true},
        {.name = "classic Linformer", .kind = SN_ATTENTION_LINFORMER},
        {.name = "causal Linformer", .kind = SN_ATTENTION_LINFORMER, .causal = true},
    };
    const int64_t seq = 20;
    const int64_t real = 17;
    sn_tensor *source = sn_randint(cx, SN_DIMS(1, seq), VOCAB);
    sn_tensor *target = sn_randint(cx, SN_DIMS(1, seq), VOCAB);
    sn_tensor *is_real = sn_greater(cx, sn_scalar(cx, (double)real), sn_arange(cx, SN_F32, seq));
    sn_tensor *mask = SHAPED(sn_cast(cx, is_real, SN_I32), 1, seq);
    sn_forward_opts with_padding = {.mask = mask, .target = target, .target_mask = mask};
    sn_forward_opts without_padding = {.target = first_positions(target, real)};

    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        sn_attention_layer_opts attention = {
            .heads = 2, .seq = seq, .kind = cases[i].kind, .causal = cases[i].causal};
        sn_module *model = encoder_decoder_with(&attention);
        sn_tensor *padded = sn_forward(cx, model, source, &with_padding);
        sn_tensor *cut = sn_forward(cx, model, first_positions(source, real), &without_padding);
        expect_close(first_positions(padded, real), cut, 1e-5, 0);
    }
}

TEST(sine_positions_follow_their_formula_at_an_odd_width)
{
    const int seq = 50;
    const int width = 7;

    /* Both branches give zero, so the output is the input plus the positions. */
    sn_attention_layer_opts attention = {.heads = 1, .out_deviation = SN_ZERO};
    sn_mlp_layer_opts mlp = {.out_deviation = SN_ZERO, .activation = SN_ACTIVATION_RELU};
    sn_blocks_opts stack = {.layers = 1,
                            .width = width,
                            .attention = &attention,
                            .mlp = &mlp,
                            .positions = SN_POSITIONS_SINE,
                            .pre_norm = true};
    sn_module *model = sn_transformer_new(cx, NULL, NULL, &stack, 1);
    sn_tensor *zeros = sn_zeros(cx, SN_DIMS(1, seq, width));
    const double *positions = values_of(sn_forward(cx, model, zeros, NULL)); /* [seq, width] */

    for (int t = 0; t < seq; t++) {
        for (int channel = 0; channel < width; channel++) {
            set_case_name("position %d, channel %d", t, channel);
            int pair = channel / 2;
            double angle = t / pow(10000, 2.0 * pair / width);
            double expected = channel % 2 == 0 ? sin(angle) : cos(angle);
            expect_near(positions[t * width + channel], expected, 1e-6);
        }
    }
}
