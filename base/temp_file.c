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
#define INSIDE "inside" /* stands for the destination in a temporary folder that lies within it */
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

static bool has_no_writer(int descriptor)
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

static bool is_abandoned(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool abandoned = has_no_writer(descriptor);
    close(descriptor);
    return abandoned;
}

static bool has_finished_files(const char *path)
{
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    bool found = false;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (entry->d_name[0] != '.') /* which a temporary name starts with too */
            found = true;
    closedir(listing);
    return found;
}

typedef enum sweep_extent {
    UNFINISHED,
    FINISHED_TOO,
} sweep_extent;

static void sweep(sn_ctx *cx, const char *folder, const char *prefix, sweep_extent extent)
{
    if (access(folder, R_OK) != 0)
        return;
    sn_scope scope = sn_scope_open(cx);
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++) {
        if (!sn_starts_with(*name, prefix))
            continue;
        const char *path = sn_path(cx, folder, *name);
        if (is_abandoned(path) && (extent == FINISHED_TOO || !has_finished_files(path)))
            discard(path);
    }
    sn_scope_close(cx, scope);
}

void sn_sweep_temp_files(sn_ctx *cx, const char *folder)
{
    sweep(cx, folder, TEMP_PREFIX, UNFINISHED);
}

bool sn_is_taken(sn_ctx *cx, const char *path)
{
    if (!sn_is_folder(path))
        return sn_is_occupied(cx, path);
    for (const char *const *name = sn_list_folder(cx, path); *name; name++)
        if (!sn_starts_with(*name, TEMP_PREFIX) || !is_abandoned(sn_path(cx, path, *name)))
            return true;
    return false;
}

/* The temporary names for one destination share a prefix, by which the abandoned ones are found. */
static const char *prefix_for(sn_ctx *cx, const char *path)
{
    uint32_t destination = (uint32_t)sn_hash_text(0, sn_base_name(path));
    return sn_format(cx, TEMP_PREFIX "%08" PRIx32 "-", destination);
}

/* Chooses a temporary name for `path`, and creates nothing yet. */
static sn_temp_file *name_temp(sn_ctx *cx, const char *path)
{
    sn_temp_file *temp = sn_alloc(cx, sizeof *temp, destroy_temp);
    if (!temp)
        return NULL;
    const char *folder = sn_folder_of(cx, path);
    const char *prefix = prefix_for(cx, path);
    sweep(cx, folder, prefix, UNFINISHED);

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

void sn_temp_file_rewind(sn_ctx *cx, sn_temp_file *temp)
{
    if (sn_ok(cx) && lseek(temp->file->descriptor, 0, SEEK_SET) != 0)
        sn_file_error(cx, temp->path, "write");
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

    /* "new/.." leads nowhere until "new" is made, so nobody has looked at what it would replace. */
    bool existed = sn_exists(path);
    sn_make_folder(cx, sn_folder_of(cx, path));
    if (sn_is_taken(cx, path)) {
        if (!existed)
            return SN_REFUSE(cx, SN_ERR_STATE,
                             "%s: it is not empty, and is named through a folder that was not "
                             "there; name it directly",
                             path);
        if (!force || !sn_is_folder(path))
            return SN_REFUSE(cx, SN_ERR_STATE, "%s: it is %s", path,
                             force ? "a file, not a folder" : "not empty, and force is not set");
    }

    /* A folder that exists is filled from within, since it may be a file system of its own. */
    sn_temp_file *temp = name_temp(cx, sn_is_folder(path) ? sn_path(cx, path, INSIDE) : path);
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

/* The names in the destination that match a pattern and that are not `brought`, by pattern. */
static const char *const *stale_names(sn_ctx *cx, const sn_temp_file *temp,
                                      const char *const *owned, const char *const *brought)
{
    static const char *const none[] = {NULL};
    const char *const *present = sn_list_folder(cx, temp->path);
    int64_t present_count = 0;
    while (present[present_count])
        present_count++;
    const char **stale = sn_array(cx, present_count + 1, sizeof *stale);
    if (!stale)
        return none;
    int64_t count = 0;
    for (const char *const *pattern = owned; *pattern; pattern++) {
        for (const char *const *name = present; *name; name++) {
            bool dealt_with =
                sn_name_index(brought, *name) >= 0 || sn_name_index(stale, *name) >= 0;
            if (!dealt_with && sn_matches_any(SN_NAMES(*pattern), *name))
                stale[count++] = *name;
        }
    }
    return stale;
}

static int64_t count_changes(sn_ctx *cx, const sn_temp_file *temp, const char *const *brought,
                             const char *const *stale)
{
    int64_t changes = 0;
    for (const char *const *name = stale; *name; name++)
        changes++;
    for (const char *const *name = brought; *name; name++) {
        sn_temp_file file = member(cx, temp, *name);
        if (!sn_same_content(cx, file.path, file.temporary))
            changes++;
    }
    return changes;
}

static void move_members(sn_ctx *cx, sn_temp_file *temp, const char *const *owned)
{
    const char *const *brought = sn_list_folder(cx, temp->temporary);
    const char *const *stale = stale_names(cx, temp, owned, brought);
    sn_temp_file manifest = member(cx, temp, owned[0]);
    bool several_change = count_changes(cx, temp, brought, stale) > 1;
    if (!sn_ok(cx))
        return;

    if (several_change && sn_remove(cx, manifest.path))
        sn_sync_folder(cx, temp->path);
    for (const char *const *name = stale; *name; name++)
        sn_remove(cx, sn_path(cx, temp->path, *name));
    for (const char *const *name = brought; *name; name++) {
        sn_temp_file file = member(cx, temp, *name);
        if (strcmp(*name, owned[0]) != 0)
            put_in_place(cx, &file);
    }
    put_in_place(cx, &manifest);

    /* What a failure has left unmoved may be the only copy, so it outlives the object. */
    if (!sn_ok(cx)) {
        sn_release(temp->temporary);
        temp->temporary = NULL;
    }
}

void sn_temp_folder_commit(sn_ctx *cx, sn_temp_file *temp, const char *const *owned)
{
    if (sn_is_folder(temp->path))
        move_members(cx, temp, owned);
    else
        put_in_place(cx, temp);
    if (!sn_ok(cx))
        return;
    sweep(cx, temp->path, prefix_for(cx, INSIDE), FINISHED_TOO);
    sweep(cx, sn_folder_of(cx, temp->path), prefix_for(cx, temp->path), FINISHED_TOO);
}
