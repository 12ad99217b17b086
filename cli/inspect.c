#include "base/utf8.h"
#include "cli/cli.h"

#include <math.h>

static const char *shape_text(sn_ctx *cx, const sn_tensor *t)
{
    sn_dims shape = sn_tensor_shape(t);
    sn_buffer *text = sn_buffer_new(cx);
    for (int64_t i = 0; i < shape.rank; i++)
        sn_append(cx, text, "%s%" PRId64, i ? "," : "", shape.at[i]);
    return sn_format(cx, "[%s]", text ? text->text : "");
}

static int64_t count_elements(const sn_dict *tensors)
{
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(tensors); i++)
        count += sn_tensor_count(sn_dict_tensor_at(tensors, i));
    return count;
}

static void print_values(sn_ctx *cx, const char *title, const sn_dict *dict)
{
    for (int64_t i = 0, shown = 0; i < sn_dict_count(dict); i++) {
        const char *name = sn_dict_name(dict, i);
        if (sn_dict_tensor_at(dict, i) || sn_starts_with(name, "grad_norm.") ||
            (sn_starts_with(name, "stats/") && !sn_ends_with(name, "_max")))
            continue;
        if (shown++ == 0)
            printf("\n%s\n", title);
        printf("  %-28s %s\n", sn_printable(cx, name), value_text(cx, dict, name));
    }
}

static void print_text(sn_ctx *cx, const sn_dict *content, const sn_dict *weights)
{
    printf("step           %s\n",
           sn_dict_kind(content, "trainer.step")
               ? sn_format(cx, "%s of %s", value_text(cx, content, "trainer.step"),
                           value_text(cx, content, "trainer.steps"))
               : "none: it holds weights alone");
    printf("parameters     %s\n", sn_count_text(cx, count_elements(weights)));
    printf("weights_crc32  %08" PRIx32 "\n", sn_dict_crc32(cx, weights));
    print_values(cx, "config", sn_dict_under(cx, content, "config."));
    print_values(cx, "optimizer", sn_dict_under(cx, content, "optim."));
    print_values(cx, "latest metrics", sn_dict_under(cx, content, "metric."));
    printf("\ntensors\n");
    for (int64_t i = 0; i < sn_dict_count(weights); i++) {
        const sn_tensor *t = sn_dict_tensor_at(weights, i);
        if (t)
            printf("  %-40s %-4s %s\n", sn_printable(cx, sn_dict_name(weights, i)),
                   sn_dtype_name(sn_tensor_dtype(t)), shape_text(cx, t));
    }
}

static void print_as_json(sn_ctx *cx, const sn_dict *content, const sn_dict *weights)
{
    sn_buffer *out = begin_json(cx);
    put_real(cx, out, "step",
             sn_dict_kind(content, "trainer.step") ? sn_dict_real(cx, content, "trainer.step")
                                                   : NAN);
    put_real(cx, out, "parameters", (double)count_elements(weights));
    put_text(cx, out, "weights_crc32", sn_format(cx, "%08" PRIx32, sn_dict_crc32(cx, weights)));
    put_raw(cx, out, "config", "{");
    put_values(cx, out, sn_dict_under(cx, content, "config."));
    sn_append(cx, out, "}");
    put_raw(cx, out, "tensors", "{");
    for (int64_t i = 0; i < sn_dict_count(weights); i++)
        put_raw(cx, out, sn_dict_name(weights, i), shape_text(cx, sn_dict_tensor_at(weights, i)));
    sn_append(cx, out, "}");
    print_json(cx, out);
}

static int run(sn_ctx *cx, args *a)
{
    const sn_dict *content = open_checkpoint(cx, a->operands[0]),
                  *weights = sn_dict_under(cx, content, "model.");
    if (sn_ok(cx))
        (is_given(a, "json") ? print_as_json : print_text)(cx, content, weights);
    return 0;
}

const command inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "Verify a checkpoint, and print its config, step and tensors.",
    .example = "sennit inspect run/last.ckpt",
    .least_operands = 1,
    .most_operands = 1,
    .flags = (const flag[]){{0}},
    .run = run,
};
