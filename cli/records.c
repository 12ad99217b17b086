/* DATA as JSON records. */
#include "cli/cli.h"

bool holds_records(const char *path)
{
    return sn_has_extension(path, ".jsonl") || sn_has_extension(path, ".ndjson") ||
           sn_has_extension(path, ".json");
}

sn_records *open_records(sn_ctx *cx, args *a, sn_module *model, const char *path, int64_t seq)
{
    if (!holds_records(path)) {
        for (const flag *f = (const flag[]){RECORD_FLAGS(ONCE), {0}}; f->name; f++)
            if (is_given(a, f->name))
                misuse(cx, a, "--%s is for records, in a .jsonl or .json file", f->name);
        return NULL;
    }
    sn_records *records = sn_records_open(
        cx, model, path,
        &(sn_records_opts){seq, text_of(cx, a, "text-field"), text_of(cx, a, "prompt-field"),
                           text_of(cx, a, "completion-field"), text_of(cx, a, "messages-field")});
    int64_t all = sn_records_count(records, SN_RECORDS_ALL),
            cut = sn_records_count(records, SN_RECORDS_CUT),
            unscored = sn_records_count(records, SN_RECORDS_UNSCORED);
    if (cut > 0)
        tell(cx,
             "%s: %" PRId64 " of %" PRId64 " records are too long, and are cut to %" PRId64
             " tokens",
             path, cut, all, seq);
    if (unscored > 0)
        tell(cx, "%s: %" PRId64 " of %" PRId64 " records have nothing to score", path, unscored,
             all);
    return records;
}
