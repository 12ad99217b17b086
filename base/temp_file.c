/* Temporary files and folders: renamed into place, or swept away if their writer died. */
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

#define TEMP_PREFIX ".sennit-draft-"
#define ABANDONED_AFTER_SECONDS 3600

struct sn_temp_file {
    char *path;      /* the destination */
    char *temporary; /* where it is until then */
    sn_file *file;   /* NULL for a folder */
    sn_file *lock;   /* tells a sweep that the writer lives */
    sn_gzip *gzip;   /* or NULL */
};

/* Removes a file, or a folder of files, as far as it can. */
static void discard(const char *path)
{
    if (unlink(path) == 0)
        return;
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        unlinkat(dirfd(listing), entry->d_name, 0);
    if (closedir(listing) == 0)
        rmdir(path);
}

static void destroy_temp(void *object)
{
    sn_temp_file *temp = object;
    if (temp->temporary)
        discard(temp->temporary);
    sn_release(temp->path);
    sn_release(temp->temporary);
}

static bool is_abandoned(int descriptor)
{
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return false;

    /* Where locks do not work, as on some network file systems, its age has to tell. */
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return false;
    return sn_wall_seconds() - (double)info.st_mtime > ABANDONED_AFTER_SECONDS;
}

static void discard_if_abandoned(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        return;
    if (is_abandoned(descriptor))
        discard(path);
    close(descriptor);
}

static void sweep(sn_ctx *cx, const char *folder, const char *prefix)
{
    if (access(folder, R_OK) != 0)
        return;
    sn_scope scope = sn_scope_open(cx);
    const char *const *names = sn_list_folder(cx, folder);
    for (int64_t i = 0; names[i]; i++) {
        if (sn_starts_with(names[i], prefix))
            discard_if_abandoned(sn_path(cx, folder, names[i]));
    }
    sn_scope_close(cx, scope);
}

void sn_sweep_temp_files(sn_ctx *cx, const char *folder)
{
    sweep(cx, folder, TEMP_PREFIX);
}

/* Chooses a temporary name for `path`, and creates nothing yet. The names for one destination share
 * a prefix, by which it removes the abandoned ones. */
static sn_temp_file *name_temp(sn_ctx *cx, const char *path)
{
    sn_temp_file *temp = sn_alloc(cx, sizeof *temp, destroy_temp);
    if (!temp)
        return NULL;
    const char *folder = sn_folder_of(cx, path);
    uint32_t destination = (uint32_t)sn_hash_text(0, sn_base_name(path));
    const char *prefix = sn_format(cx, TEMP_PREFIX "%08" PRIx32 "-", destination);
    sweep(cx, folder, prefix);

    uint64_t writer = sn_hash((uintptr_t)temp, (uint64_t)getpid());
    uint64_t nanoseconds = (uint64_t)(sn_wall_seconds() * 1e9);
    const char *name = sn_format(cx, "%s%016" PRIx64, prefix, sn_hash(writer, nanoseconds));
    temp->path = sn_keep_text(cx, path);
    temp->temporary = sn_keep_text(cx, sn_path(cx, folder, name));
    return sn_ok(cx) ? temp : NULL;
}

/* Keeps sweeps away while the object lives. Where there are no locks, it goes without. */
static void hold_lock(sn_ctx *cx, sn_temp_file *temp)
{
    temp->lock = sn_file_open(cx, temp->temporary, O_RDONLY);
    if (temp->lock)
        flock(temp->lock->descriptor, LOCK_SH | LOCK_NB);
}

sn_temp_file *sn_temp_file_new(sn_ctx *cx, const char *path)
{
    sn_temp_file *temp = name_temp(cx, path);
    if (!temp)
        return NULL;
    temp->file = sn_file_create_as(cx, temp->temporary, path);
    hold_lock(cx, temp);
    if (sn_is_gzip_name(path))
        temp->gzip = sn_gzip_new(cx);
    return sn_ok(cx) ? temp : NULL;
}

bool sn_temp_file_write(sn_ctx *cx, sn_temp_file *temp, const void *bytes, int64_t count)
{
    if (!sn_ok(cx))
        return false;
    if (temp->gzip)
        return sn_gzip_write(cx, temp->gzip, temp->file, bytes, count, false);
    return sn_file_write(cx, temp->file, bytes, count);
}

static bool put_in_place(sn_ctx *cx, sn_temp_file *temp)
{
    if (!sn_ok(cx))
        return false;
    if (rename(temp->temporary, temp->path) != 0)
        return sn_file_error(cx, temp->path, "replace");
    return sn_sync_folder(cx, sn_folder_of(cx, temp->path));
}

bool sn_temp_file_commit(sn_ctx *cx, sn_temp_file *temp)
{
    if (sn_ok(cx) && temp->gzip)
        sn_gzip_write(cx, temp->gzip, temp->file, NULL, 0, true);
    if (!sn_ok(cx) || !sn_file_sync(cx, temp->file))
        return false;
    int descriptor = temp->file->descriptor;
    temp->file->descriptor = -1;
    if (close(descriptor) != 0 && errno != EINTR)
        return sn_file_error(cx, temp->path, "close");
    return put_in_place(cx, temp);
}

bool sn_write_whole(sn_ctx *cx, const char *path, const void *bytes, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    sn_temp_file *temp = sn_temp_file_new(cx, path);
    sn_temp_file_write(cx, temp, bytes, count);
    sn_temp_file_commit(cx, temp);
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

bool sn_link_or_copy(sn_ctx *cx, const char *path, const char *source)
{
    sn_scope scope = sn_scope_open(cx);
    sn_temp_file *temp = name_temp(cx, path);
    bool can_link = temp && sn_is_gzip_name(path) == sn_is_gzip_name(source);
    if (can_link && link(source, temp->temporary) == 0) {
        put_in_place(cx, temp);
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

    /* A folder that exists is filled from within, since it may be a file system of its own. */
    const char *beside = sn_is_folder(path) ? sn_path(cx, path, "inside") : path;
    sn_temp_file *temp = name_temp(cx, beside);
    if (sn_is_occupied(cx, path) && (!force || !sn_is_folder(path)))
        return SN_REFUSE(cx, SN_ERR_STATE, "%s: it is %s", path,
                         force ? "a file, not a folder" : "not empty, and force is not set");
    if (!temp || !sn_make_folder(cx, temp->temporary))
        return NULL;
    hold_lock(cx, temp);
    sn_release(temp->path);
    temp->path = sn_keep_text(cx, path);
    return sn_ok(cx) ? temp : NULL;
}

const char *sn_temp_folder_path(const sn_temp_file *temp)
{
    return temp ? temp->temporary : NULL;
}

/* The two paths of one file of a temporary folder, in the current scope. */
static sn_temp_file member(sn_ctx *cx, const sn_temp_file *folder, const char *name)
{
    return (sn_temp_file){.path = (char *)sn_path(cx, folder->path, name),
                          .temporary = (char *)sn_path(cx, folder->temporary, name)};
}

void sn_temp_folder_commit(sn_ctx *cx, sn_temp_file *temp, const char *manifest,
                           const char *const *stale)
{
    if (!sn_is_folder(temp->path)) {
        put_in_place(cx, temp);
        return;
    }
    sn_temp_file last = member(cx, temp, manifest);
    if (!sn_same_content(cx, last.path, last.temporary) && sn_remove(cx, last.path))
        sn_sync_folder(cx, temp->path);
    const char *const *brought = sn_list_folder(cx, temp->temporary);
    for (const char *const *name = brought; *name; name++) {
        sn_temp_file file = member(cx, temp, *name);
        if (strcmp(*name, manifest) != 0)
            put_in_place(cx, &file);
    }
    for (; *stale; stale++)
        if (sn_name_index(brought, *stale) < 0)
            sn_remove(cx, sn_path(cx, temp->path, *stale));
    put_in_place(cx, &last);
}
