/* What --dry-run prints. */
#include "base/lines.h"
#include "base/utf8.h"
#include "cli/train/train.h"

#include <math.h>
#include <string.h>

static const char *count_in(sn_ctx *cx, const sn_dict *forecast, const char *key)
{
    return sn_count_text(cx, sn_dict_int(cx, forecast, key));
}

static const char *counted_in(sn_ctx *cx, const sn_dict *forecast, const char *key,
                              const char *noun)
{
    return sn_counted(cx, sn_dict_int(cx, forecast, key), noun);
}

static const char *size_in(sn_ctx *cx, const sn_dict *forecast, const char *key)
{
    return sn_size_text(cx, sn_dict_real(cx, forecast, key));
}

static const char *duration_text(sn_ctx *cx, double seconds)
{
    if (isnan(seconds))
        return "not timed";
    if (seconds < 100)
        return sn_format(cx, "about %.0f s", ceil(seconds));
    if (seconds < 100 * 60)
        return sn_format(cx, "about %.0f min", seconds / 60);
    return sn_format(cx, "about %.1f h", seconds / 3600);
}

static bool is_set_to(sn_ctx *cx, const sn_dict *forecast, const char *name, const char *value)
{
    return strcmp(value_text(cx, forecast, name), value) == 0;
}

/* Where it differs from a plain transformer. */
static void print_variant(sn_ctx *cx, const sn_dict *forecast)
{
    if (!sn_dict_kind(forecast, "config.attention"))
        return;
    bool is_reversible = is_set_to(cx, forecast, "config.residual", "reversible");
    if (is_reversible || !is_set_to(cx, forecast, "config.attention", "softmax"))
        printf("blocks  --attention %s --residual %s\n",
               value_text(cx, forecast, "config.attention"),
               value_text(cx, forecast, "config.residual"));
}

static void print_model(sn_ctx *cx, const sn_dict *forecast)
{
    const char *shape = "from a config";
    if (sn_dict_kind(forecast, "config.arch"))
        shape = sn_format(cx, "%s, %s", value_text(cx, forecast, "config.arch"),
                          counted_in(cx, forecast, "config.layers", "layer"));
    printf("model   %s, width %s, vocabulary %s: %s parameters, of which %s train\n", shape,
           value_text(cx, forecast, "config.width"), count_in(cx, forecast, "config.vocab"),
           count_in(cx, forecast, "parameters"), count_in(cx, forecast, "trained_parameters"));
    print_variant(cx, forecast);
}

static void print_data(sn_ctx *cx, const sn_dict *forecast)
{
    printf("data    %s to train on and %s to validate on, of %s",
           counted_in(cx, forecast, "train_samples", "sequence"),
           count_in(cx, forecast, "val_samples"), counted_in(cx, forecast, "mean_length", "token"));
    if (sn_dict_int(cx, forecast, "mean_length") < sn_dict_int(cx, forecast, "longest_length"))
        printf(" on average and at most %s", count_in(cx, forecast, "longest_length"));
    putchar('\n');
}

static void print_recipe(sn_ctx *cx, const sn_dict *forecast)
{
    const sn_dict *settings = sn_dict_under(cx, forecast, "settings.");
    const char *const *shown = SN_NAMES("steps", "batch", "accumulate", "optimizer", "lr");
    printf("run    ");
    for (const char *const *name = shown; *name; name++)
        printf(" --%s %s", *name, value_text(cx, settings, *name));
    putchar('\n');
}

static void print_sample(sn_ctx *cx, const char *title, const char *sample)
{
    printf("\n%s:\n", title);
    sn_lines lines = sn_lines_of(sample, (int64_t)strlen(sample));
    while (sn_next_line(&lines))
        printf("  %s\n", sn_printable(cx, sn_line_text(cx, &lines)));
}

static void print_as_text(sn_ctx *cx, const sn_dict *forecast)
{
    const char *sample = sn_dict_text(cx, forecast, "sample");
    if (!sample)
        return;
    print_model(cx, forecast);
    print_data(cx, forecast);
    print_recipe(cx, forecast);
    printf("memory  about %s at the peak, of %s\n", size_in(cx, forecast, "memory_bytes"),
           size_in(cx, forecast, "memory_room_bytes"));
    printf("disk    at most %s, of %s\n", size_in(cx, forecast, "disk_bytes"),
           size_in(cx, forecast, "disk_room_bytes"));
    printf("time    %s\n", duration_text(cx, sn_dict_real(cx, forecast, "seconds")));
    print_sample(cx, "The first sample, with what is scored in [[ ]]", sample);
    const sn_dict *others = sn_dict_under(cx, forecast, "samples.");
    for (int64_t i = 0; i < sn_dict_count(others); i++) {
        const char *kind = sn_dict_name(others, i);
        const char *text = sn_dict_text(cx, others, kind);
        if (text)
            print_sample(cx, sn_format(cx, "And %s", kind), text);
    }
}

static void copy_number(sn_ctx *cx, json_t *result, const sn_dict *from, const char *key)
{
    put_number(cx, result, key, sn_dict_real(cx, from, key));
}

static void print_as_json(sn_ctx *cx, const sn_dict *forecast)
{
    json_t *result = new_result(cx);
    copy_number(cx, result, forecast, "parameters");
    copy_number(cx, result, forecast, "trained_parameters");
    put_number(cx, result, "steps", sn_dict_real(cx, forecast, "settings.steps"));
    put_text(cx, result, "sample", sn_dict_text(cx, forecast, "sample"));
    const sn_dict *others = sn_dict_under(cx, forecast, "samples.");
    json_t *samples = sn_json_set(cx, result, "samples", json_object());
    for (int64_t i = 0; i < sn_dict_count(others); i++)
        put_text(cx, samples, sn_dict_name(others, i),
                 sn_dict_text(cx, others, sn_dict_name(others, i)));
    copy_number(cx, result, forecast, "memory_bytes");
    copy_number(cx, result, forecast, "disk_bytes");
    copy_number(cx, result, forecast, "seconds");
    print_json(cx, result);
}

void print_dry_run(sn_ctx *cx, const args *call, const sn_dict *forecast)
{
    if (call->json)
        print_as_json(cx, forecast);
    else
        print_as_text(cx, forecast);
}
