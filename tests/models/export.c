/* Writing Hugging Face folders: whole models, and adapters for PEFT. */
#include "base/json.h"
#include "models/families/family.h"
#include "tests/support/hub.h"

static sn_dict *cast_tensors(const sn_dict *tensors, sn_dtype dtype)
{
    sn_dict *cast = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(tensors); i++) {
        sn_tensor *tensor = sn_dict_tensor_at(tensors, i);
        if (tensor)
            sn_dict_set_tensor(cx, cast, sn_dict_name(tensors, i), sn_cast(cx, tensor, dtype));
    }
    return cast;
}

static void expect_round_trip(const char *family, sn_dtype dtype)
{
    const sn_dict *weights = cast_tensors(hub_weights(family), dtype);
    sn_module *model = sn_lm_open(cx, hub_folder_with(family, "{}", weights), NULL);
    sn_lm_export(cx, model, scratch("out/"), &(sn_export_opts){.dtype = dtype, .force = true});

    const sn_dict *written = sn_safetensors_read(cx, scratch("out/model.safetensors"));
    expect(sn_dict_crc32(cx, written) == sn_dict_crc32(cx, weights));
    expect(sn_dict_count(written) == sn_dict_count(weights) + 1); /* the text "format" */
    expect_same_dicts(params_of_saved(scratch("out")), sn_module_params(cx, model));
    expect_text_is(listing(scratch("out"), ""), "config.json model.safetensors");
}

TEST(import_then_export_returns_the_same_bits_in_each_dtype)
{
    static const struct {
        const char *name;
        sn_dtype dtype;
    } dtypes[] = {
        {.name = "f32", .dtype = SN_F32},
        {.name = "f16", .dtype = SN_F16},
        {.name = "bf16", .dtype = SN_BF16},
    };
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        for (int j = 0; j < SN_LENGTH(dtypes); j++) {
            set_case_name("%s in %s", hub_families[i], dtypes[j].name);
            expect_round_trip(hub_families[i], dtypes[j].dtype);
        }
    }
}

/* It goes by the list of families, so a new one is tested with no fixture. */
TEST(every_family_that_transformers_has_is_imported_as_it_was_exported)
{
    int64_t tested = 0;
    for (sn_arch arch = 0; sn_family_of(arch); arch++) {
        if (!sn_family_of(arch)->hub)
            continue;
        set_case_name("%s", sn_arch_name(arch));
        sn_lm_opts opts = {.arch = arch, .layers = 2, .width = 16, .heads = 2, .seq = 8};
        sn_module *model = randomised(sn_lm_new(cx, &opts));
        const char *folder = scratch(sn_arch_name(arch));
        sn_lm_export(cx, model, folder, NULL);
        uint32_t imported = sn_dict_crc32(cx, params_of_saved(folder));
        expect_ok();
        expect(imported == sn_dict_crc32(cx, sn_module_params(cx, model)));
        tested++;
    }
    expect(tested == sn_family_count() - 1); /* all but Sennit's own */
}

TEST(a_folder_that_is_not_empty_is_refused_without_force)
{
    sn_module *model = sn_lm_open(cx, hub_fixture("llama", ""), NULL);
    expect(sn_lm_export(cx, model, scratch("out/"), NULL) == SN_OK);
    sn_lm_export(cx, sn_lm_open(cx, scratch("out"), NULL), scratch("out"), NULL);
    expect_error(SN_ERR_STATE, "not empty");
}

TEST(a_model_with_adapters_is_exported_merged_with_the_same_logits)
{
    static const struct {
        const char *name;
        sn_arch arch;
    } families[] = {
        {.name = "gpt2", .arch = SN_ARCH_GPT2},
        {.name = "gptj", .arch = SN_ARCH_GPTJ},
        {.name = "llama", .arch = SN_ARCH_LLAMA},
    };
    sn_tensor *ids = SHAPED(sn_arange(cx, SN_I32, 60), 2, 30);
    for (int i = 0; i < SN_LENGTH(families); i++) {
        set_case_name("%s", families[i].name);
        sn_lm_opts opts = {
            .layers = 2, .width = 16, .heads = 2, .seq = 30, .arch = families[i].arch};
        sn_module *model = randomised(sn_lm_new(cx, &opts));
        sn_lora_add(cx, model, &(sn_lora_opts){.rank = 3});
        sn_tensor *adapted = sn_forward(cx, randomised(model), ids, NULL);

        const char *folder = scratch(families[i].name);
        sn_lm_export(cx, model, folder, NULL);
        sn_tensor *merged = sn_forward(cx, sn_lm_open(cx, folder, NULL), ids, NULL);
        expect_close(merged, adapted, 1e-4, 0);
    }
}

/* The GPT-2 fixture with adapters of rank 2 and alpha 5, in which both factors are random. The
 * weights under them stay as they are in the file. */
static sn_module *adapted_gpt2(const char *targets)
{
    sn_module *model = sn_lm_open(cx, hub_fixture("gpt2", ""), NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .alpha = 5, .targets = targets});
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (strstr(sn_dict_name(params, i), ".lora."))
            sn_accumulate(cx, param, sn_normal(cx, sn_tensor_shape(param), 0.2), 1);
    }
    return model;
}

TEST(three_adapters_that_become_one_for_peft_have_thrice_the_rank_and_thrice_the_alpha)
{
    sn_lm_export(cx, adapted_gpt2("attn.[qkv]"), scratch("out"),
                 &(sn_export_opts){.adapter = true});
    const char *config = read_file(scratch("out/adapter_config.json"))->text;
    expect_text(config, "h.0.attn.c_attn\": 6");
    expect_text(config, "h.0.attn.c_attn\": 15.0");
}

/* A module's rank or alpha as PEFT finds it: its entry among the `patterns`, or else `common`. */
static double setting_of(const json_t *config, const char *module, const char *patterns,
                         const char *common)
{
    const json_t *value = json_object_get(json_object_get(config, patterns), module);
    if (!value)
        value = json_object_get(config, common);
    expect(json_is_number(value));
    return json_number_value(value);
}

/* What PEFT adds to a module's matrix: B A times alpha / r, in doubles. The result is [in, out],
 * which is how GPT-2 stores its matrices. */
static double *peft_update(const json_t *config, const sn_dict *factors, const char *module,
                           int64_t in, int64_t out)
{
    int64_t rank = (int64_t)setting_of(config, module, "rank_pattern", "r");
    double alpha = setting_of(config, module, "alpha_pattern", "lora_alpha");
    const sn_dict *own = sn_dict_under(cx, factors, sn_format(cx, "base_model.model.%s.", module));
    sn_tensor *factor_a = sn_dict_tensor(cx, own, "lora_A.weight");
    sn_tensor *factor_b = sn_dict_tensor(cx, own, "lora_B.weight");
    expect_shape(factor_a, rank, in);
    expect_shape(factor_b, out, rank);

    const double *a = values_of(factor_a);
    const double *b = values_of(factor_b);
    double *update = sn_array(cx, in * out, sizeof *update);
    for (int64_t i = 0; i < in; i++) {
        for (int64_t o = 0; o < out; o++) {
            double product = 0;
            for (int64_t r = 0; r < rank; r++)
                product += b[o * rank + r] * a[r * in + i];
            update[i * out + o] = product * alpha / (double)rank;
        }
    }
    return update;
}

/* base, merged: [in, out] */
static void expect_update_is_the_difference(const double *update, sn_tensor *base,
                                            sn_tensor *merged)
{
    const double *before = values_of(base);
    const double *after = values_of(merged);
    double tolerance = 1e-6 * largest(merged); /* it was merged in float32 */
    double max_update = 0;
    for (int64_t i = 0; i < sn_tensor_count(base); i++) {
        expect_near(update[i], after[i] - before[i], tolerance);
        max_update = fmax(max_update, fabs(update[i]));
    }
    expect(max_update > 0.1);
}

static int64_t count_changed(const sn_dict *base, const sn_dict *merged)
{
    int64_t changed = 0;
    for (int64_t i = 0; i < sn_dict_count(base); i++) {
        sn_tensor *weight = sn_dict_tensor_at(base, i);
        if (weight && !same_bits(weight, sn_dict_tensor(cx, merged, sn_dict_name(base, i))))
            changed++;
    }
    return changed;
}

static void expect_adapter_equals_merge(const char *name, const char *targets, int64_t module_count)
{
    set_case_name("%s", name);
    sn_module *model = adapted_gpt2(targets);
    sn_lm_export(cx, model, scratch("adapter"), &(sn_export_opts){.adapter = true, .force = true});
    sn_lm_export(cx, model, scratch("merged"), &(sn_export_opts){.force = true});
    const json_t *config = sn_json_read(cx, scratch("adapter/adapter_config.json"));
    const sn_dict *factors = sn_safetensors_read(cx, scratch("adapter/adapter_model.safetensors"));
    const sn_dict *merged = sn_safetensors_read(cx, scratch("merged/model.safetensors"));
    const sn_dict *base = hub_weights("gpt2");

    const json_t *modules = json_object_get(config, "target_modules");
    expect((int64_t)json_array_size(modules) == module_count);
    expect(sn_dict_count(sn_dict_under(cx, factors, "base_model.")) == 2 * module_count);
    expect(count_changed(base, merged) == module_count);
    expect(json_is_true(json_object_get(config, "fan_in_fan_out")));

    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *module = json_string_value(json_array_get(modules, i));
        set_case_name("%s, %s", name, module);
        const char *key = sn_format(cx, "%s.weight", module);
        sn_tensor *matrix = sn_dict_tensor(cx, base, key);
        int64_t in = sn_tensor_dim(matrix, 0);
        int64_t out = sn_tensor_dim(matrix, 1);
        const double *update = peft_update(config, factors, module, in, out);
        expect_update_is_the_difference(update, matrix, sn_dict_tensor(cx, merged, key));
    }
}

/* PEFT has one module, c_attn, for our q, k and v. The fixture has two blocks. */
TEST(each_module_of_a_gpt2_adapter_adds_what_the_merged_export_added)
{
    static const struct {
        const char *name;
        const char *targets;
        int64_t modules;
    } cases[] = {
        {.name = "all layers", .targets = NULL, .modules = 8},
        {.name = "q and v without k", .targets = "attn.q,attn.v", .modules = 2},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++)
        expect_adapter_equals_merge(cases[i].name, cases[i].targets, cases[i].modules);
}
