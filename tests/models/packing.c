/* The short cuts of a model's own loss, against cross entropy on all the logits of padded rows. */
#include "base/profile.h"

#include "tests/support/hub.h"
#include "tests/support/rows.h"

#define X SN_IGNORE
#define ROWS 4
#define LENGTH 12

/* The rows share six ids. */
static sn_tensor *shared_inputs(void)
{
    return SHAPED(IDS(5, 9, 3, 7, 7, 2, 11, 12, 13, 14, 15, 16, /**/
                      5, 9, 3, 7, 7, 2, 21, 22, 0, 0, 0, 0,     /**/
                      5, 9, 3, 7, 7, 2, 11, 32, 33, 34, 0, 0,   /**/
                      5, 9, 3, 7, 7, 2, 41, 0, 0, 0, 0, 0),
                  ROWS, LENGTH);
}

static sn_tensor *distinct_inputs(void)
{
    return sn_randint(cx, SN_DIMS(ROWS, LENGTH), 200);
}

static sn_tensor *answers(void)
{
    return SHAPED(IDS(X, X, X, X, X, X, X, 13, 14, X, 16, 1, /**/
                      X, X, X, X, X, 21, 22, 1, X, X, X, X,  /**/
                      X, X, X, X, X, X, X, X, 34, 1, X, X,   /**/
                      X, X, X, X, X, X, 1, X, X, X, X, X),
                  ROWS, LENGTH);
}

/* Its first row is scored whole, and its last not at all. */
static sn_tensor *uneven_targets(void)
{
    return SHAPED(IDS(9, 3, 7, 7, 2, 11, 12, 13, 14, 15, 16, 1, /**/
                      X, X, X, X, X, 21, 22, 1, X, X, X, X,     /**/
                      X, 3, X, X, X, X, X, X, X, X, X, X,       /**/
                      X, X, X, X, X, X, X, X, X, X, X, X),
                  ROWS, LENGTH);
}

static sn_dict *short_cut_gradients(sn_module *model, sn_tensor *inputs, sn_tensor *targets)
{
    sn_set_seed(cx, 3);
    sn_backward(cx, sn_lm_loss(cx, model, inputs, targets), NULL);
    return take_gradients(model);
}

static void expect_plain_gradients(sn_module *model, sn_tensor *inputs, sn_tensor *targets)
{
    const sn_dict *ours = short_cut_gradients(model, inputs, targets);
    sn_set_seed(cx, 3);
    sn_backward(cx, sn_cross_entropy(cx, sn_forward(cx, model, inputs, NULL), targets, NULL), NULL);
    const sn_dict *plain = take_gradients(model);
    expect(sn_dict_count(plain) > 0);
    double overall = 0;
    for (int64_t i = 0; i < sn_dict_count(plain); i++)
        overall = fmax(overall, largest(sn_dict_tensor_at(plain, i)));
    expect(overall > 0);
    for (int64_t i = 0; i < sn_dict_count(plain); i++) {
        sn_tensor *own = sn_dict_tensor(cx, ours, sn_dict_name(plain, i));
        expect_close(own, sn_dict_tensor_at(plain, i), 1e-5,
                     1e-7 * overall); /* a key's bias has 0 */
    }
}

static sn_module *fixture(const char *family, double dropout)
{
    return sn_lm_open(cx, hub_fixture(family, ""), &(sn_lm_open_opts){.dropout = dropout});
}

TEST(a_shared_prefix_gives_the_plain_gradients_in_every_family)
{
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        set_case_name("%s", hub_families[i]);
        expect_plain_gradients(fixture(hub_families[i], SN_ZERO), shared_inputs(), answers());
    }
}

TEST(packed_rows_give_the_plain_gradients_in_every_family)
{
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        set_case_name("%s", hub_families[i]);
        sn_module *model = fixture(hub_families[i], SN_ZERO);
        expect_plain_gradients(model, distinct_inputs(), answers());
        expect_plain_gradients(model, shared_inputs(), uneven_targets());
    }
}

TEST(packed_rows_drop_what_padded_rows_would)
{
    sn_set_training(cx, true);
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        set_case_name("%s", hub_families[i]);
        expect_plain_gradients(fixture(hub_families[i], 0.2), shared_inputs(), answers());
    }
}

TEST(adapters_get_the_plain_gradients)
{
    sn_module *model = fixture("llama", 0);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .token_ids = IDS(1, 9)});
    expect_plain_gradients(randomised(model), shared_inputs(), answers());
}

static const struct {
    const char *name;
    sn_attention_kind attention;
} reversible_models[] = {
    {.name = "softmax", .attention = SN_ATTENTION_SOFTMAX},
    {.name = "gated, of which only the head is spared", .attention = SN_ATTENTION_GATED},
};

TEST_ROWS(a_reversible_model_gets_the_plain_gradients, reversible_models)
{
    sn_lm_opts shape = {.layers = 2, .width = 16, .heads = 2, .seq = LENGTH};
    shape.attention = row->attention;
    expect_plain_gradients(randomised(sn_lm_new(cx, &shape)), shared_inputs(), answers());
}

TEST(recomputing_packed_layers_keeps_the_bits)
{
    sn_module *model = fixture("llama", 0);
    const sn_dict *stored = short_cut_gradients(model, shared_inputs(), answers());
    sn_module_set_memory_mode(cx, model, SN_MEMORY_RECOMPUTE);
    expect_same_dicts(short_cut_gradients(model, shared_inputs(), answers()), stored);
}

/* The work that is done */

/* Of the ops with this name, in one forward and backward pass. */
static double flops_of(const char *op, sn_module *model, sn_tensor *inputs, sn_tensor *targets)
{
    sn_profile_begin(cx);
    short_cut_gradients(model, inputs, targets);
    double flops = 0;
    for (int64_t i = 0; i < cx->profile->count; i++)
        if (strcmp(cx->profile->ops[i].name, op) == 0)
            flops = cx->profile->ops[i].flops;
    SN_HOLD(cx->profile, NULL);
    return flops;
}

/* Two layers of GPT-2, which has 12 width^2 weights in each, of which 2 are of keys and values. */
static sn_module *two_layers(void)
{
    sn_lm_opts shape = {.arch = SN_ARCH_GPT2, .layers = 2, .width = 8, .heads = 2, .seq = LENGTH};
    return sn_lm_new(cx, &shape);
}

TEST(the_prefix_is_computed_once_padding_never_and_the_last_layer_where_it_is_scored)
{
    const double tokens = 5 + (7 + 3 + 5 + 2); /* the prefix ends before the first target */
    const double scored = 10;
    const double head = 256.0 / 8; /* in the same units */
    double products = (12 + 2) * tokens + (10 + head) * scored;
    expect(flops_of("linear", two_layers(), shared_inputs(), answers()) == 2 * 8 * 8 * products);
}

TEST(nothing_runs_backwards_below_the_lowest_layer_that_trains)
{
    const double tokens = 5 + (7 + 3 + 5 + 2);
    const double scored = 10;
    sn_module *model = two_layers();
    sn_module_freeze(cx, model, "tokens,positions,blocks.0");
    double products = 2 * (2 * tokens + 10 * scored); /* for the inputs and for the weights */
    expect(flops_of("linear backward", model, shared_inputs(), answers()) == 2 * 8 * 8 * products);
}
