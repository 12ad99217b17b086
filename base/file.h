/* Files and folders. A failure raises SN_ERR_FILE, with the path and the system's reason. */
#ifndef SN_BASE_FILE_H
#define SN_BASE_FILE_H

#include "base/strings.h"

/* Raises "path: cannot <action>: <errno's text>", and is false. */
bool sn_file_error(sn_ctx *cx, const char *path, const char *action);

bool sn_exists(const char *path);
bool sn_is_folder(const char *path);
bool sn_is_regular_file(const char *path);
bool sn_same_file(const char *a, const char *b);
bool sn_is_gzip_name(const char *path); /* it ends in ".gz", in any letter case */
bool sn_has_extension(const char *path, const char *extension); /* with or without ".gz" after it */
bool sn_is_occupied(sn_ctx *cx, const char *path); /* by a file or folder that is not empty */
const char *sn_base_name(const char *path);
const char *sn_folder_of(sn_ctx *cx, const char *path);
const char *sn_path(sn_ctx *cx, const char *folder, const char *name);
const char *sn_real_path(sn_ctx *cx, const char *path); /* absolute and without links; it exists */

/* The names in a folder, sorted, ending with NULL, without "." and "..". */
const char *const *sn_list_folder(sn_ctx *cx, const char *folder);

/* Tells one version of a file from the next. It is all zeros if there is no such file. */
typedef struct sn_file_stamp {
    uint64_t device, inode;
    int64_t size, modified_nanoseconds;
} sn_file_stamp;

sn_file_stamp sn_stamp_of(const char *path);
bool sn_same_stamp(sn_file_stamp a, sn_file_stamp b);

bool sn_make_folder(sn_ctx *cx, const char *path); /* with its parents; it may exist already */
bool sn_remove(sn_ctx *cx, const char *path);      /* it may be gone already */
bool sn_sync_folder(sn_ctx *cx, const char *folder);

/* An open file, which is closed with the object. Its descriptor is never 0, 1 or 2. */
typedef struct sn_file {
    int descriptor;
    char *path;
} sn_file;

sn_file *sn_file_open(sn_ctx *cx, const char *path, int flags); /* the flags of open() */
sn_file *sn_file_anonymous(sn_ctx *cx);                         /* in TMPDIR, and unlinked */

/* Creates a new file, which errors call by another name. */
sn_file *sn_file_create_as(sn_ctx *cx, const char *path, const char *shown);

int64_t sn_file_read(sn_ctx *cx, sn_file *file, void *bytes, int64_t max_bytes); /* 0 at the end */
bool sn_file_write(sn_ctx *cx, sn_file *file, const void *bytes, int64_t count);
bool sn_file_truncate(sn_ctx *cx, sn_file *file, int64_t size);
bool sn_file_sync(sn_ctx *cx, sn_file *file);

/* Locks a folder for as long as the object, or its process, lives. */
sn_file *sn_lock_folder(sn_ctx *cx, const char *folder);

#endif
