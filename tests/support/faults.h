/* Faults in the library's file calls, which the linker sends through faults.c. */
#ifndef SN_TESTS_FAULTS_H
#define SN_TESTS_FAULTS_H

#include <stdbool.h>

typedef struct fault_plan {
    bool active;  /* without it the rest does nothing, and threads may make calls side by side */
    int fail_at;  /* the number of the call that fails, from 1; 0 for none */
    int error;    /* its errno */
    bool lasting; /* so do all that follow */
    bool die;     /* the process ends there instead */
    bool short_transfers, no_links;

    int calls;
    /* A letter for each call: write, sync, rename, link, unlink, truncate, open, close, get (read),
     * map, directory. */
    char each[8192];
    char log[256]; /* the first five kinds, without repeats */
} fault_plan;

extern fault_plan faults;

/* Starts a plan. While it lasts nothing is really synced, which no test could tell. */
#define FAULTS(...) (faults = (fault_plan){.active = true, __VA_ARGS__})
#define NO_FAULTS() (faults.active = false)

#endif
