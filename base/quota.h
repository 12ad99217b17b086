/* What the machine and its container leave to this process. */
#ifndef SN_BASE_QUOTA_H
#define SN_BASE_QUOTA_H

#include <stdbool.h>
#include <stdint.h>

/* The cores that the affinity mask and the cgroup quota allow; at least 1. */
int64_t sn_usable_cores(void);

/* The bytes that the process holds or could still get: what the machine has available, swap
 * included, and no more than its cgroup has left. So many processes, alike, share both. */
int64_t sn_usable_memory(int64_t sharers);

/* `ulimit -v` and `ulimit -d` count memory when it is mapped, even if it is never touched. */
bool sn_has_mapping_limit(void);
bool sn_can_map(int64_t bytes); /* so many more, at this moment */

int64_t sn_resident_bytes(void); /* that are not a file's pages; 0 if unknown */

/* With them, and unlike getrusage() without the process that started this one; 0 if unknown. */
int64_t sn_peak_resident_bytes(void);

/* Of the file system that has this path, or would have it; INT64_MAX if unknown. */
int64_t sn_free_disk(const char *path);

typedef enum sn_resource {
    SN_CORES,
    SN_BYTES,
    SN_FREE_BYTES /* the limit, less what all processes of the group hold */
} sn_resource;

/* The tightest limit from cgroup `group` up to the hierarchy mounted at `root`, in either version
 * of cgroups, in whole cores or in bytes. INT64_MAX if there is none. */
int64_t sn_cgroup_limit(sn_resource resource, const char *root, const char *group);

/* The tightest limit of the cgroups in `membership`, a text like /proc/self/cgroup, whose
 * hierarchies are mounted in the folder `mounts`. */
int64_t sn_membership_limit(sn_resource resource, const char *mounts, const char *membership);

#endif
