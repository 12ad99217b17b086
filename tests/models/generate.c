/* Continuing prompts: greedy decoding, the sliding window, sampling, and when a row ends. */
#include "tests/support/hub.h"

#define SEQ 20
#define VOCAB 31

static sn_module *small_model(void)
{
    sn_lm_opts opts = {.layers = 2, .width = 16, .heads = 2, .seq = SEQ, .vocab = VOCAB};
    return randomised(sn_lm_new(cx, &opts));
}

/* The new ids after one prompt. */
static sn_tensor *continued(sn_module *model, sn_tensor *prompt, sn_generate_opts opts)
{
    sn_tensor *added = NULL;
    sn_generate(cx, model, SN_TENSORS(prompt), &added, &opts);
    return added;
}

static sn_tensor *part(sn_tensor *ids, int64_t start, int64_t end)
{
    return sn_slice(cx, ids, 0, start, end, 1);
}

/* The likeliest next id at each position, by one full pass. ids, result: [T] */
static sn_tensor *likeliest_after(sn_module *model, sn_tensor *ids)
{
    sn_tensor *logits = sn_forward(cx, model, SHAPED(ids, 1, -1), NULL);
    return SHAPED(sn_argmax(cx, logits, SN_DIMS(-1), false), -1);
}

TEST(prompts_of_different_lengths_each_follow_the_argmax_until_the_model_is_full)
{
    sn_module *model = small_model();
    sn_tensors prompts = SN_TENSORS(IDS(3, 1, 4), IDS(7), sn_randint(cx, SN_DIMS(17), VOCAB));
    sn_tensor *added[3];
    sn_generate(cx, model, prompts, added, &(sn_generate_opts){.tokens = 99, .greedy = true});
    for (int i = 0; i < SN_LENGTH(added); i++) {
        int64_t prompt_length = sn_tensor_count(prompts.at[i]);
        set_case_name("a prompt of %" PRId64 " tokens", prompt_length);
        sn_tensor *inputs = sn_concat(cx, SN_TENSORS(prompts.at[i], part(added[i], 0, -1)), 0);
        expect_shape(inputs, SEQ);
        expect_same(added[i], part(likeliest_after(model, inputs), prompt_length - 1, SN_END));
    }
}

TEST(a_full_window_slides_to_its_later_half)
{
    const int64_t prompt_length = 25;
    sn_module *model = small_model();
    sn_tensor *prompt = sn_randint(cx, SN_DIMS(prompt_length), VOCAB);
    sn_generate_opts opts = {.tokens = 9, .greedy = true, .slide = true};
    sn_tensor *added = continued(model, prompt, opts);

    /* The first new token follows the last SEQ of the prompt. */
    sn_tensor *first_window = part(prompt, -SEQ, SN_END);
    expect_same(part(added, 0, 1), part(likeliest_after(model, first_window), -1, SN_END));

    /* The others follow the half window that ends with that token. */
    sn_tensor *all = sn_concat(cx, SN_TENSORS(prompt, added), 0);
    sn_tensor *second_window = part(all, prompt_length + 1 - SEQ / 2, -1);
    expect_same(part(added, 1, SN_END),
                part(likeliest_after(model, second_window), SEQ / 2 - 1, SN_END));
}

TEST(a_prompt_that_is_too_long_is_an_error_unless_the_window_may_slide)
{
    continued(small_model(), sn_randint(cx, SN_DIMS(25), VOCAB), (sn_generate_opts){.tokens = 9});
    expect_error(SN_ERR_SHAPE, "the prompt has 25 tokens, but the model takes at most 20");
}

static sn_tensor *forty_sampled(sn_module *model, uint64_t seed)
{
    sn_set_seed(cx, seed);
    return continued(model, IDS(3), (sn_generate_opts){.tokens = 40, .slide = true});
}

TEST(the_seed_decides_what_is_sampled)
{
    sn_module *model = small_model();
    sn_tensor *first = forty_sampled(model, 0);
    expect_shape(first, 40);
    sn_tensor *again = forty_sampled(model, 0);
    expect_same(first, again);
    expect(!same_bits(first, forty_sampled(model, 1)));
}

TEST(a_row_ends_at_an_end_token)
{
    sn_module *model = small_model();
    sn_tensor *unended = forty_sampled(model, 0);
    sn_tensor *fifth_and_sixth = part(unended, 4, 6);
    sn_set_seed(cx, 0);
    sn_tensor *ended =
        continued(model, IDS(3), (sn_generate_opts){.tokens = 40, .end_ids = fifth_and_sixth});
    int64_t length = sn_tensor_count(ended);
    expect(length <= 5);
    expect(same_bits(ended, part(unended, 0, length)));
}

static bool stop_at_the_third(sn_ctx *context, void *state, int64_t row, int32_t id)
{
    (void)context;
    (void)row;
    (void)id;
    int *heard = state;
    *heard += 1;
    return *heard < 3;
}

TEST(a_row_ends_when_its_listener_says_so)
{
    int heard = 0;
    sn_generate_opts opts = {.tokens = 9, .on_token = stop_at_the_third, .state = &heard};
    sn_tensor *added = continued(small_model(), IDS(3), opts);
    expect_shape(added, 3);
}

TEST(sampling_never_yields_an_id_that_the_tokenizer_lacks)
{
    const double tokenizer_size = 300; /* and the model has 340 logits */
    sn_module *model = sn_lm_open(cx, hub_fixture("gptj", ""), NULL);
    sn_tensor *no_ids = sn_arange(cx, SN_I32, 0);
    sn_generate_opts nearly_uniform = {
        .tokens = 600, .temperature = 100, .end_ids = no_ids, .slide = true};
    sn_tensor *ids = continued(model, IDS(5), nearly_uniform);
    expect(sn_tensor_count(ids) == 600);
    expect(largest(ids) < tokenizer_size);
    expect(largest(ids) > tokenizer_size - 10);
}
