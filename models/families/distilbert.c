/* DistilBERT: BERT without segments, and with another pooler. */
#include "models/families/family.h"
#include "models/formats/hub.h"

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    sn_make_encoder(cx, settings, spec);
    for (int64_t i = 0; i < spec->layer_count; i++)
        spec->layers[i].attention.branch.dropout = 0;
    spec->head.pooler = SN_RELU_POOLER;
}

static void read_config(sn_fields config, sn_settings *settings)
{
    settings->layers = sn_hub_size(config, "n_layers", 6);
    settings->width = sn_hub_size(config, "dim", 768);
    settings->heads = sn_hub_size(config, "n_heads", 12);
    settings->hidden = sn_hub_size(config, "hidden_dim", 3072);
    settings->seq = sn_hub_size(config, "max_position_embeddings", 512);
    settings->vocab = sn_hub_size(config, "vocab_size", 30522);
    settings->activation = sn_hub_activation(config, "activation");
    settings->dropout = sn_field_real(config, "dropout", 0.1);
    settings->attention_dropout = sn_hub_own_dropout(config, "attention_dropout", 0.1, settings);
    settings->class_dropout = sn_hub_own_dropout(config, "seq_classif_dropout", 0.2, settings);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_hub_put_size(config, "n_layers", settings->layers);
    sn_hub_put_size(config, "dim", settings->width);
    sn_hub_put_size(config, "n_heads", settings->heads);
    sn_hub_put_size(config, "hidden_dim", settings->hidden);
    sn_hub_put_size(config, "max_position_embeddings", settings->seq);
    sn_hub_put_size(config, "vocab_size", settings->vocab);
    sn_hub_put_activation(config, "activation", settings->activation);
    sn_hub_put_real(config, "dropout", settings->dropout);
    sn_hub_put_own_dropout(config, "attention_dropout", settings->attention_dropout, settings);
    sn_hub_put_own_dropout(config, "seq_classif_dropout", settings->class_dropout, settings);
}

static const sn_hub_alias aliases[] = {
    {.key = "n_layers", .alias = "num_hidden_layers"},
    {.key = "dim", .alias = "hidden_size"},
    {.key = "n_heads", .alias = "num_attention_heads"},
    {0},
};

static const sn_hub_module outer_modules[] = {
    {.ours = "tokens", .theirs = "distilbert.embeddings.word_embeddings"},
    {.ours = "positions", .theirs = "distilbert.embeddings.position_embeddings"},
    {.ours = "embedding_norm", .theirs = "distilbert.embeddings.LayerNorm"},
    {.ours = "pooler", .theirs = "pre_classifier"},
    {.ours = "classifier", .theirs = "classifier"},
    {0},
};

static const sn_hub_module block_modules[] = {
    {.ours = "attn.q", .theirs = "attention.q_lin"},
    {.ours = "attn.k", .theirs = "attention.k_lin"},
    {.ours = "attn.v", .theirs = "attention.v_lin"},
    {.ours = "attn.out", .theirs = "attention.out_lin"},
    {.ours = "attn.norm", .theirs = "sa_layer_norm"},
    {.ours = "mlp.up", .theirs = "ffn.lin1"},
    {.ours = "mlp.down", .theirs = "ffn.lin2"},
    {.ours = "mlp.norm", .theirs = "output_layer_norm"},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "distilbert",
    .architecture = "DistilBertModel",
    .classifier = "DistilBertForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .aliases = aliases,
    /* Sinusoidal positions are stored in the table, like learned ones. */
    .harmless =
        SN_NAMES("qa_dropout", "sinusoidal_pos_embds", "tie_weights_", "tie_word_embeddings"),
    .prefix = "distilbert.",
    .blocks = "distilbert.transformer.layer",
    .outer_modules = outer_modules,
    .block_modules = block_modules,
    .unused = SN_NAMES("vocab_*", "*embeddings.position_ids"),
};

const sn_family sn_distilbert_family = {
    .name = "distilbert",
    .fill_defaults = sn_fill_encoder_defaults,
    .describe = describe,
    .hub = &hub,
};
