/* Mapping files into memory. */
#include "base/mapping.h"

#include "base/gzip.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void unmap(void *object)
{
    sn_mapping *mapping = object;
    if (mapping->size > 0)
        munmap((void *)mapping->bytes, (size_t)mapping->size);
    sn_release(mapping->file);
}

sn_mapping *sn_map_file(sn_ctx *cx, sn_file *file)
{
    sn_mapping *mapping = file ? sn_alloc(cx, sizeof *mapping, unmap) : NULL;
    if (!mapping)
        return NULL;
    struct stat info;
    if (fstat(file->descriptor, &info) != 0) {
        sn_file_error(cx, file->path, "read");
        return NULL;
    }
    void *bytes = mapping; /* an empty file cannot be mapped, so any address stands in */
    if (info.st_size > 0)
        bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (bytes == MAP_FAILED) {
        sn_file_error(cx, file->path, "map");
        return NULL;
    }
    *mapping = (sn_mapping){.bytes = bytes, .size = info.st_size, .file = sn_retain(file)};
    return mapping;
}

bool sn_check_mapping(sn_ctx *cx, const sn_mapping *mapping)
{
    if (!sn_ok(cx))
        return false;
    struct stat info;
    bool shortened = fstat(mapping->file->descriptor, &info) == 0 && info.st_size < mapping->size;
    return SN_CHECK(cx, !shortened, SN_ERR_FILE, "%s: it was shortened while in use",
                    mapping->file->path);
}

static void drain(sn_ctx *cx, sn_file *from, sn_file *to)
{
    char bytes[1 << 14];
    int64_t count = sn_file_read(cx, from, bytes, sizeof bytes);
    while (count > 0) {
        sn_file_write(cx, to, bytes, count);
        count = sn_file_read(cx, from, bytes, sizeof bytes);
    }
}

static bool is_regular(const sn_file *file)
{
    struct stat info;
    return fstat(file->descriptor, &info) == 0 && S_ISREG(info.st_mode);
}

sn_mapping *sn_map_path(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    sn_file *file = sn_file_open(cx, path, O_RDONLY);
    bool compressed = sn_is_gzip_name(path);
    if (file && (compressed || !is_regular(file))) {
        sn_file *copy = sn_file_anonymous(cx);
        if (compressed)
            sn_gunzip(cx, file, copy);
        else
            drain(cx, file, copy);
        file = copy;
    }
    return sn_scope_keep(cx, scope, sn_map_file(cx, file));
}

bool sn_same_content(sn_ctx *cx, const char *a, const char *b)
{
    if (!sn_exists(a) || !sn_exists(b))
        return false;
    if (sn_same_file(a, b))
        return true;
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *first = sn_map_path(cx, a);
    const sn_mapping *second = sn_map_path(cx, b);
    bool same = first && second && first->size == second->size &&
                memcmp(first->bytes, second->bytes, (size_t)first->size) == 0;
    sn_scope_close(cx, scope);
    return same;
}
