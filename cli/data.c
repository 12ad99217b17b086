/* The DATA argument. */
#include "base/utf8.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

void tell_oddities(sn_ctx *cx, const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || sn_ends_with(path, ".gz") ||
        sn_has_extension(path, ".npy") || sn_has_extension(path, ".bin"))
        return;
    char start[4096];
    int64_t count = sn_file_read(cx, sn_file_open(cx, path, O_RDONLY), start, sizeof start);
    const char *oddity = sn_bom_length(start, count)               ? "starts with a byte-order mark"
                         : memmem(start, (size_t)count, "\r\n", 2) ? "has CRLF line ends"
                                                                   : NULL;
    if (oddity)
        tell(cx, "note: %s %s, and text is taken byte for byte", path, oddity);
}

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
