/* Files that appear whole or not at all. A temporary file is written beside its destination,
 * synced, and renamed; then the folder is synced. */
#ifndef SN_BASE_TEMP_FILE_H
#define SN_BASE_TEMP_FILE_H

#include "base/file.h"

typedef struct sn_temp_file sn_temp_file;

/* A name that ends in ".gz" is compressed. If it is freed uncommitted, its file is removed. */
sn_temp_file *sn_temp_file_new(sn_ctx *cx, const char *path);
bool sn_temp_file_write(sn_ctx *cx, sn_temp_file *temp, const void *bytes, int64_t count);
void sn_temp_file_rewind(sn_ctx *cx, sn_temp_file *temp); /* one that is not compressed */
bool sn_temp_file_commit(sn_ctx *cx, sn_temp_file *temp);

bool sn_write_whole(sn_ctx *cx, const char *path, const void *bytes, int64_t count);

/* Gives `path` the content of `source`, whole or not at all, by a hard link where it can. */
bool sn_link_or_copy(sn_ctx *cx, const char *path, const char *source);

/* sn_is_occupied(), in which the temporary files of dead processes do not count. */
bool sn_is_taken(sn_ctx *cx, const char *path);

/* A folder to fill, at sn_temp_folder_path(). A destination that is taken is refused without
 * `force`. */
sn_temp_file *sn_temp_folder_new(sn_ctx *cx, const char *path, bool force);
const char *sn_temp_folder_path(const sn_temp_file *temp);

/* Renames it into place. Into a folder that exists it moves file by file, and removes the files
 * that match the shell patterns `owned` and that it did not bring, in the patterns' order.
 *
 * owned[0] is the manifest, without which nobody reads the others. If more than one file changes,
 * the old manifest goes first and the new one comes last, so the folder is never a mixture. */
void sn_temp_folder_commit(sn_ctx *cx, sn_temp_file *temp, const char *const *owned);

/* Removes the temporary files of dead processes. A new one does that for its own destination.
 *
 * A temporary folder that has finished files stays until another is committed in its place: its
 * writer may have stopped midway through a commit, and then they are the only copies. */
void sn_sweep_temp_files(sn_ctx *cx, const char *folder);

#endif
