/* `sennit inspect`: verifying a checkpoint, and showing what it holds. */
#include "base/model_files.h"
#include "base/utf8.h"
#include "cli/cli.h"

typedef struct inspect_options {
    const char *base;
} inspect_options;

#define OPTIONS inspect_options
static const flag flags[] = {
    GROUP("model"),
    BASE_FLAG(base),
    {0},
};

/* What MODEL holds, under the names that a checkpoint has for it. */
static sn_dict *read_content(sn_ctx *cx, const char *path, const char *base)
{
    const char *file = sn_checkpoint_find(cx, path);
    if (file && !base)
        return sn_checkpoint_read(cx, file);
    sn_weights weights = sn_is_gguf_name(path) ? SN_WEIGHTS_STORED : SN_WEIGHTS_DEFAULT;
    sn_module *model = sn_lm_open(cx, path, &(sn_lm_open_opts){.base = base, .weights = weights});
    sn_dict *content = sn_dict_new(cx);
    sn_dict_merge(cx, content, "config.", sn_module_config(cx, model));
    sn_dict_merge(cx, content, "model.", sn_module_params(cx, model));
    return content;
}

static json_t *shape_list(sn_ctx *cx, json_t *list, const sn_tensor *tensor)
{
    sn_dims shape = sn_tensor_shape(tensor);
    for (int64_t axis = 0; axis < shape.rank; axis++)
        sn_json_append(cx, list, json_integer(shape.at[axis]));
    return list;
}

static int64_t count_elements(const sn_dict *tensors)
{
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(tensors); i++)
        count += sn_tensor_count(sn_dict_tensor_at(tensors, i));
    return count;
}

static const char *crc_text(sn_ctx *cx, const sn_dict *weights)
{
    return sn_format(cx, "%08" PRIx32, sn_dict_crc32(cx, weights));
}

/* Metrics that come for every parameter or position would bury the rest. */
static bool is_detail(const char *name)
{
    bool is_of_position = sn_starts_with(name, "stats/") && !sn_ends_with(name, "_max");
    return is_of_position || sn_starts_with(name, "grad_norm.");
}

static void print_section(sn_ctx *cx, const char *title, const sn_dict *values)
{
    bool has_title = false;
    for (int64_t i = 0; i < sn_dict_count(values); i++) {
        const char *name = sn_dict_name(values, i);
        if (sn_dict_tensor_at(values, i) || is_detail(name))
            continue;
        if (!has_title)
            printf("\n%s\n", title);
        has_title = true;
        printf("  %-28s %s\n", sn_printable(cx, name), value_text(cx, values, name));
    }
}

static void print_tensors(sn_ctx *cx, const sn_dict *weights)
{
    printf("\ntensors\n");
    for (int64_t i = 0; i < sn_dict_count(weights); i++) {
        const sn_tensor *tensor = sn_dict_tensor_at(weights, i);
        if (!tensor)
            continue;
        const json_t *shape = shape_list(cx, sn_json_root(cx, json_array()), tensor);
        printf("  %-40s %-4s %s\n", sn_printable(cx, sn_dict_name(weights, i)),
               sn_dtype_name(sn_tensor_dtype(tensor)), sn_json_line(cx, shape));
    }
}

static void print_text(sn_ctx *cx, const sn_dict *content, const sn_dict *weights)
{
    if (sn_dict_kind(content, "trainer.step"))
        printf("step           %s of %s\n", value_text(cx, content, "trainer.step"),
               value_text(cx, content, "trainer.steps"));
    else
        printf("step           none: it holds weights alone\n");
    printf("parameters     %s\n", sn_count_text(cx, count_elements(weights)));
    printf("weights_crc32  %s\n", crc_text(cx, weights));
    print_section(cx, "config", sn_dict_under(cx, content, "config."));
    print_section(cx, "optimizer", sn_dict_under(cx, content, "optim."));
    print_section(cx, "latest metrics", sn_dict_under(cx, content, "metric."));
    print_tensors(cx, weights);
}

/* All but the tensors. */
static void put_values(sn_ctx *cx, json_t *object, const sn_dict *values)
{
    for (int64_t i = 0; i < sn_dict_count(values); i++) {
        const char *name = sn_dict_name(values, i);
        sn_kind kind = sn_dict_kind(values, name);
        if (kind == SN_KIND_TEXT)
            put_text(cx, object, name, sn_dict_text(cx, values, name));
        else if (kind != SN_KIND_TENSOR)
            put_number(cx, object, name, sn_dict_real(cx, values, name));
    }
}

static void print_as_json(sn_ctx *cx, const sn_dict *content, const sn_dict *weights)
{
    json_t *result = new_result(cx);
    put_number(cx, result, "step", number_or_nan(cx, content, "trainer.step"));
    put_number(cx, result, "parameters", (double)count_elements(weights));
    put_text(cx, result, "weights_crc32", crc_text(cx, weights));
    json_t *config = sn_json_set(cx, result, "config", json_object());
    put_values(cx, config, sn_dict_under(cx, content, "config."));
    json_t *tensors = sn_json_set(cx, result, "tensors", json_object());
    for (int64_t i = 0; i < sn_dict_count(weights); i++) {
        json_t *list = sn_json_set(cx, tensors, sn_dict_name(weights, i), json_array());
        shape_list(cx, list, sn_dict_tensor_at(weights, i));
    }
    print_json(cx, result);
}

static int run(sn_ctx *cx, args *call)
{
    const inspect_options *options = call->options;
    const sn_dict *content = read_content(cx, call->operands[0], options->base);
    const sn_dict *weights = sn_dict_under(cx, content, "model.");
    if (!sn_ok(cx))
        return EXIT_FAILED;
    if (call->json)
        print_as_json(cx, content, weights);
    else
        print_text(cx, content, weights);
    return 0;
}

const command inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "Verify a checkpoint, and print its config, step and tensors.",
    .example = "sennit inspect run/last.ckpt",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(inspect_options),
    .run = run,
};
