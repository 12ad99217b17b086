#include "base/temp_file.h"

#include "base/gzip.h"
#include "base/hash.h"
#include "base/mapping.h"
#include "base/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_PREFIX ".sennit-draft-"

struct sn_temp_file {
    char *path, *temporary;
    sn_file *file;
    sn_file *claim; /* its lock tells a sweep that the writer lives */
    sn_gzip *gzip;
};

/* A file, or a folder of files. */
static void discard(const char *path)
{
    DIR *left = unlink(path) == 0 ? NULL : opendir(path);
    for (const struct dirent *entry; left && (entry = readdir(left));)
        unlinkat(dirfd(left), entry->d_name, 0);
    if (left && closedir(left) == 0)
        rmdir(path);
}

static void destroy_draft(void *object)
{
    sn_temp_file *draft = object;
    if (draft->temporary)
        discard(draft->temporary);
    sn_release(draft->path);
    sn_release(draft->temporary);
}

/* Where locks do not work, as on some network file systems, its age has to tell. */
static bool is_abandoned(int descriptor)
{
    struct stat info;
    return flock(descriptor, LOCK_EX | LOCK_NB) == 0 ||
           (errno != EWOULDBLOCK && fstat(descriptor, &info) == 0 &&
            sn_wall_seconds() - (double)info.st_mtime > 3600);
}

static void sweep(sn_ctx *cx, const char *folder, const char *prefix)
{
    sn_scope scope = sn_scope_open(cx);
    for (const char *const *name = access(folder, R_OK) == 0 ? sn_list_folder(cx, folder)
                                                             : SN_NAMES(NULL);
         *name; name++) {
        const char *path = sn_starts_with(*name, prefix) ? sn_path(cx, folder, *name) : NULL;
        int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
        if (descriptor >= 0 && is_abandoned(descriptor))
            discard(path);
        if (descriptor >= 0)
            close(descriptor);
    }
    sn_scope_close(cx, scope);
}

void sn_sweep_temp_files(sn_ctx *cx, const char *folder)
{
    sweep(cx, folder, DRAFT_PREFIX);
}

/* A draft that has a name, but no file yet. Dead drafts for the same destination go. */
static sn_temp_file *name_draft(sn_ctx *cx, const char *path)
{
    sn_temp_file *draft = sn_alloc(cx, sizeof *draft, destroy_draft);
    if (!draft)
        return NULL;
    uint64_t unique =
        sn_hash(sn_hash((uintptr_t)draft, (uint64_t)getpid()), (uint64_t)(sn_wall_seconds() * 1e9));
    const char *folder = sn_folder_of(cx, path),
               *prefix = sn_format(cx, DRAFT_PREFIX "%08" PRIx32 "-",
                                   (uint32_t)sn_hash_text(0, sn_base_name(path)));
    sweep(cx, folder, prefix);
    draft->path = sn_keep_text(cx, path);
    draft->temporary =
        sn_keep_text(cx, sn_path(cx, folder, sn_format(cx, "%s%016" PRIx64, prefix, unique)));
    return sn_ok(cx) ? draft : NULL;
}

/* Where there are no locks, it goes without. */
static void claim(sn_ctx *cx, sn_temp_file *draft)
{
    draft->claim = sn_file_open(cx, draft->temporary, O_RDONLY);
    if (draft->claim)
        flock(draft->claim->descriptor, LOCK_SH | LOCK_NB);
}

sn_temp_file *sn_temp_file_new(sn_ctx *cx, const char *path)
{
    sn_temp_file *draft = name_draft(cx, path);
    if (!draft)
        return NULL;
    draft->file = sn_file_create_as(cx, draft->temporary, path);
    claim(cx, draft);
    if (sn_ends_with(path, ".gz"))
        draft->gzip = sn_gzip_new(cx);
    return sn_ok(cx) ? draft : NULL;
}

bool sn_temp_file_write(sn_ctx *cx, sn_temp_file *draft, const void *bytes, int64_t count)
{
    if (!sn_ok(cx))
        return false;
    return draft->gzip ? sn_gzip_write(cx, draft->gzip, draft->file, bytes, count, false)
                       : sn_file_write(cx, draft->file, bytes, count);
}

static bool put_in_place(sn_ctx *cx, sn_temp_file *draft)
{
    if (!sn_ok(cx))
        return false;
    if (rename(draft->temporary, draft->path) != 0)
        return sn_file_error(cx, draft->path, "replace");
    return sn_sync_folder(cx, sn_folder_of(cx, draft->path));
}

bool sn_temp_file_commit(sn_ctx *cx, sn_temp_file *draft)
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
    sn_temp_file *draft = sn_temp_file_new(cx, path);
    sn_temp_file_write(cx, draft, bytes, count);
    sn_temp_file_commit(cx, draft);
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

bool sn_link_or_copy(sn_ctx *cx, const char *path, const char *source)
{
    sn_scope scope = sn_scope_open(cx);
    sn_temp_file *draft = name_draft(cx, path);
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

sn_temp_file *sn_temp_folder_new(sn_ctx *cx, const char *path, bool force)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    path = sn_format(cx, "%.*s", (int)length, path);
    sn_temp_file *draft = name_draft(cx, sn_is_folder(path) ? sn_path(cx, path, "inside") : path);
    if (sn_is_occupied(cx, path) && (!force || !sn_is_folder(path)))
        return SN_REFUSE(cx, SN_ERR_STATE, "%s: it is %s", path,
                         force ? "a file, not a folder" : "not empty, and force is not set");
    if (!draft || !sn_make_folder(cx, draft->temporary))
        return NULL;
    claim(cx, draft);
    sn_release(draft->path);
    draft->path = sn_keep_text(cx, path);
    return sn_ok(cx) ? draft : NULL;
}

const char *sn_temp_folder_path(const sn_temp_file *draft)
{
    return draft ? draft->temporary : NULL;
}

static sn_temp_file member(sn_ctx *cx, const sn_temp_file *folder, const char *name)
{
    return (sn_temp_file){.path = (char *)sn_path(cx, folder->path, name),
                          .temporary = (char *)sn_path(cx, folder->temporary, name)};
}

void sn_temp_folder_commit(sn_ctx *cx, sn_temp_file *draft, const char *keystone,
                           const char *const *stale)
{
    if (!sn_is_folder(draft->path)) {
        put_in_place(cx, draft);
        return;
    }
    sn_temp_file last = member(cx, draft, keystone);
    if (!sn_same_content(cx, last.path, last.temporary) && sn_remove(cx, last.path))
        sn_sync_folder(cx, draft->path);
    const char *const *brought = sn_list_folder(cx, draft->temporary);
    for (const char *const *name = brought; *name; name++) {
        sn_temp_file file = member(cx, draft, *name);
        if (strcmp(*name, keystone) != 0)
            put_in_place(cx, &file);
    }
    for (; *stale; stale++)
        if (sn_name_index(brought, *stale) < 0)
            sn_remove(cx, sn_path(cx, draft->path, *stale));
    put_in_place(cx, &last);
}
