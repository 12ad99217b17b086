/* Describing a transformer: by xFormers-style JSON, or by structs. */
#include "tests/support/test.h"

#define VOCAB 16

static const char *example_path(const char *name)
{
    return sn_format(cx, "examples/configs/%s.json", name);
}

static sn_module *example(const char *name)
{
    return sn_transformer_open(cx, NULL, NULL, example_path(name));
}

typedef struct edit {
    const char *after; /* the search for `from` starts at this text; default: at the start */
    const char *from;
    const char *to;
} edit;

/* The text of an example, with one place replaced. */
static const char *edited(const char *name, edit change)
{
    const char *text = read_file(example_path(name))->text;
    const char *start = change.after ? strstr(text, change.after) : text;
    expect(start != NULL);
    const char *place = strstr(start, change.from);
    expect(place != NULL);
    const char *rest = place + strlen(change.from);
    return sn_format(cx, "%.*s%s%s", (int)(place - text), text, change.to, rest);
}

/* The encoder of the examples. */
static const sn_attention_layer_opts linformer = {
    .heads = 4,
    .seq = 64,
    .kind = SN_ATTENTION_LINFORMER,
    .causal = true,
};
static const sn_mlp_layer_opts relu = {.activation = SN_ACTIVATION_RELU};
static const sn_blocks_opts encoder = {
    .layers = 3,
    .width = 48,
    .attention = &linformer,
    .mlp = &relu,
    .vocab = VOCAB,
    .seq = 64,
    .positions = SN_POSITIONS_LEARNED,
};

TEST(structs_build_the_same_model_as_json)
{
    sn_blocks_opts decoder = encoder;
    decoder.layers = 2;
    decoder.cross = &linformer;
    decoder.decoder = true;
    sn_blocks_opts stacks[] = {encoder, decoder};
    sn_module *from_structs = sn_transformer_new(cx, NULL, NULL, stacks, SN_LENGTH(stacks));
    sn_module *from_json = example("encoder_decoder");
    sn_tensor *ids = sn_randint(cx, SN_DIMS(2, 60), VOCAB);
    expect_same(sn_forward(cx, from_structs, ids, NULL), sn_forward(cx, from_json, ids, NULL));
}

TEST(reversible_and_plain_encoder_stacks_cannot_be_mixed)
{
    sn_blocks_opts reversible = encoder;
    reversible.reversible = true;
    sn_blocks_opts stacks[] = {encoder, reversible};
    sn_transformer_new(cx, NULL, NULL, stacks, SN_LENGTH(stacks));
    expect_error(SN_ERR_ARGUMENT, "[1]: reversible and plain encoder stacks cannot be mixed");
}

TEST(each_dropout_of_a_config_acts_in_training_alone)
{
    static const edit dropouts[] = {
        {.after = "multi_head",
         .from = "\"residual_dropout\": 0",
         .to = "\"residual_dropout\": 0.5"},
        {.after = "linformer", .from = "\"dropout\": 0", .to = "\"dropout\": 0.5"},
        {.after = "MLP", .from = "\"dropout\": 0", .to = "\"dropout\": 0.5"},
    };
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, 9), VOCAB);
    sn_tensor *without_dropout = sn_forward(cx, example("encoder"), ids, NULL);
    for (int i = 0; i < SN_LENGTH(dropouts); i++) {
        set_case_name("the dropout of %s", dropouts[i].after);
        sn_module *model = sn_transformer_parse(cx, NULL, NULL, edited("encoder", dropouts[i]));
        sn_set_training(cx, false);
        expect_same(sn_forward(cx, model, ids, NULL), without_dropout);
        sn_set_training(cx, true);
        expect(!same_bits(sn_forward(cx, model, ids, NULL), without_dropout));
    }
}

TEST(a_bad_or_unknown_key_is_an_error_with_its_path)
{
    static const struct {
        const char *name;
        edit change;
        const char *message;
    } cases[] = {
        {.name = "uneven heads",
         .change = {.from = "\"num_heads\": 4", .to = "\"num_heads\": 5"},
         .message = "[0].multi_head_config.num_heads: 5 does not divide dim_model 48"},
        {.name = "a misspelt inner key",
         .change = {.from = "\"causal\"", .to = "\"casual\""},
         .message = "[0].multi_head_config.attention.casual: unknown or unsupported key; "
                    "the nearest is \"causal\""},
        {.name = "a misspelt required key",
         .change = {.from = "\"block_type\"", .to = "\"blocktype\""},
         .message = "[0].blocktype: unknown or unsupported key; the nearest is \"block_type\""},
        {.name = "an unsupported attention",
         .change = {.after = "_cross", .from = "\"linformer\"", .to = "\"favor\""},
         .message = "[1].multi_head_config_cross.attention.name: \"favor\" is not supported"},
        {.name = "too many layers",
         .change = {.from = "\"num_layers\": 3", .to = "\"num_layers\": 1000000000"},
         .message = "[0].num_layers: 1000000000 is not between 1 and 4096"},
        {.name = "a string for a number",
         .change = {.from = "\"num_layers\": 3", .to = "\"num_layers\": \"3\""},
         .message = "[0].num_layers: it is a string, but must be an integer"},
        {.name = "two widths",
         .change = {.after = "MLP", .from = "\"dim_model\": 48", .to = "\"dim_model\": 32"},
         .message = "[0].feedforward_config.dim_model: 32 differs from the stack's, 48"},
        {.name = "a dropout of 1",
         .change = {.after = "MLP", .from = "\"dropout\": 0", .to = "\"dropout\": 1"},
         .message = "[0].feedforward_config.dropout: 1 must be at least 0 and below 1"},
        {.name = "a missing key",
         .change = {.from = "\"vocab_size\": 16,", .to = ""},
         .message = "[0].position_encoding_config.vocab_size: it is missing"},
        {.name = "a key of another attention",
         .change = {.from = "\"name\": \"linformer\"",
                    .to = "\"k\": 4, \"name\": \"scaled_dot_product\""},
         .message = "attention.k: only the Linformer has a rank"},
        {.name = "a repeated key",
         .change = {.from = "\"num_layers\": 3", .to = "\"num_layers\": 3, \"num_layers\": 4"},
         .message = "line 5, column"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        const char *json = edited("encoder_decoder", cases[i].change);
        expect(sn_transformer_parse(cx, NULL, NULL, json) == NULL);
        expect_error(SN_ERR_FORMAT, cases[i].message);
    }
}

TEST(a_language_model_needs_a_causal_stack)
{
    sn_lm_open_xformers(cx, example_path("encoder_classic"));
    expect_error(SN_ERR_ARGUMENT, "[0].multi_head_config.attention.causal: it must be true");
}

TEST(a_language_model_needs_a_single_stack)
{
    sn_lm_open_xformers(cx, example_path("encoder_decoder"));
    expect_error(SN_ERR_ARGUMENT, "one stack, but the config has 2");
}

TEST(a_language_model_from_a_config_with_a_byte_order_mark_is_saved_and_opened_again)
{
    const char *json = edited("encoder_reversible", (edit){.from = "[", .to = "\xef\xbb\xbf[\r\n"});
    sn_module *model = randomised(sn_lm_open_xformers(cx, write_text("bom.json", json)));
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, 64), VOCAB);
    sn_tensor *logits = sn_forward(cx, model, ids, NULL);
    expect_shape(logits, 1, 64, VOCAB);

    sn_module_save(cx, model, scratch("m.ckpt"));
    sn_module *opened = sn_lm_open(cx, scratch("m.ckpt"), NULL);
    expect_same(sn_forward(cx, opened, ids, NULL), logits);
}
