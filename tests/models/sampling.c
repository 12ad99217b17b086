/* How often sn_generate() draws each id, under a temperature, top_k and top_p. */
#include "tests/support/test.h"

/* The distributions are measured on ROWS * DRAWS samples of IDS_DRAWN ids. */
enum {
    IDS_DRAWN = 4,
    ROWS = 500,
    DRAWS = 40
};

/* A model that gives these probabilities whatever its input: its head is a bias alone. */
static sn_module *constant_model(sn_tensor *probabilities)
{
    sn_lm_opts opts = {.layers = 1,
                       .width = 8,
                       .heads = 1,
                       .seq = DRAWS,
                       .vocab = IDS_DRAWN,
                       .arch = SN_ARCH_GPTJ};
    sn_module *model = sn_lm_new(cx, &opts);
    bool recording = sn_set_recording(cx, false);
    sn_assign(cx, sn_module_param(cx, model, "head.weight"), sn_scalar(cx, 0));
    sn_assign(cx, sn_module_param(cx, model, "head.bias"), sn_log(cx, probabilities));
    sn_set_recording(cx, recording);
    return model;
}

static bool count_id(sn_ctx *context, void *state, int64_t row, int32_t id)
{
    (void)context;
    (void)row;
    double *counts = state;
    counts[id]++;
    return true;
}

TEST(temperature_top_k_and_top_p_give_their_distributions)
{
    static const struct {
        const char *name;
        sn_generate_opts opts;
        double shares[IDS_DRAWN];
    } cases[] = {
        {.name = "the default", .shares = {0.1, 0.4, 0.2, 0.3}},
        {.name = "half the temperature squares the odds",
         .opts = {.temperature = 0.5},
         .shares = {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}},
        {.name = "top_k", .opts = {.top_k = 3}, .shares = {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}},
        {.name = "top_p", .opts = {.top_p = 0.6}, .shares = {0, 4 / 7.0, 0, 3 / 7.0}},
        {.name = "top_p of what top_k left",
         .opts = {.top_k = 2, .top_p = 0.5},
         .shares = {0, 1, 0, 0}},
    };
    sn_module *model = constant_model(VECTOR(0.1f, 0.4f, 0.2f, 0.3f));
    sn_tensor *prompts[ROWS];
    for (int row = 0; row < ROWS; row++)
        prompts[row] = IDS(0);

    for (int i = 0; i < SN_LENGTH(cases); i++) {
        double counts[IDS_DRAWN] = {0};
        sn_generate_opts opts = cases[i].opts;
        opts.tokens = DRAWS;
        opts.on_token = count_id;
        opts.state = counts;
        sn_generate(cx, model, (sn_tensors){.count = ROWS, .at = prompts}, NULL, &opts);
        for (int id = 0; id < IDS_DRAWN; id++) {
            set_case_name("%s, id %d", cases[i].name, id);
            double share = cases[i].shares[id];
            expect_near(counts[id] / (ROWS * DRAWS), share, share > 0 ? 0.012 : 0);
        }
    }
}
