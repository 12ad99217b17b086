/* The Hugging Face folders in tests/fixtures/hub, and altered copies of them. */
#include "tests/support/hub.h"

#include "base/json.h"

const char *const hub_families[11] = {"gpt2",  "gptj",    "llama",  "llama3", "mistral", "qwen2",
                                      "qwen3", "smollm3", "gemma3", "phi3",   "gpt_neox"};

const char *hub_fixture(const char *family, const char *file)
{
    return sn_format(cx, "tests/fixtures/hub/%s/%s", family, file);
}

sn_dict *hub_weights(const char *family)
{
    return sn_safetensors_read(cx, hub_fixture(family, "model.safetensors"));
}

const char *hub_folder_with(const char *family, const char *changes, const sn_dict *weights)
{
    static int folders_made;
    folders_made++;
    const char *folder = scratch(sn_format(cx, "model%d", folders_made));
    sn_make_folder(cx, folder);

    json_t *config = sn_json_read(cx, hub_fixture(family, "config.json"));
    json_t *replacements = sn_json_parse(cx, changes, (int64_t)strlen(changes));
    expect(json_object_update(config, replacements) == 0);
    sn_json_write(cx, sn_path(cx, folder, "config.json"), config);
    if (weights)
        sn_safetensors_write(cx, sn_path(cx, folder, "model.safetensors"), weights);
    return folder;
}

const char *write_blocky_llama(const char *name, sn_dtype dtype)
{
    sn_lm_opts shape = {
        .arch = SN_ARCH_LLAMA, .layers = 2, .width = 64, .heads = 4, .hidden = 128, .seq = 32};
    sn_module *model = randomised(sn_lm_new(cx, &shape));
    sn_lm_export(cx, model, scratch(name), &(sn_export_opts){.dtype = dtype});
    expect_ok();
    return scratch(name);
}

sn_dict *params_of_saved(const char *path)
{
    return sn_module_params(cx, sn_lm_open(cx, path, NULL));
}
