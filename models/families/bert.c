/* BERT, and so MiniLM, E5 and most sentence-transformers. */
#include "models/families/family.h"
#include "models/formats/hub.h"

static void fill_defaults(sn_settings *settings)
{
    sn_fill_encoder_defaults(settings);
    settings->segments = sn_int_or(settings->segments, 2);
}

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    sn_make_encoder(cx, settings, spec);
    spec->body.embedding.segments = settings->segments;
    spec->head.pooler = SN_TANH_POOLER;
    spec->head.keeps_pooler = settings->pooler;
}

static void read_config(sn_fields config, sn_settings *settings)
{
    sn_refuse_fields(config, SN_NAMES("is_decoder"));
    sn_field_choice(config, "position_embedding_type", SN_NAMES("absolute"), 0);

    settings->layers = sn_hub_size(config, "num_hidden_layers", 12);
    settings->width = sn_hub_size(config, "hidden_size", 768);
    settings->heads = sn_hub_size(config, "num_attention_heads", 12);
    settings->hidden = sn_hub_size(config, "intermediate_size", 3072);
    settings->seq = sn_hub_size(config, "max_position_embeddings", 512);
    settings->vocab = sn_hub_size(config, "vocab_size", 30522);
    settings->segments = sn_hub_size(config, "type_vocab_size", 2);
    settings->eps = sn_field_real(config, "layer_norm_eps", 1e-12);
    settings->activation = sn_hub_activation(config, "hidden_act");
    settings->dropout = sn_field_real(config, "hidden_dropout_prob", 0.1);
    settings->attention_dropout =
        sn_hub_own_dropout(config, "attention_probs_dropout_prob", 0.1, settings);
    settings->class_dropout =
        sn_hub_own_dropout(config, "classifier_dropout", settings->dropout, settings);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_hub_put_size(config, "num_hidden_layers", settings->layers);
    sn_hub_put_size(config, "hidden_size", settings->width);
    sn_hub_put_size(config, "num_attention_heads", settings->heads);
    sn_hub_put_size(config, "intermediate_size", settings->hidden);
    sn_hub_put_size(config, "max_position_embeddings", settings->seq);
    sn_hub_put_size(config, "vocab_size", settings->vocab);
    sn_hub_put_size(config, "type_vocab_size", settings->segments);
    sn_hub_put_real(config, "layer_norm_eps", settings->eps);
    sn_hub_put_activation(config, "hidden_act", settings->activation);
    sn_hub_put_real(config, "hidden_dropout_prob", settings->dropout);
    sn_hub_put_own_dropout(config, "attention_probs_dropout_prob", settings->attention_dropout,
                           settings);
    sn_hub_put_own_dropout(config, "classifier_dropout", settings->class_dropout, settings);
}

static const sn_hub_module outer_modules[] = {
    {.ours = "tokens", .theirs = "bert.embeddings.word_embeddings"},
    {.ours = "positions", .theirs = "bert.embeddings.position_embeddings"},
    {.ours = "segments", .theirs = "bert.embeddings.token_type_embeddings"},
    {.ours = "embedding_norm", .theirs = "bert.embeddings.LayerNorm"},
    {.ours = "pooler", .theirs = "bert.pooler.dense"},
    {.ours = "classifier", .theirs = "classifier"},
    {0},
};

static const sn_hub_module block_modules[] = {
    {.ours = "attn.q", .theirs = "attention.self.query"},
    {.ours = "attn.k", .theirs = "attention.self.key"},
    {.ours = "attn.v", .theirs = "attention.self.value"},
    {.ours = "attn.out", .theirs = "attention.output.dense"},
    {.ours = "attn.norm", .theirs = "attention.output.LayerNorm"},
    {.ours = "mlp.up", .theirs = "intermediate.dense"},
    {.ours = "mlp.down", .theirs = "output.dense"},
    {.ours = "mlp.norm", .theirs = "output.LayerNorm"},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "bert",
    .architecture = "BertModel",
    .classifier = "BertForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("directionality", "pooler_*", "tie_word_embeddings", "sbert_ce_*"),
    .prefix = "bert.",
    .blocks = "bert.encoder.layer",
    .outer_modules = outer_modules,
    .block_modules = block_modules,
    .unused = SN_NAMES("cls.*", "*embeddings.position_ids", "*embeddings.token_type_ids"),
};

const sn_family sn_bert_family = {
    .name = "bert",
    .fill_defaults = fill_defaults,
    .describe = describe,
    .hub = &hub,
};
