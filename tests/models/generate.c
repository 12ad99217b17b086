#include "tests/support/test.h"

#include "base/hash.h"
#include "models/sample.h"

static sn_module *small_model(void)
{
    return randomised(
        sn_lm_new(cx, &(sn_lm_opts){.layers = 2, .width = 16, .heads = 2, .seq = 20, .vocab = 31}));
}

static sn_tensor *continued(sn_module *model, sn_tensor *prompt, sn_generate_opts opts)
{
    sn_tensor *added;
    sn_generate(cx, model, SN_TENSORS(prompt), &added, &opts);
    return added;
}

static sn_tensor *likeliest_after(sn_module *model, sn_tensor *ids)
{
    return SHAPED(
        sn_argmax(cx, sn_forward(cx, model, SHAPED(ids, 1, -1), NULL), SN_DIMS(-1), false), -1);
}

TEST(prompts_of_different_lengths_each_follow_the_argmax_of_a_full_pass)
{
    sn_module *model = small_model();
    sn_tensors prompts = SN_TENSORS(IDS(3, 1, 4), IDS(7), sn_randint(cx, SN_DIMS(17), 31));
    sn_tensor *added[3];
    sn_generate(cx, model, prompts, added, &(sn_generate_opts){.tokens = 99, .greedy = true});
    for (int i = 0; i < 3; i++) {
        sn_tensor *all =
            sn_concat(cx, SN_TENSORS(prompts.at[i], sn_slice(cx, added[i], 0, 0, -1, 1)), 0);
        expect_shape(all, 20);
        expect_same(added[i], sn_slice(cx, likeliest_after(model, all), 0,
                                       sn_tensor_count(prompts.at[i]) - 1, SN_END, 1));
    }
}

TEST(a_full_window_slides_to_its_later_half_only_when_asked)
{
    sn_module *model = small_model();
    sn_tensor *prompt = sn_randint(cx, SN_DIMS(25), 31),
              *added = continued(model, prompt,
                                 (sn_generate_opts){.tokens = 9, .greedy = true, .slide = true});
    sn_tensor *all = sn_concat(cx, SN_TENSORS(prompt, added), 0);
    expect_same(
        sn_slice(cx, added, 0, 0, 1, 1),
        sn_slice(cx, likeliest_after(model, sn_slice(cx, all, 0, 5, 25, 1)), 0, -1, SN_END, 1));
    expect_same(
        sn_slice(cx, added, 0, 1, SN_END, 1),
        sn_slice(cx, likeliest_after(model, sn_slice(cx, all, 0, 16, -1, 1)), 0, 9, SN_END, 1));
    continued(model, prompt, (sn_generate_opts){.tokens = 9});
    expect_error(SN_ERR_SHAPE, "the prompt has 25 tokens, but the model takes at most 20");
}

static bool three_more(sn_ctx *c, void *count, int64_t row, int32_t id)
{
    (void)c, (void)row, (void)id;
    return ++*(int *)count < 3;
}

TEST(sampling_is_seeded_and_ends_at_an_end_token_or_on_request)
{
    sn_module *model = small_model();
    sn_tensor *runs[3];
    for (int i = 0; i < 3; i++) {
        sn_set_seed(cx, i == 2);
        runs[i] = continued(model, IDS(3), (sn_generate_opts){.tokens = 40, .slide = true});
    }
    expect_shape(runs[0], 40);
    expect_same(runs[0], runs[1]);
    expect(!same_bits(runs[0], runs[2]));
    sn_set_seed(cx, 0);
    sn_tensor *ended =
        continued(model, IDS(3),
                  (sn_generate_opts){.tokens = 40, .end_ids = sn_slice(cx, runs[0], 0, 4, 6, 1)});
    expect(sn_tensor_count(ended) <= 5 &&
           same_bits(ended, sn_slice(cx, runs[0], 0, 0, sn_tensor_count(ended), 1)));
    expect_shape(
        continued(model, IDS(3),
                  (sn_generate_opts){.tokens = 9, .on_token = three_more, .state = &(int){0}}),
        3);
}

static void expect_shares(sn_generate_opts opts, const double *shares)
{
    float logits[] = {logf(0.1f), logf(0.4f), logf(0.2f), logf(0.3f)};
    double counts[4] = {0};
    for (uint64_t i = 0; i < 20000; i++, sn_scope_close(cx, 0))
        counts[sn_sample(cx, logits, 4, &opts, sn_hash(0, i))]++;
    for (int i = 0; i < 4; i++)
        expect_near(counts[i] / 20000, shares[i], shares[i] > 0 ? 0.012 : 0);
}

TEST(temperature_top_k_and_top_p_give_their_distributions)
{
    expect_shares((sn_generate_opts){0}, (double[]){0.1, 0.4, 0.2, 0.3});
    expect_shares((sn_generate_opts){.temperature = 0.5},
                  (double[]){1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
    expect_shares((sn_generate_opts){.top_k = 3}, (double[]){0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
    expect_shares((sn_generate_opts){.top_p = 0.6}, (double[]){0, 4 / 7.0, 0, 3 / 7.0});
    expect_shares((sn_generate_opts){.top_k = 2, .top_p = 0.5}, (double[]){0, 1, 0, 0});
}
