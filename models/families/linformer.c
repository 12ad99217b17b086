/* Sennit's own model: the causal Linformer with RoPE, in reversible blocks. */
#include "models/families/family.h"

static void fill_defaults(sn_settings *settings)
{
    if (settings->attention == SN_ATTENTION_DEFAULT)
        settings->attention = SN_ATTENTION_LINFORMER;
    if (settings->residual == SN_RESIDUAL_DEFAULT)
        settings->residual = SN_RESIDUAL_REVERSIBLE;
    settings->rotary = sn_int_or(settings->rotary, sn_rotary_channels(settings, 1));
}

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    (void)cx, (void)settings;
    sn_start_outputs_at_zero(spec);
}

const sn_family sn_linformer_family = {
    .name = "linformer",
    .fill_defaults = fill_defaults,
    .describe = describe,
};
