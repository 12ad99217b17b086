/* Paths, folders and open files, on POSIX calls. */
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_TRANSFER ((int64_t)1 << 30)

bool sn_file_error(sn_ctx *cx, const char *path, const char *action)
{
    sn_fail(cx, SN_ERR_FILE, "%s: cannot %s: %s", path, action, strerror(errno));
    return false;
}

bool sn_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool sn_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool sn_is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool sn_same_file(const char *a, const char *b)
{
    struct stat a_info;
    struct stat b_info;
    if (stat(a, &a_info) != 0 || stat(b, &b_info) != 0)
        return false;
    return a_info.st_dev == b_info.st_dev && a_info.st_ino == b_info.st_ino;
}

sn_file_stamp sn_stamp_of(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return (sn_file_stamp){0};
    return (sn_file_stamp){
        .device = info.st_dev,
        .inode = info.st_ino,
        .size = info.st_size,
        .modified_nanoseconds = info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec,
    };
}

bool sn_same_stamp(sn_file_stamp a, sn_file_stamp b)
{
    return a.device == b.device && a.inode == b.inode && a.size == b.size &&
           a.modified_nanoseconds == b.modified_nanoseconds;
}

bool sn_is_gzip_name(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".gz") == 0;
}

bool sn_has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path);
    if (sn_is_gzip_name(path))
        length -= strlen(".gz");
    size_t tail = strlen(extension);
    return length >= tail && strncasecmp(path + length - tail, extension, tail) == 0;
}

bool sn_is_occupied(sn_ctx *cx, const char *path)
{
    if (sn_is_folder(path))
        return sn_list_folder(cx, path)[0] != NULL;
    struct stat info;
    return stat(path, &info) == 0 && info.st_size > 0;
}

const char *sn_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *sn_folder_of(sn_ctx *cx, const char *path)
{
    int length = (int)(sn_base_name(path) - path);
    if (length == 0)
        return sn_format(cx, ".");
    if (length > 1)
        length--; /* only the root keeps its slash */
    return sn_format(cx, "%.*s", length, path);
}

const char *sn_path(sn_ctx *cx, const char *folder, const char *name)
{
    return sn_format(cx, "%s%s%s", folder, sn_ends_with(folder, "/") ? "" : "/", name);
}

const char *sn_real_path(sn_ctx *cx, const char *path)
{
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return sn_format(cx, "%s", resolved);
    sn_file_error(cx, path, "resolve");
    return "";
}

/* Appends each name with its NUL, and returns how many there are. */
static int64_t read_names(sn_ctx *cx, DIR *listing, sn_buffer *out)
{
    int64_t count = 0;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        sn_append_bytes(cx, out, entry->d_name, (int64_t)strlen(entry->d_name) + 1);
        count++;
    }
    return count;
}

const char *const *sn_list_folder(sn_ctx *cx, const char *folder)
{
    static const char *const none[] = {NULL};
    sn_buffer *all = sn_buffer_new(cx);
    DIR *listing = all ? opendir(folder) : NULL;
    if (!listing) {
        sn_file_error(cx, folder, "list");
        return none;
    }
    int64_t count = read_names(cx, listing, all);
    closedir(listing);

    const char **names = sn_array(cx, count + 1, sizeof *names);
    if (!names)
        return none;
    const char *name = all->text;
    for (int64_t i = 0; i < count; i++) {
        names[i] = name;
        name += strlen(name) + 1;
    }
    sn_sort_names(names, count);
    return names;
}

bool sn_make_folder(sn_ctx *cx, const char *path)
{
    if (!sn_ok(cx) || sn_is_folder(path))
        return sn_ok(cx);
    if (sn_exists(path) &&
        !sn_is_folder(path)) { /* another process may just have made the folder */
        sn_fail(cx, SN_ERR_FILE, "%s: it is a file, not a folder; choose another path", path);
        return false;
    }
    const char *parent = sn_folder_of(cx, path);
    if (!sn_make_folder(cx, parent))
        return false;
    if (mkdir(path, 0777) != 0 && !(errno == EEXIST && sn_is_folder(path)))
        return sn_file_error(cx, path, "create the folder");
    return sn_sync_folder(cx, parent);
}

bool sn_remove(sn_ctx *cx, const char *path)
{
    if (sn_ok(cx) && unlink(path) != 0 && errno != ENOENT)
        sn_file_error(cx, path, "remove");
    return sn_ok(cx);
}

static void close_file(void *object)
{
    sn_file *file = object;
    if (file->descriptor >= 0)
        close(file->descriptor);
    sn_release(file->path);
}

static sn_file *new_file(sn_ctx *cx, const char *path)
{
    sn_file *file = sn_alloc(cx, sizeof *file, close_file);
    if (file)
        *file = (sn_file){.descriptor = -1, .path = sn_keep_text(cx, path)};
    return sn_ok(cx) ? file : NULL;
}

/* A host that has closed a standard stream may still print to it, and that must not reach a file of
 * ours. Takes over a descriptor, which may be -1, and returns the one to use or -1. */
static int above_standard_streams(int descriptor)
{
    if (descriptor < 0 || descriptor > STDERR_FILENO)
        return descriptor;
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int cause = errno;
    close(descriptor);
    errno = cause;
    return moved;
}

/* Opens `path` as a file that errors call `shown`. */
static sn_file *open_as(sn_ctx *cx, const char *path, const char *shown, int flags)
{
    sn_file *file = new_file(cx, shown);
    if (!file)
        return NULL;
    do {
        file->descriptor = above_standard_streams(open(path, flags | O_CLOEXEC, 0666));
    } while (file->descriptor < 0 && errno == EINTR);
    if (file->descriptor < 0) {
        sn_file_error(cx, shown, flags & O_CREAT ? "create" : "open");
        return NULL;
    }
    return file;
}

sn_file *sn_file_open(sn_ctx *cx, const char *path, int flags)
{
    return open_as(cx, path, path, flags);
}

sn_file *sn_file_create_as(sn_ctx *cx, const char *path, const char *shown)
{
    return open_as(cx, path, shown, O_WRONLY | O_CREAT | O_EXCL);
}

sn_file *sn_file_anonymous(sn_ctx *cx)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder)
        folder = "/tmp";
    sn_file *file = new_file(cx, sn_path(cx, folder, "sennit-XXXXXX"));
    if (!file)
        return NULL;
    int descriptor = mkostemp(file->path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(file->path);
    file->descriptor = above_standard_streams(descriptor);
    if (file->descriptor < 0) {
        sn_file_error(cx, file->path, "create a temporary file (set TMPDIR)");
        return NULL;
    }
    return file;
}

int64_t sn_file_read(sn_ctx *cx, sn_file *file, void *bytes, int64_t max_bytes)
{
    while (sn_ok(cx)) {
        ssize_t count = read(file->descriptor, bytes, (size_t)sn_imin(max_bytes, MAX_TRANSFER));
        if (count >= 0)
            return count;
        if (errno != EINTR)
            sn_file_error(cx, file->path, "read");
    }
    return 0;
}

bool sn_file_write(sn_ctx *cx, sn_file *file, const void *bytes, int64_t count)
{
    int64_t done = 0;
    while (done < count && sn_ok(cx)) {
        size_t piece = (size_t)sn_imin(count - done, MAX_TRANSFER);
        ssize_t written = write(file->descriptor, (const char *)bytes + done, piece);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            sn_file_error(cx, file->path, "write");
    }
    return sn_ok(cx);
}

bool sn_file_truncate(sn_ctx *cx, sn_file *file, int64_t size)
{
    if (sn_ok(cx) && ftruncate(file->descriptor, size) != 0)
        sn_file_error(cx, file->path, "shorten");
    return sn_ok(cx);
}

/* A failed sync is never tried again, for the system may have dropped the data and report success.
 * EINVAL comes from what has nothing to sync, such as a folder on some file systems. */
bool sn_file_sync(sn_ctx *cx, sn_file *file)
{
    if (sn_ok(cx) && fsync(file->descriptor) != 0 && errno != EINVAL)
        sn_file_error(cx, file->path, "sync");
    return sn_ok(cx);
}

bool sn_sync_folder(sn_ctx *cx, const char *folder)
{
    sn_scope scope = sn_scope_open(cx);
    sn_file_sync(cx, sn_file_open(cx, folder, O_RDONLY | O_DIRECTORY));
    sn_scope_close(cx, scope);
    return sn_ok(cx);
}

sn_file *sn_lock_folder(sn_ctx *cx, const char *folder)
{
    sn_file *lock = sn_file_open(cx, sn_path(cx, folder, ".lock"), O_RDWR | O_CREAT);
    if (!lock || flock(lock->descriptor, LOCK_EX | LOCK_NB) == 0)
        return lock;
    if (errno == EWOULDBLOCK)
        return SN_REFUSE(cx, SN_ERR_STATE, "%s: another run is using this folder", folder);
    sn_file_error(cx, lock->path, "lock");
    return NULL;
}
