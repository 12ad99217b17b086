/* The list of families. A family's place in it is its sn_arch, so new ones go at the end. */
#include "models/families/family.h"

extern const sn_family sn_linformer_family;
extern const sn_family sn_gpt2_family;
extern const sn_family sn_gptj_family;
extern const sn_family sn_llama_family;
extern const sn_family sn_mistral_family;
extern const sn_family sn_qwen2_family;
extern const sn_family sn_qwen3_family;
extern const sn_family sn_smollm3_family;
extern const sn_family sn_gemma3_family;
extern const sn_family sn_phi3_family;
extern const sn_family sn_gpt_neox_family;
extern const sn_family sn_bert_family;
extern const sn_family sn_distilbert_family;

static const sn_family *const families[] = {
    [SN_ARCH_LINFORMER] = &sn_linformer_family,
    [SN_ARCH_GPT2] = &sn_gpt2_family,
    [SN_ARCH_GPTJ] = &sn_gptj_family,
    [SN_ARCH_LLAMA] = &sn_llama_family,
    [SN_ARCH_MISTRAL] = &sn_mistral_family,
    [SN_ARCH_QWEN2] = &sn_qwen2_family,
    [SN_ARCH_QWEN3] = &sn_qwen3_family,
    [SN_ARCH_SMOLLM3] = &sn_smollm3_family,
    [SN_ARCH_GEMMA3] = &sn_gemma3_family,
    [SN_ARCH_PHI3] = &sn_phi3_family,
    [SN_ARCH_GPT_NEOX] = &sn_gpt_neox_family,
    [SN_ARCH_BERT] = &sn_bert_family,
    [SN_ARCH_DISTILBERT] = &sn_distilbert_family,
};

int sn_family_count(void)
{
    return (int)SN_LENGTH(families);
}

const sn_family *sn_family_of(sn_arch arch)
{
    return (size_t)arch < SN_LENGTH(families) ? families[arch] : NULL;
}

const char *sn_arch_name(sn_arch arch)
{
    const sn_family *family = sn_family_of(arch);
    return family ? family->name : NULL;
}

sn_arch sn_arch_named(sn_ctx *cx, const char *name)
{
    const char *names[SN_LENGTH(families) + 1] = {0};
    for (int i = 0; i < SN_LENGTH(families); i++)
        names[i] = families[i]->name;
    int index = name ? sn_name_index(names, name) : 0;
    if (index < 0) {
        sn_fail(cx, SN_ERR_UNSUPPORTED, "arch is \"%s\", but must be %s", name,
                sn_join_names(cx, names));
        index = 0;
    }
    return (sn_arch)index;
}
