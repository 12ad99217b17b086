/* Causal language models.
 *
 * Their forward pass takes i32 ids [B, T], or f32 [B, T, width] in place of what the embedding
 * would give, and returns logits [B, T, vocab]. Their loss takes a batch of "inputs" and "targets",
 * and reports "accuracy" and "perplexity", and when it evaluates records "exact_match". With gated
 * or chunked attention and no learned positions, they take inputs of any length. Their config has
 * "vocab", "seq" and "width" among others. Over several tensor ranks a model is split, and each
 * rank gets the logits of its own ids.
 */
#ifndef SENNIT_LM_H
#define SENNIT_LM_H

#include <sennit/tokenizer.h>
#include <sennit/transformer.h>

SN_BEGIN_DECLS

/* The entry of sn_forward_opts.extras that tells BERT which text of a pair each token is of: i32
 * [B, T], 0 or 1. Default: 0. */
#define SN_TOKEN_TYPES "token_types"

typedef enum sn_arch {
    SN_ARCH_LINFORMER, /* rotary positions, reversible blocks, causal Linformer attention */
    SN_ARCH_GPT2,      /* learned positions, plain blocks, softmax attention */
    SN_ARCH_GPTJ,      /* partly rotary, attention beside the MLP, an untied head with a bias */
    SN_ARCH_LLAMA,     /* rotary over halves, RMS norm, a gated SiLU MLP, no biases */
    SN_ARCH_MISTRAL,   /* Llama, usually with a sliding window */
    SN_ARCH_QWEN2,     /* Llama with biases on q, k and v */
    SN_ARCH_QWEN3,     /* Llama with an RMS norm of each head of q and k */
    SN_ARCH_SMOLLM3,   /* Llama with no RoPE in every fourth layer */
    SN_ARCH_GEMMA3,    /* norms before and after each branch; five of six layers slide */
    SN_ARCH_PHI3,      /* Llama, stored with fused matrices */
    SN_ARCH_GPT_NEOX,  /* Pythia: attention beside the MLP, each with its own layer norm */

    /* Encoders, for classify.h. Without classes their forward pass gives [B, T, width]. */
    SN_ARCH_BERT,       /* attention both ways, norms after each branch, two segments */
    SN_ARCH_DISTILBERT, /* BERT without the segments */
} sn_arch;

/* An architecture's name, as --arch and a model's config spell it; NULL past the last. */
SN_API const char *sn_arch_name(sn_arch arch);

typedef enum sn_head {
    SN_HEAD_DEFAULT,
    SN_HEAD_TIED, /* its matrix is the embedding */
    SN_HEAD_UNTIED,
} sn_head;

typedef enum sn_residual {
    SN_RESIDUAL_DEFAULT, /* the architecture's */
    SN_RESIDUAL_PLAIN,
    SN_RESIDUAL_REVERSIBLE,
} sn_residual;

typedef struct sn_lm_opts {
    int64_t layers, width, heads, seq; /* required; `seq` is the longest input */
    int64_t vocab;                     /* default 256, for bytes */
    int64_t hidden;                    /* of the MLP; default: 4 * width, or 8 / 3 if it is gated */
    int64_t key_heads;                 /* default: heads */

    /* Of the Linformer. Default: seq / 4, held between 1 and 64, or 32 if it is gated. */
    int64_t window, rank;

    double dropout; /* after the embedding, on attention's probabilities, and after each branch */
    double embedding_dropout, attention_dropout; /* in place of that; see SN_ZERO */
    sn_arch arch;

    /* These default to the architecture's. */
    sn_head head;
    int64_t rotary; /* channels of each head that turn */
    double rotary_base, eps;
    sn_activation activation;
    sn_attention_kind attention;
    sn_residual residual;

    bool share_projections; /* one E and one F for all layers */

    int64_t head_size;      /* the channels of each head; default: width / heads */
    int64_t sliding_window; /* the tokens that softmax attention sees; default: all, but 512 in
                               Gemma 3 */
} sn_lm_opts;

/* A language model is a root without a name, so two of one seed and shape start equal. Weights
 * that could not fit in memory are SN_ERR_MEMORY before any is made. */
SN_API sn_module *sn_lm_new_sized(sn_ctx *cx, const sn_lm_opts *opts, size_t size);
static inline sn_module *sn_lm_new(sn_ctx *cx, const sn_lm_opts *opts)
{
    return sn_lm_new_sized(cx, opts, sizeof *opts);
}

/* Puts a final norm and a tied head on the one stack of an xFormers-style config file, which must
 * be causal and have a vocabulary. */
SN_API sn_module *sn_lm_open_xformers(sn_ctx *cx, const char *path);

/* A model with fresh weights, from what sn_module_config() of another holds. */
SN_API sn_module *sn_lm_from_config(sn_ctx *cx, const sn_dict *config);

/* How a stored model's matrices are held. All but the default make a frozen model, to run or to
 * give adapters to. Its weights are read-only, and stay in their mapped file if that has the
 * format. */
typedef enum sn_weights {
    SN_WEIGHTS_DEFAULT, /* float32 copies, which can train */
    SN_WEIGHTS_F32,     /* float32, but frozen like the rest */
    SN_WEIGHTS_BF16,
    SN_WEIGHTS_F16,
    SN_WEIGHTS_Q8_0, /* with these two, a matrix whose rows are no multiple of 32 gets 16 bits */
    SN_WEIGHTS_Q4_0,
    SN_WEIGHTS_STORED, /* each as its file has it */
} sn_weights;

typedef struct sn_lm_open_opts {
    double dropout; /* everywhere, in place of the model's own; see SN_ZERO */

    /* If it is more than the model's length, the new length, with a notice. That is
     * SN_ERR_RANGE for a model with weights for each position. */
    int64_t seq;

    const char *chat_template; /* a file of Jinja, in place of any that the model has */

    /* The model under a PEFT adapter. Default: the one that its config names, by a path or in the
     * Hugging Face cache. */
    const char *base;

    sn_weights weights;
} sn_lm_open_opts;

/* The model in a checkpoint, in a run's folder (see sn_checkpoint_find()), in a Hugging Face folder
 * of any sn_arch but the Linformer, in a file that ends in ".gguf", or in a PEFT folder, whose LoRA
 * adapters it then has. It carries its tokenizer and its other files along, in its config. */
SN_API sn_module *sn_lm_open_sized(sn_ctx *cx, const char *path, const sn_lm_open_opts *opts,
                                   size_t size);
static inline sn_module *sn_lm_open(sn_ctx *cx, const char *path, const sn_lm_open_opts *opts)
{
    return sn_lm_open_sized(cx, path, opts, sizeof *opts);
}

/* The tokenizer that the model carries, or if it has none the one of bytes, in the current scope.
 * It is SN_ERR_STATE if bytes are not its ids either: if it was imported or trained on a file of
 * ids, and its vocabulary is not 256. */
SN_API sn_tokenizer *sn_lm_tokenizer(sn_ctx *cx, sn_module *model);

/* The mean cross entropy of the targets that are not SN_IGNORE, for a training loop of one's own.
 * Both are i32 [B, T]. It never holds all the logits, and in SN_MEMORY_STREAM it streams. */
SN_API sn_tensor *sn_lm_loss(sn_ctx *cx, sn_module *model, sn_tensor *inputs, sn_tensor *targets);

/* The hidden states, f32 [layers + 1, B, T, width], as transformers' output_hidden_states gives
 * them: the embedding, and then the output of each block, of which the last has been through the
 * final norm. In a reversible stack a block's output is the mean of the two streams. It takes what
 * sn_forward() takes, and gradients flow through all of it. */
SN_API sn_tensor *sn_lm_hidden_states_sized(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                                            const sn_forward_opts *opts, size_t size);
static inline sn_tensor *sn_lm_hidden_states(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                                             const sn_forward_opts *opts)
{
    return sn_lm_hidden_states_sized(cx, model, ids, opts, sizeof *opts);
}

/* Has the model run a module of one's own, from f32 [B, T, width] to the same, before block
 * `place`, counted from 0, and after any that was inserted there earlier. The number of blocks
 * appends it. The model keeps the layer as "blocks.<name>", and no other path changes. The stream x
 * becomes layer(x). In a reversible stack x is the mean of the two streams, and both move by
 * layer(x) - x.
 *
 * Only the program knows the layer. So export, streaming and a KV cache are SN_ERR_UNSUPPORTED, and
 * so is sn_lm_open() of the model's checkpoints: make it again, and use sn_module_load() or resume.
 * The same holds for a child that is added to "blocks", or to a block, in any other way. */
SN_API sn_status sn_lm_insert_layer(sn_ctx *cx, sn_module *model, int64_t place, const char *name,
                                    sn_module *layer);

/* The most positions that the model takes; INT64_MAX if it has no limit. */
SN_API int64_t sn_lm_max_length(sn_ctx *cx, sn_module *model);

/* Sets how many positions the model takes at a time when it streams: in SN_MEMORY_STREAM, and when
 * it scores or continues a long input. 0 is the default, 4,096. */
SN_API sn_status sn_lm_set_segment(sn_ctx *cx, sn_module *model, int64_t positions);

typedef struct sn_forecast_opts {
    int64_t batch, seq; /* of one pass through the model; required */
    bool accumulates;   /* gradients of an earlier pass are held meanwhile */
} sn_forecast_opts;

/* What a forward and backward pass would cost this rank, by the model's shape, its activation mode
 * and what is frozen. It runs nothing, and returns these reals:
 *   "weight_bytes", "gradient_bytes"
 *   "activation_bytes"   see SN_PROGRESS_PEAK_ACTIVATION_BYTES
 *   "peak_bytes"         the most that those three hold together
 *   "flops"              repeated work included
 * Of a layer of one's own it counts the weights and their gradients, and nothing else. */
SN_API sn_dict *sn_lm_forecast_sized(sn_ctx *cx, sn_module *model, const sn_forecast_opts *opts,
                                     size_t size);
static inline sn_dict *sn_lm_forecast(sn_ctx *cx, sn_module *model, const sn_forecast_opts *opts)
{
    return sn_lm_forecast_sized(cx, model, opts, sizeof *opts);
}

typedef struct sn_export_opts {
    sn_dtype dtype; /* f32, f16 or bf16; for a GGUF file also q8_0 or q4_0 */
    bool force;     /* replace the model in a folder that is not empty, and leave its other files */
    bool adapter;   /* write the model's adapters alone, for PEFT; otherwise they are merged in */

    /* The model that those adapters name as their base: a Hugging Face folder, or a name on the
     * hub. Default: the one that the model was imported from. A base that is on disk is compared by
     * value, and one that differs from the weights under the adapters is SN_ERR_STATE. */
    const char *base;
} sn_export_opts;

/* Writes a folder that transformers loads, or if the path ends in ".gguf" a file for llama.cpp with
 * Ollama's ".Modelfile" beside it. A model that has no equivalent there is refused, and a
 * weight that is not finite in the dtype is SN_ERR_NUMERIC. If it fails or is killed, the folder
 * holds the old model, or the new one, or lacks its config and does not load. */
SN_API sn_status sn_lm_export_sized(sn_ctx *cx, sn_module *model, const char *path,
                                    const sn_export_opts *opts, size_t size);
static inline sn_status sn_lm_export(sn_ctx *cx, sn_module *model, const char *path,
                                     const sn_export_opts *opts)
{
    return sn_lm_export_sized(cx, model, path, opts, sizeof *opts);
}

SN_END_DECLS
#endif
