/* A model's own way to sample: its generation_config.json, as transformers reads it. */
#include "models/formats/hub.h"
#include "models/sample.h"

#include <string.h>

#define DEFAULT_TOP_K 50

/* Each changes what transformers generates, unless it has this value or is empty. */
static const struct {
    const char *key;
    double neutral;
} ignored_settings[] = {
    {.key = "num_beams", .neutral = 1},
    {.key = "typical_p", .neutral = 1},
    {.key = "guidance_scale", .neutral = 1},
    {.key = "no_repeat_ngram_size"},
    {.key = "epsilon_cutoff"},
    {.key = "eta_cutoff"},
    {.key = "penalty_alpha"},
    {.key = "min_length"},
    {.key = "min_new_tokens"},
    {.key = "bad_words_ids"},
    {.key = "suppress_tokens"},
    {.key = "begin_suppress_tokens"},
    {.key = "sequence_bias"},
    {.key = "forced_bos_token_id"},
    {.key = "forced_eos_token_id"},
    {.key = "stop_strings"},
};

static void announce_ignored(sn_fields file)
{
    for (int i = 0; i < SN_LENGTH(ignored_settings); i++) {
        const char *key = ignored_settings[i].key;
        const json_t *value = sn_field(file, key);
        bool is_neutral =
            json_is_number(value) && json_number_value(value) == ignored_settings[i].neutral;
        if (sn_field_is_set(file, key) && !is_neutral)
            sn_notice(file.cx, "note: " SN_GENERATION_CONFIG " sets %s, which Sennit ignores", key);
    }
}

static void fill_sampling(sn_fields file, sn_generate_opts *opts)
{
    opts->temperature = sn_real_or(opts->temperature, sn_field_real(file, "temperature", 0));
    opts->top_k = sn_int_or(opts->top_k, sn_field_int(file, "top_k", 0, INT64_MAX, DEFAULT_TOP_K));
    opts->top_p = sn_real_or(opts->top_p, sn_field_real(file, "top_p", 0));
    opts->min_p = sn_real_or(opts->min_p, sn_field_real(file, "min_p", 0));
}

sn_status sn_lm_fill_sampling_sized(sn_ctx *cx, sn_module *model, sn_generate_opts *opts,
                                    size_t size)
{
    const char *what = "sampling";
    sn_generate_opts filled;
    if (!SN_GIVEN(cx, what, model) || !SN_GIVEN(cx, what, opts) ||
        !SN_READ_OPTS(cx, what, filled, opts, size))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *text = sn_carried_file(cx, sn_module_config(cx, model), SN_GENERATION_CONFIG);
    json_t *json = text ? sn_json_parse(cx, text->data, sn_bytes_of(text)) : NULL;
    sn_fields file = sn_fields_of(cx, json, SN_GENERATION_CONFIG);
    announce_ignored(file);

    filled.tokens = sn_int_or(filled.tokens, sn_field_int(file, "max_new_tokens", 1, INT64_MAX, 0));
    filled.repetition_penalty =
        sn_real_or(filled.repetition_penalty, sn_field_real(file, "repetition_penalty", 0));
    if (!sn_shapes_sampling(&filled) && !sn_field_flag(file, "do_sample", false))
        filled.greedy = true;
    if (!filled.greedy && json)
        fill_sampling(file, &filled);
    if (sn_ok(cx))
        memcpy(opts, &filled, size < sizeof filled ? size : sizeof filled);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
