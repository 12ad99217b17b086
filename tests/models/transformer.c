#include "tests/support/test.h"

static const char *const reference_names[] = {"encoder", "encoder_reversible", "encoder_decoder",
                                              "encoder_reversible_decoder"};

/* xFormers' "encoder.0.attn" is our "encoder.blocks.0.attn". */
static sn_dict *renamed(const sn_dict *theirs)
{
    sn_dict *ours = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(theirs); i++) {
        const char *name = sn_dict_name(theirs, i);
        sn_dict_set_tensor(
            cx, ours, sn_format(cx, "%.8s%s%s", name, name[8] <= '9' ? "blocks." : "", name + 8),
            sn_dict_tensor_at(theirs, i));
    }
    return ours;
}

TEST(outputs_and_every_gradient_match_xformers)
{
    for (int i = 0; i < 4; i++) {
        const sn_dict *file = sn_safetensors_read(
            cx, sn_format(cx, "tests/fixtures/xformers/%s.safetensors", reference_names[i]));
        sn_module *model = sn_transformer_parse(cx, NULL, NULL, sn_dict_text(cx, file, "config"));
        sn_module_assign(cx, model, renamed(sn_dict_under(cx, file, "weight.")));
        sn_tensor *ids = sn_dict_tensor(cx, file, "ids"),
                  *output = sn_forward(cx, model, ids, NULL);
        expect_close(output, sn_dict_tensor(cx, file, "output"), 1e-4, 0);
        expect_close(sn_forward(cx, model, sn_slice(cx, ids, 1, 0, 11, 1), NULL),
                     sn_dict_tensor(cx, file, "output_first_11"), 1e-4, 0);

        sn_backward(cx, output, &(sn_backward_opts){.seed = sn_dict_tensor(cx, file, "cotangent")});
        const sn_dict *grads = take_gradients(model),
                      *expected = renamed(sn_dict_under(cx, file, "grad."));
        expect(sn_dict_count(grads) == sn_dict_count(expected) && sn_dict_count(grads) > 30);
        for (int64_t j = 0; j < sn_dict_count(grads); j++)
            expect_close(sn_dict_tensor_at(grads, j),
                         sn_dict_tensor(cx, expected, sn_dict_name(grads, j)), 1e-4, 1e-5);
    }
}

static sn_module *example(const char *name)
{
    return sn_transformer_open(cx, NULL, NULL, sn_format(cx, "examples/configs/%s.json", name));
}

TEST(the_reference_stacks_have_the_reference_sizes_and_the_same_gradients_in_every_mode)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, 64), 16), *seed = NORMAL(2, 64, 48);
    for (int i = 0; i < 4; i++) {
        sn_module *model = randomised(example(reference_names[i]));
        expect(sn_module_size(cx, model) == (i < 2 ? 94800 : 182384));
        const sn_dict *stored = NULL;
        for (sn_memory_mode mode = SN_MEMORY_STORE;
             mode <= (i % 2 ? SN_MEMORY_REBUILD : SN_MEMORY_RECOMPUTE); mode++) {
            sn_module_set_memory_mode(cx, model, mode);
            sn_backward(cx, sn_forward(cx, model, ids, NULL), &(sn_backward_opts){.seed = seed});
            const sn_dict *grads = take_gradients(model);
            expect_same_dicts(grads, stored = stored ? stored : grads);
        }
    }
}

/* How many changes of one token move some earlier output. */
static int leaking_tokens(sn_module *model, int64_t length)
{
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, length), 15),
              *before = sn_forward(cx, randomised(model), ids, NULL);
    int leaks = 0;
    sn_scope scope = sn_scope_open(cx);
    for (int64_t t = 1; t < length; t++, sn_scope_close(cx, scope)) {
        sn_tensor *changed = sn_clone(cx, ids);
        sn_assign(cx, sn_select(cx, changed, 1, t), sn_scalar(cx, 15));
        sn_tensor *after = sn_forward(cx, model, changed, NULL);
        leaks += !same_bits(sn_slice(cx, after, 1, 0, t, 1), sn_slice(cx, before, 1, 0, t, 1));
        expect(!same_bits(after, before));
    }
    return leaks;
}

TEST(causal_stacks_hide_every_later_token_and_the_classic_linformer_hides_none)
{
    for (int i = 0; i < 4; i++)
        expect(leaking_tokens(example(reference_names[i]), i % 3 ? 64 : 53) == 0);
    expect(leaking_tokens(example("encoder_classic"), 53) == 52);
}

static const sn_mlp_layer_opts relu = {.activation = SN_ACTIVATION_RELU};

TEST(structs_build_the_same_model_as_json)
{
    const sn_attention_layer_opts attention = {
        .heads = 4, .seq = 64, .kind = SN_ATTENTION_LINFORMER, .causal = true};
    sn_blocks_opts stacks[2] = {{.layers = 3,
                                 .width = 48,
                                 .attention = &attention,
                                 .mlp = &relu,
                                 .vocab = 16,
                                 .seq = 64,
                                 .positions = SN_POSITIONS_LEARNED}};
    stacks[1] = stacks[0];
    stacks[1].layers = 2;
    stacks[1].cross = &attention;
    stacks[1].decoder = true;
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, 60), 16);
    expect_same(sn_forward(cx, sn_transformer_new(cx, NULL, NULL, stacks, 2), ids, NULL),
                sn_forward(cx, example("encoder_decoder"), ids, NULL));

    sn_forward(cx, example("encoder_decoder"), ids,
               &(sn_forward_opts){.target = sn_slice(cx, ids, 1, 0, 9, 1)});
    expect_error(SN_ERR_SHAPE, "decoder.blocks.0.cross: attention: causal cross attention needs "
                               "equal lengths, not 9 and 60");
    stacks[1] = stacks[0];
    stacks[1].reversible = true;
    sn_transformer_new(cx, NULL, NULL, stacks, 2);
    expect_error(SN_ERR_ARGUMENT, "[1]: reversible and plain encoder stacks cannot be mixed");
}

TEST(padding_changes_no_real_position_in_any_kind_of_attention)
{
    sn_tensor *source = sn_randint(cx, SN_DIMS(1, 20), 16),
              *target = sn_randint(cx, SN_DIMS(1, 20), 16);
    sn_tensor *mask = SHAPED(
        sn_cast(cx, sn_greater(cx, sn_scalar(cx, 17), sn_arange(cx, SN_F32, 20)), SN_I32), 1, 20);
    for (int i = 0; i < 4; i++) {
        sn_attention_layer_opts attention = {.heads = 2,
                                             .seq = 20,
                                             .kind = i < 2 ? SN_ATTENTION_SOFTMAX
                                                           : SN_ATTENTION_LINFORMER,
                                             .causal = i % 2};
        sn_blocks_opts stacks[] = {
            {.layers = 2,
             .width = 8,
             .attention = &attention,
             .mlp = &relu,
             .vocab = 16,
             .positions = SN_POSITIONS_SINE,
             .reversible = true},
            {.layers = 1,
             .width = 8,
             .attention = &attention,
             .cross = &attention,
             .mlp = &relu,
             .vocab = 16,
             .decoder = true,
             .pre_norm = true},
        };
        sn_module *model = randomised(sn_transformer_new(cx, NULL, NULL, stacks, 2));
        sn_tensor *padded =
            sn_forward(cx, model, source,
                       &(sn_forward_opts){.mask = mask, .target = target, .target_mask = mask});
        sn_tensor *cut =
            sn_forward(cx, model, sn_slice(cx, source, 1, 0, 17, 1),
                       &(sn_forward_opts){.target = sn_slice(cx, target, 1, 0, 17, 1)});
        expect_close(sn_slice(cx, padded, 1, 0, 17, 1), cut, 1e-5, 0);
    }
}

TEST(sine_positions_follow_their_formula_at_an_odd_width)
{
    sn_attention_layer_opts attention = {.heads = 1, .out_deviation = SN_ZERO};
    sn_mlp_layer_opts mlp = {.out_deviation = SN_ZERO, .activation = SN_ACTIVATION_RELU};
    sn_blocks_opts stack = {.layers = 1,
                            .width = 7,
                            .attention = &attention,
                            .mlp = &mlp,
                            .positions = SN_POSITIONS_SINE,
                            .pre_norm = true};
    const double *y = values_of(sn_forward(cx, sn_transformer_new(cx, NULL, NULL, &stack, 1),
                                           sn_zeros(cx, SN_DIMS(1, 50, 7)), NULL));
    for (int t = 0; t < 50; t++)
        for (int c = 0; c < 7; c++)
            expect_near(y[7 * t + c], (c % 2 ? cos : sin)(t / pow(10000, (c - c % 2) / 7.0)), 1e-6);
}

/* The reference config, with the first `from` after `context` replaced. */
static const char *edited(const char *name, const char *context, const char *from, const char *to)
{
    const char *text = read_file(sn_format(cx, "examples/configs/%s.json", name))->text,
               *at = strstr(strstr(text, context), from);
    expect(at != NULL);
    return sn_format(cx, "%.*s%s%s", (int)(at - text), text, to, at + strlen(from));
}

TEST(each_dropout_of_a_config_acts_in_training_alone)
{
    const char *places[][2] = {{"multi_head", "\"residual_dropout\": 0"},
                               {"linformer", "\"dropout\": 0"},
                               {"MLP", "\"dropout\": 0"}};
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, 9), 16),
              *plain = sn_forward(cx, example("encoder"), ids, NULL);
    for (int i = 0; i < 6; i++) {
        sn_module *model =
            sn_transformer_parse(cx, NULL, NULL,
                                 edited("encoder", places[i / 2][0], places[i / 2][1],
                                        sn_format(cx, "%s.5", places[i / 2][1])));
        sn_set_training(cx, i % 2);
        expect(same_bits(sn_forward(cx, model, ids, NULL), plain) == (i % 2 == 0));
    }
}

TEST(a_bad_or_unknown_key_is_an_error_with_its_path)
{
    const char *cases[][4] = {
        {"", "\"num_heads\": 4", "\"num_heads\": 5",
         "[0].multi_head_config.num_heads: 5 does not divide dim_model 48"},
        {"", "\"causal\"", "\"casual\"",
         "[0].multi_head_config.attention.casual: unknown or unsupported key; the nearest is "
         "\"causal\""},
        {"", "\"block_type\"", "\"blocktype\"",
         "[0].blocktype: unknown or unsupported key; the nearest is \"block_type\""},
        {"_cross", "\"linformer\"", "\"favor\"",
         "[1].multi_head_config_cross.attention.name: \"favor\" is not supported"},
        {"", "\"num_layers\": 3", "\"num_layers\": 1000000000",
         "[0].num_layers: 1000000000 is not between 1 and 4096"},
        {"", "\"num_layers\": 3", "\"num_layers\": \"3\"",
         "[0].num_layers: it is a string, but must be an integer"},
        {"MLP", "\"dim_model\": 48", "\"dim_model\": 32",
         "[0].feedforward_config.dim_model: 32 differs from the stack's, 48"},
        {"MLP", "\"dropout\": 0", "\"dropout\": 1",
         "[0].feedforward_config.dropout: 1 must be at least 0 and below 1"},
        {"", "\"vocab_size\": 16,", "", "[0].position_encoding_config.vocab_size: it is missing"},
        {"", "\"name\": \"linformer\"", "\"k\": 4, \"name\": \"scaled_dot_product\"",
         "attention.k: only the Linformer has a rank"},
        {"", "\"num_layers\": 3", "\"num_layers\": 3, \"num_layers\": 4", "line 5, column"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        expect(!sn_transformer_parse(
            cx, NULL, NULL, edited("encoder_decoder", cases[i][0], cases[i][1], cases[i][2])));
        expect_error(SN_ERR_FORMAT, cases[i][3]);
    }
}

TEST(a_language_model_needs_one_causal_stack)
{
    sn_lm_open_xformers(cx, "examples/configs/encoder_classic.json");
    expect_error(SN_ERR_ARGUMENT, "[0].multi_head_config.attention.causal: it must be true");
    sn_lm_open_xformers(cx, "examples/configs/encoder_decoder.json");
    expect_error(SN_ERR_ARGUMENT, "one stack, but the config has 2");

    sn_module *model = randomised(sn_lm_open_xformers(
        cx, write_text("bom.json", edited("encoder_reversible", "", "[", "\xef\xbb\xbf[\r\n"))));
    sn_module_save(cx, model, scratch("m.ckpt"));
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, 64), 16), *logits = sn_forward(cx, model, ids, NULL);
    expect_shape(logits, 1, 64, 16);
    expect_same(sn_forward(cx, sn_lm_open(cx, scratch("m.ckpt"), NULL), ids, NULL), logits);
}
