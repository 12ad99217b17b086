/* The models and files of test.h. */
#include "tests/support/test.h"

#include "base/hash.h"
#include "base/mapping.h"

sn_module *randomised(sn_module *model)
{
    sn_scope scope = sn_scope_open(cx);
    uint64_t random = sn_random_state(cx);
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        sn_set_random_state(cx, sn_hash_text(0, sn_dict_name(params, i)));
        sn_accumulate(cx, param, sn_normal(cx, sn_tensor_shape(param), 0.2), 1);
    }
    sn_set_random_state(cx, random);
    sn_scope_close(cx, scope);
    expect_ok();
    return model;
}

sn_dict *take_gradients(sn_module *model)
{
    const sn_dict *params = sn_module_params(cx, model);
    sn_dict *grads = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *grad = sn_tensor_grad(sn_dict_tensor_at(params, i));
        if (grad)
            sn_dict_set_tensor(cx, grads, sn_dict_name(params, i), grad);
    }
    sn_module_clear_grads(model);
    expect_ok();
    return grads;
}

const char *write_file(const char *name, const void *bytes, int64_t count)
{
    const char *path = scratch(name);
    remove(path); /* it may be mapped */
    FILE *file = fopen(path, "wb");
    expect(file != NULL);
    size_t written = fwrite(bytes, 1, (size_t)count, file);
    expect(fclose(file) == 0);
    expect(written == (size_t)count);
    return path;
}

const char *write_text(const char *name, const char *text)
{
    return write_file(name, text, (int64_t)strlen(text));
}

sn_buffer *read_file(const char *path)
{
    sn_buffer *content = sn_buffer_new(cx);
    const sn_mapping *file = sn_map_path(cx, path);
    expect(file != NULL);
    sn_append_bytes(cx, content, file->bytes, file->size);
    return content;
}

const char *listing(const char *folder, const char *suffix)
{
    sn_buffer *names = sn_buffer_new(cx);
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++)
        if (sn_ends_with(*name, suffix))
            sn_append(cx, names, "%s%s", names->length ? " " : "", *name);
    expect_ok();
    return names->text;
}

int64_t count_of(const char *text, const char *part)
{
    int64_t count = 0;
    for (const char *at = strstr(text, part); at; at = strstr(at + 1, part))
        count++;
    return count;
}

const char *write_corpus(const char *name, int64_t bytes)
{
    static const char *const words[] = {"the rope ", "a knot ",   "holds ",      "frays ",
                                        "and ",      "at sea.\n", "under sail ", "splices "};
    sn_buffer *text = sn_buffer_new(cx);
    for (uint64_t i = 0; text->length < bytes; i++)
        sn_append(cx, text, "%s", words[sn_hash(0, i) % SN_LENGTH(words)]);
    return write_file(name, text->text, bytes);
}
