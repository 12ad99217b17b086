/* A conversation keeps its KV cache, takes it back where a template rewrites earlier turns, and
 * forgets old turns when the model is full. */
#include "nn/kv_cache.h"
#include "tests/support/rows.h"

#define VOCAB 128 /* bytes that are characters by themselves */
#define ANSWER_TOKENS 5
#define EACH_TURN(words)                                            \
    "{% for m in messages %}{{ m.role[0] }}:" words ";{% endfor %}" \
    "{% if add_generation_prompt %}a:{% endif %}"
#define WHOLE_TURNS EACH_TURN("{{ m.content }}")
#define SHORTENED_TURNS EACH_TURN("{{ m.content if loop.last else m.content[:2] }}")

static sn_module *model_of(sn_lm_opts opts, const char *template)
{
    opts.layers = 2;
    opts.width = 16;
    opts.heads = 2;
    opts.vocab = VOCAB;
    sn_module *model = randomised(sn_lm_new(cx, &opts));
    sn_tensor *file = sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(template)), template);
    sn_dict_set_tensor(cx, sn_module_config(cx, model), "extra.file.chat_template.jinja", file);
    return model;
}

static const struct {
    const char *name;
    sn_lm_opts opts;
    bool goes_back;
} models[] = {
    {.name = "softmax attention", .opts = {.arch = SN_ARCH_LLAMA, .seq = 128}, .goes_back = true},
    {.name = "learned positions", .opts = {.arch = SN_ARCH_GPT2, .seq = 128}, .goes_back = true},
    {.name = "a sliding window that has moved on",
     .opts = {.arch = SN_ARCH_MISTRAL, .seq = 128, .sliding_window = 4}},
    {.name = "the causal Linformer", .opts = {.seq = 128, .window = 4}},
};

/* The cache */

/* ids: [T]; the result: [T, VOCAB] */
static sn_tensor *logits_of(sn_module *model, sn_tensor *ids, sn_cache *cache)
{
    sn_tensor *logits =
        sn_forward(cx, model, SHAPED(ids, 1, -1), &(sn_forward_opts){.cache = cache});
    return sn_select(cx, logits, 0, 0);
}

TEST_ROWS(a_cache_that_is_rewound_goes_back_or_is_emptied, models)
{
    const int64_t seen = 100;
    const int64_t shared = 6;
    sn_set_recording(cx, false);
    sn_module *model = model_of(row->opts, WHOLE_TURNS);
    sn_tensor *first = sn_arange(cx, SN_I32, seen);
    sn_cache *cache = sn_cache_new(cx, 1);
    for (int64_t t = 0; t < seen; t++)
        logits_of(model, sn_slice(cx, first, 0, t, t + 1, 1), cache);

    sn_cache_rewind(cache, 0, shared);
    int64_t kept = cache->lengths[0];
    expect(kept == (row->goes_back ? shared : 0));

    sn_tensor *second = IDS(0, 1, 2, 3, 4, 5, 90, 80, 70);
    int64_t length = sn_tensor_count(second);
    sn_tensor *cached = logits_of(model, sn_slice(cx, second, 0, kept, length, 1), cache);
    sn_tensor *whole = logits_of(model, second, NULL);
    expect_close(cached, sn_slice(cx, whole, 0, kept, length, 1), 1e-5, 0);
}

/* Turns */

static const sn_generate_opts greedily = {.tokens = ANSWER_TOKENS, .greedy = true};

static const char *answer_without_cache(sn_module *model, const char *const *messages)
{
    sn_tensor *ids = NULL;
    sn_generate(cx, model, SN_TENSORS(sn_chat_prompt_ids(cx, model, messages)), &ids, &greedily);
    const char *answer = sn_decode(cx, sn_lm_tokenizer(cx, model), ids, NULL);
    expect_ok();
    expect(strlen(answer) == ANSWER_TOKENS);
    return answer;
}

static void expect_answers_of_whole_history(sn_module *model)
{
    sn_conversation *talk = sn_conversation_new(cx, model, NULL);
    const char *first = sn_conversation_say(cx, talk, "rope", &greedily);
    expect_text_is(first, answer_without_cache(model, SN_NAMES("user", "rope")));
    const char *second = sn_conversation_say(cx, talk, "knot", &greedily);
    expect_text_is(second, answer_without_cache(model, SN_NAMES("user", "rope", "assistant", first,
                                                                "user", "knot")));
    const char *const *all = SN_NAMES("user", "rope", "assistant", first, "user", "knot",
                                      "assistant", second, "user", "sail");
    expect_text_is(sn_conversation_say(cx, talk, "sail", &greedily),
                   answer_without_cache(model, all));
}

TEST_ROWS(a_conversation_answers_as_its_whole_history_does, models)
{
    expect_answers_of_whole_history(model_of(row->opts, WHOLE_TURNS));
}

TEST_ROWS(so_it_does_if_the_template_rewrites_earlier_turns, models)
{
    expect_answers_of_whole_history(model_of(row->opts, SHORTENED_TURNS));
}

/* A position's embedding is read only when that position runs. */
TEST(earlier_turns_do_not_run_again)
{
    sn_module *model = model_of((sn_lm_opts){.arch = SN_ARCH_GPT2, .seq = 128}, WHOLE_TURNS);
    sn_conversation *talk = sn_conversation_new(cx, model, NULL);
    const char *first = sn_conversation_say(cx, talk, "rope", &greedily);
    const char *const *both = SN_NAMES("user", "rope", "assistant", first, "user", "knot");
    const char *expected = answer_without_cache(model, both);

    sn_tensor *positions = sn_module_param(cx, model, "positions.weight");
    sn_set_recording(cx, false);
    sn_assign(cx, sn_select(cx, positions, 0, 3), sn_full(cx, SN_DIMS(16), NAN));
    expect_text_is(sn_conversation_say(cx, talk, "knot", &greedily), expected);
}

/* An exchange takes 15 tokens, the system message 6, and asking for an answer 9. */
TEST(a_full_model_forgets_its_oldest_exchange_and_keeps_the_system_message)
{
    sn_module *model = model_of((sn_lm_opts){.arch = SN_ARCH_LLAMA, .seq = 40}, WHOLE_TURNS);
    sn_conversation *talk = sn_conversation_new(cx, model, "Sir");
    sn_conversation_say(cx, talk, "rope", &greedily);
    const char *second = sn_conversation_say(cx, talk, "knot", &greedily);
    const char *third = sn_conversation_say(cx, talk, "sail", &greedily);
    const char *const *kept =
        SN_NAMES("system", "Sir", "user", "knot", "assistant", second, "user", "sail");
    expect_text_is(third, answer_without_cache(model, kept));
    expect(strcmp(third, answer_without_cache(model, kept + 2)) != 0);
}
