/* Faults in the library's file calls, which the linker sends through faults.c. */
#ifndef SN_TESTS_FAULTS_H
#define SN_TESTS_FAULTS_H

#include <stdbool.h>

#define FAULT_EXIT_STATUS 9 /* of a process that a plan ends */
#define MAX_RECORDED_CALLS 8192

typedef struct fault_plan {
    bool active;  /* without it the rest does nothing, and threads may make calls side by side */
    int fail_at;  /* the number of the call that fails, from 1; 0 for none */
    int error;    /* its errno */
    bool lasting; /* so do all that follow */
    bool die;     /* the process ends there instead */
    bool short_transfers; /* each read and write moves half of what was asked */
    bool no_links;        /* the file system has no hard links */

    int calls; /* made under this plan so far */
} fault_plan;

extern fault_plan faults;

/* Starts a plan. While it lasts nothing is really synced, which no test could tell. */
#define FAULTS(...) (faults = (fault_plan){.active = true, __VA_ARGS__})
#define NO_FAULTS() (faults.active = false)

/* The name of a call of the latest plan, such as "fsync", by its number; "" if there was none. */
const char *call_name(int number);

/* The names of all its calls, with spaces between. The text lasts until it is asked for again. */
const char *calls_made(void);

/* Likewise, but only write, fsync, rename, link and unlink, and a run of one of them only once. */
const char *changes_made(void);

#endif
