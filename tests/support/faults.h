/* Faults in the library's file calls, which the linker sends through faults.c. */
#ifndef SN_TESTS_FAULTS_H
#define SN_TESTS_FAULTS_H

#include <stdbool.h>

typedef struct fault_plan {
    int fail_at; /* the number of the call that fails, from 1; 0 for none */
    int error;   /* its errno */
    bool die;    /* the process ends there instead */
    bool short_writes, no_links;

    int calls;
    char each[4096]; /* a letter for each call: write, sync, rename, link */
    char log[256];   /* the same without repeats */
} fault_plan;

extern fault_plan faults;

#endif
