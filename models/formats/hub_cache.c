/* The Hugging Face cache. It has maker/model in models--maker--model/snapshots/REVISION, and the
 * revision of a branch in the file refs/BRANCH beside the snapshots. */
#include "base/lines.h"
#include "models/formats/hub.h"

#include <stdlib.h>
#include <string.h>

#define PREFIX "models--"
#define SLASH "--"

const char *sn_name_on_hub(sn_ctx *cx, const char *real_path)
{
    const char *snapshots = sn_folder_of(cx, real_path);
    const char *repository = sn_base_name(sn_folder_of(cx, snapshots));
    if (strcmp(sn_base_name(snapshots), "snapshots") != 0 || !sn_starts_with(repository, PREFIX))
        return NULL;
    const char *name = repository + strlen(PREFIX);
    const char *slash = strstr(name, SLASH);
    if (!slash)
        return name;
    return sn_format(cx, "%.*s/%s", (int)(slash - name), name, slash + strlen(SLASH));
}

const char *sn_snapshot_in(sn_ctx *cx, const char *repository, const char *revision)
{
    const char *ref = sn_format(cx, "%s/refs/%s", repository, revision);
    if (sn_exists(ref)) {
        const sn_mapping *file = sn_map_model_file(cx, ref);
        if (!file)
            return NULL;
        sn_lines lines = sn_lines_of(file->bytes, file->size);
        if (sn_next_line(&lines))
            revision = sn_line_text(cx, &lines);
    }
    const char *snapshot = sn_format(cx, "%s/snapshots/%s", repository, revision);
    return *revision && sn_is_folder(snapshot) ? snapshot : NULL;
}

static const char *cache_folder(sn_ctx *cx)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        {.variable = "HF_HUB_CACHE", .below = ""},
        {.variable = "HF_HOME", .below = "/hub"},
        {.variable = "XDG_CACHE_HOME", .below = "/huggingface/hub"},
        {.variable = "HOME", .below = "/.cache/huggingface/hub"},
    };
    for (int i = 0; i < SN_LENGTH(places); i++) {
        const char *folder = getenv(places[i].variable);
        if (folder && *folder)
            return sn_format(cx, "%s%s", folder, places[i].below);
    }
    return ".";
}

const char *sn_cached_snapshot(sn_ctx *cx, const char *name, const char *revision)
{
    const char *slash = strchr(name, '/');
    if (slash)
        name = sn_format(cx, "%.*s" SLASH "%s", (int)(slash - name), name, slash + 1);
    return sn_snapshot_in(cx, sn_format(cx, "%s/" PREFIX "%s", cache_folder(cx), name), revision);
}
