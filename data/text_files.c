/* Finding the files of a text, and joining their ids in a temporary file. */
#include "data/text_files.h"

#include <sennit/ops.h>

#include "base/split.h"
#include "data/id_files.h"
#include "data/kinds.h"

#include <string.h>

#define MAX_DEPTH 32
#define PIECE_IDS (1 << 20)

const char *sn_join_paths(sn_ctx *cx, const char *first, const char *const *others)
{
    sn_buffer *data = sn_buffer_new(cx);
    sn_append(cx, data, "%s", first);
    for (; *others; others++)
        sn_append(cx, data, "\n%s", *others);
    return sn_ok(cx) ? data->text : "";
}

bool sn_is_several_files(const char *data)
{
    return sn_exists(data) ? sn_is_folder(data) : strchr(data, '\n') != NULL;
}

const char *sn_name_of_files(sn_ctx *cx, const char *data)
{
    const char *newline = strchr(data, '\n');
    if (!newline || sn_exists(data))
        return data;
    return sn_format(cx, "%.*s and the other files", (int)(newline - data), data);
}

/* Finding them */

typedef struct file_list {
    bool as_text;
    const char **paths;
    int64_t count, capacity;
    int64_t skipped;
    const char *first_skipped;
} file_list;

static void add_path(sn_ctx *cx, file_list *list, const char *path)
{
    if (!sn_reserve(cx, &list->paths, &list->capacity, list->count + 1, sizeof *list->paths))
        return;
    list->paths[list->count] = path;
    list->count++;
}

static bool is_named_as_text(const char *path)
{
    return sn_kind_by_name(path) == SN_DATA_TEXT && sn_sheet_format(path) == SN_FORMAT_DEFAULT &&
           !sn_foreign_kind(path);
}

static void add_folder(sn_ctx *cx, file_list *list, const char *folder, int depth)
{
    if (depth > MAX_DEPTH)
        sn_fail(cx, SN_ERR_FILE, "%s: folders are more than %d deep, or a link leads in a circle",
                folder, MAX_DEPTH);
    for (const char *const *name = sn_list_folder(cx, folder); *name && sn_ok(cx); name++) {
        if (**name == '.')
            continue;
        const char *path = sn_path(cx, folder, *name);
        if (sn_is_folder(path)) {
            add_folder(cx, list, path, depth + 1);
        } else if (sn_is_regular_file(path) && (list->as_text || is_named_as_text(path))) {
            add_path(cx, list, path);
        } else {
            list->first_skipped = list->skipped == 0 ? path : list->first_skipped;
            list->skipped++;
        }
    }
}

static void add_named(sn_ctx *cx, file_list *list, const char *path)
{
    if (sn_is_folder(path))
        add_folder(cx, list, path, 0);
    else if (list->as_text || is_named_as_text(path))
        add_path(cx, list, path);
    else
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "%s: by its name it is not plain text, which it must be here (--format text takes "
                "its bytes as they are)",
                path);
}

const char *const *sn_text_files(sn_ctx *cx, const char *data, bool as_text)
{
    static const char *const none[] = {NULL};
    file_list list = {.as_text = as_text};
    if (sn_exists(data))
        add_named(cx, &list, data);
    else
        for (const char *const *path = sn_split_names(cx, data, '\n'); *path; path++)
            add_named(cx, &list, *path);
    if (list.skipped > 0)
        sn_notice(cx, "note: %s left out, such as %s, for not being plain text by name",
                  sn_counted(cx, list.skipped, "file"), list.first_skipped);
    if (list.count == 0)
        sn_fail(cx, SN_ERR_FILE, "%s has no file of text", sn_name_of_files(cx, data));

    const char **paths = sn_array(cx, list.count + 1, sizeof *paths);
    if (paths && list.paths) {
        memcpy(paths, list.paths, (size_t)list.count * sizeof *paths);
        sn_sort_names(paths, list.count);
    }
    sn_release(list.paths);
    return paths ? paths : none;
}

/* Joining them */

static void append_ids(sn_ctx *cx, sn_file *joined, sn_tensor *ids, sn_dtype dtype)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t first = 0; first < sn_tensor_count(ids) && sn_ok(cx); first += PIECE_IDS) {
        sn_tensor *piece = sn_slice(cx, ids, 0, first, first + PIECE_IDS, 1);
        const sn_tensor *stored = sn_copy_as(cx, piece, dtype);
        sn_file_write(cx, joined, sn_floats(stored), sn_bytes_of(stored));
        sn_evict(piece);
        sn_scope_close(cx, scope);
    }
}

sn_tensor *sn_encode_files(sn_ctx *cx, const char *data, const sn_tokenizer *tokenizer,
                           sn_tensor *end_ids, sn_ids_opts opts)
{
    if (!sn_ok(cx))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const char *const *paths = sn_text_files(cx, data, opts.as_text);
    sn_dtype dtype = tokenizer->size - 1 <= UINT16_MAX ? SN_U16 : SN_U32;
    sn_file *joined = sn_file_anonymous(cx);
    sn_marked_files marked = {0};
    opts.marked = &marked;
    int64_t count = 0;
    for (; paths[count] && sn_ok(cx); count++) {
        sn_scope of_file = sn_scope_open(cx);
        sn_tensor *ids = sn_ids_read(cx, paths[count], tokenizer, opts);
        append_ids(cx, joined, ids, dtype);
        if (end_ids && sn_tensor_count(ids) > 0)
            append_ids(cx, joined, sn_slice(cx, end_ids, 0, 0, 1, 1), dtype);
        sn_scope_close(cx, of_file);
    }
    sn_mapping *file = sn_map_file(cx, joined);
    if (!file)
        return sn_scope_keep(cx, scope, NULL);
    int64_t tokens = file->size / (int64_t)sn_dtype_size(dtype);
    sn_notice(cx, "%s: %s, %s", sn_name_of_files(cx, data), sn_counted(cx, count, "file"),
              sn_counted(cx, tokens, "token"));
    if (marked.count > 0)
        sn_notice(cx,
                  "note: there are CRLF line ends or a byte-order mark in %s, such as %s, and text "
                  "is taken byte for byte",
                  sn_counted(cx, marked.count, "file"), marked.first);
    return sn_scope_keep(cx, scope, sn_rest_as_ids(cx, file, 0, dtype, tokens));
}
