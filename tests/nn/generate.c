#include "tests/support/test.h"

#include "base/hash.h"
#include "nn/models/sample.h"

static sn_module *small_model(void)
{
    return randomised(
        sn_lm_new(cx, &(sn_lm_opts){.layers = 2, .width = 16, .heads = 2, .seq = 20, .vocab = 31}));
}

TEST(greedy_generation_follows_the_argmax_of_a_full_pass)
{
    sn_module *model = small_model();
    sn_tensor *prompt = IDS(3, 1, 4),
              *added =
                  sn_generate(cx, model, prompt, &(sn_generate_opts){.tokens = 99, .greedy = true});
    expect_shape(added, 18);
    sn_tensor *all =
        SHAPED(sn_concat(cx, SN_TENSORS(prompt, sn_slice(cx, added, 0, 0, -1, 1)), 0), 1, 20);
    expect_same(
        added,
        sn_slice(cx,
                 SHAPED(sn_argmax(cx, sn_forward(cx, model, all, NULL), SN_DIMS(-1), false), 20), 0,
                 2, SN_END, 1));
}

static bool three_more(void *count, int32_t id)
{
    (void)id;
    return ++*(int *)count < 3;
}

TEST(sampling_is_seeded_and_can_slide_or_be_stopped)
{
    sn_module *model = small_model();
    sn_tensor *runs[3];
    for (int i = 0; i < 3; i++) {
        sn_set_seed(cx, i == 2);
        runs[i] = sn_generate(cx, model, IDS(3), &(sn_generate_opts){.tokens = 40, .slide = true});
    }
    expect_shape(runs[0], 40);
    expect_same(runs[0], runs[1]);
    expect(!same_bits(runs[0], runs[2]));
    expect_shape(
        sn_generate(cx, model, IDS(3),
                    &(sn_generate_opts){.tokens = 9, .on_token = three_more, .state = &(int){0}}),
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
