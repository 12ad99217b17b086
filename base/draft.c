#include "base/draft.h"

#include "base/gzip.h"
#include "base/hash.h"
#include "base/mapping.h"
#include "base/os.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DRAFT_PREFIX ".sennit-draft-"

struct sn_draft {
    char *path, *temporary;
    sn_file *file;
    sn_gzip *gzip;
};

static void destroy_draft(void *object)
{
    sn_draft *draft = object;
    if (draft->temporary)
        unlink(draft->temporary);
    sn_release(draft->path);
    sn_release(draft->temporary);
}

/* A draft that has a name, but no file yet. */
static sn_draft *name_draft(sn_ctx *cx, const char *path)
{
    sn_draft *draft = sn_alloc(cx, sizeof *draft, destroy_draft);
    if (!draft)
        return NULL;
    uint64_t unique =
        sn_hash(sn_hash((uintptr_t)draft, (uint64_t)getpid()), (uint64_t)(sn_wall_seconds() * 1e9));
    draft->path = sn_keep_text(cx, path);
    draft->temporary = sn_keep_text(
        cx, sn_path(cx, sn_folder_of(cx, path), sn_format(cx, DRAFT_PREFIX "%016" PRIx64, unique)));
    return sn_ok(cx) ? draft : NULL;
}

sn_draft *sn_draft_new(sn_ctx *cx, const char *path)
{
    sn_draft *draft = name_draft(cx, path);
    if (!draft)
        return NULL;
    draft->file = sn_file_create_as(cx, draft->temporary, path);
    if (sn_ends_with(path, ".gz"))
        draft->gzip = sn_gzip_new(cx);
    return sn_ok(cx) ? draft : NULL;
}

bool sn_draft_write(sn_ctx *cx, sn_draft *draft, const void *bytes, int64_t count)
{
    if (!sn_ok(cx))
        return false;
    return draft->gzip ? sn_gzip_write(cx, draft->gzip, draft->file, bytes, count, false)
                       : sn_file_write(cx, draft->file, bytes, count);
}

static bool put_in_place(sn_ctx *cx, sn_draft *draft)
{
    if (rename(draft->temporary, draft->path) != 0)
        return sn_file_error(cx, draft->path, "replace");
    return sn_sync_folder(cx, sn_folder_of(cx, draft->path));
}

bool sn_draft_commit(sn_ctx *cx, sn_draft *draft)
{
    if (sn_ok(cx) && draft->gzip)
        sn_gzip_write(cx, draft->gzip, draft->file, NULL, 0, true);
    if (!sn_ok(cx) || !sn_file_sync(cx, draft->file))
        return false;
    int descriptor = draft->file->descriptor;
    draft->file->descriptor = -1;
    if (close(descriptor) != 0 && errno != EINTR)
        return sn_file_error(cx, draft->path, "close");
    return put_in_place(cx, draft);
}

bool sn_write_whole(sn_ctx *cx, const char *path, const void *bytes, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    sn_draft *draft = sn_draft_new(cx, path);
    sn_draft_write(cx, draft, bytes, count);
    sn_draft_commit(cx, draft);
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

bool sn_write_twin(sn_ctx *cx, const char *path, const char *source)
{
    sn_scope scope = sn_scope_open(cx);
    sn_draft *draft = name_draft(cx, path);
    if (draft && sn_ends_with(path, ".gz") == sn_ends_with(source, ".gz") &&
        link(source, draft->temporary) == 0) {
        put_in_place(cx, draft);
    } else {
        const sn_mapping *content = sn_map_path(cx, source);
        if (content)
            sn_write_whole(cx, path, content->bytes, content->size);
    }
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

static void destroy_draft_folder(void *object)
{
    sn_draft_folder *draft = object;
    DIR *left = draft->temporary ? opendir(draft->temporary) : NULL;
    for (const struct dirent *entry; left && (entry = readdir(left));)
        unlinkat(dirfd(left), entry->d_name, 0);
    if (left && closedir(left) == 0)
        rmdir(draft->temporary);
    sn_release(draft->path);
    sn_release(draft->temporary);
}

sn_draft_folder *sn_draft_folder_new(sn_ctx *cx, const char *path, bool force)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    path = sn_format(cx, "%.*s", (int)length, path);
    bool occupied = sn_is_occupied(cx, path);
    if (occupied && (!force || !sn_is_folder(path)))
        return SN_REFUSE(cx, SN_ERR_STATE, "%s: it is %s", path,
                         force ? "a file, not a folder" : "not empty, and force is not set");
    const sn_draft *named = name_draft(cx, sn_is_folder(path) ? sn_path(cx, path, "inside") : path);
    sn_draft_folder *draft = sn_alloc(cx, sizeof *draft, destroy_draft_folder);
    if (!draft || !named)
        return NULL;
    *draft = (sn_draft_folder){sn_keep_text(cx, path), sn_retain(named->temporary)};
    return sn_make_folder(cx, draft->temporary) ? draft : NULL;
}

void sn_draft_folder_commit(sn_ctx *cx, sn_draft_folder *draft, const char *const *stale)
{
    if (sn_ok(cx) && !sn_is_folder(draft->path)) {
        put_in_place(cx, &(sn_draft){.path = draft->path, .temporary = draft->temporary});
        return;
    }
    const char *const *brought = sn_list_folder(cx, draft->temporary);
    for (const char *const *name = brought; *name; name++) {
        sn_draft file = {.path = (char *)sn_path(cx, draft->path, *name),
                         .temporary = (char *)sn_path(cx, draft->temporary, *name)};
        if (sn_ok(cx))
            put_in_place(cx, &file);
    }
    for (; *stale; stale++)
        if (sn_name_index(brought, *stale) < 0)
            sn_remove(cx, sn_path(cx, draft->path, *stale));
}

void sn_sweep_drafts(sn_ctx *cx, const char *folder)
{
    sn_scope scope = sn_scope_open(cx);
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++)
        if (sn_starts_with(*name, DRAFT_PREFIX))
            sn_remove(cx, sn_path(cx, folder, *name));
    sn_scope_close(cx, scope);
}
