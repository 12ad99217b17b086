/* From files of text to the folder of a tokenizer that was learnt on them. */
#include "base/temp_file.h"
#include "base/utf8.h"
#include "data/kinds.h"
#include "data/text_files.h"
#include "text/learn/learn.h"

#define WHAT "vocabulary"

static void count_file(sn_ctx *cx, sn_word_counts *counts, const char *path, bool any_bytes)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *file = sn_map_path(cx, path);
    if (file) {
        if (!any_bytes && sn_check_data_present(cx, file))
            sn_check_utf8(cx, file->bytes, file->size);
        sn_count_words(cx, counts, file->bytes, file->size);
        sn_error_within(cx, path);
    }
    sn_scope_close(cx, scope);
}

static const char *const written[] = {"tokenizer.json", "tokenizer_config.json", NULL};

static void protect_inputs(sn_ctx *cx, const char *const *files, const char *folder)
{
    for (const char *const *name = written; *name; name++) {
        const char *output = sn_path(cx, folder, *name);
        for (const char *const *file = files; *file && sn_ok(cx); file++)
            if (sn_same_file(output, *file))
                sn_fail(cx, SN_ERR_ARGUMENT, "the tokenizer would overwrite its own text, %s",
                        *file);
    }
}

static void write_tokenizer(sn_ctx *cx, sn_temp_file *folder, sn_tokenizer_document doc)
{
    const char *path = sn_temp_folder_path(folder);
    const sn_tensor *text = sn_document_text(cx, doc);
    if (!text)
        return;
    sn_write_whole(cx, sn_path(cx, path, "tokenizer.json"), text->data, sn_bytes_of(text));
    json_t *settings = sn_json_root(cx, json_object());
    sn_json_set(cx, settings, "tokenizer_class", json_string("PreTrainedTokenizerFast"));
    sn_json_set(cx, settings, "eos_token", json_string(SN_LEARNT_END_TOKEN));
    sn_json_write(cx, sn_path(cx, path, "tokenizer_config.json"), settings);
    sn_temp_folder_commit(cx, folder, written);
}

int64_t sn_vocab_learn_sized(sn_ctx *cx, const char *const *paths, const char *folder,
                             const sn_vocab_opts *opts, size_t size)
{
    sn_vocab_opts given;
    if (!SN_READ_OPTS(cx, WHAT, given, opts, size) || !SN_GIVEN(cx, WHAT, paths) ||
        !SN_GIVEN(cx, WHAT, paths[0]) ||
        !sn_check_range(cx, WHAT, "format", given.format, 0, SN_FORMAT_TEXT) ||
        !SN_GIVEN(cx, WHAT, folder) ||
        !sn_check_range(cx, WHAT, "size", given.size, SN_BYTE_VALUES + 1, SN_MAX_VOCAB))
        return 0;
    sn_scope scope = sn_scope_open(cx);
    if (sn_exists(sn_path(cx, folder, "config.json")))
        sn_fail(cx, SN_ERR_STATE, "%s holds a model, which needs its own tokenizer", folder);
    bool any_bytes = given.format == SN_FORMAT_TEXT;
    const char *data = sn_join_paths(cx, paths[0], paths + 1);
    const char *const *files = sn_text_files(cx, data, any_bytes);
    protect_inputs(cx, files, folder);
    sn_temp_file *destination = sn_temp_folder_new(cx, folder, given.force);
    sn_word_counts *counts = sn_word_counts_new(cx);
    for (; *files && sn_ok(cx); files++)
        count_file(cx, counts, *files, any_bytes);
    if (sn_ok(cx) && counts->count == 0)
        sn_fail(cx, SN_ERR_FORMAT, "%s is empty", sn_name_of_files(cx, data));

    sn_tokenizer_document doc = sn_learn_merges(cx, counts, given.size);
    int64_t learnt = (int64_t)json_object_size(doc.vocab);
    write_tokenizer(cx, destination, doc);
    if (sn_ok(cx) && learnt < given.size)
        sn_notice(cx, "note: the text gives only %s, for every word of it is one by then",
                  sn_counted(cx, learnt, "token"));
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? learnt : 0;
}
