/* Getting the command past the start-up of OpenBLAS under `ulimit -v` or `ulimit -d`.
 *
 * Before main(), OpenBLAS maps a large buffer for each core, and tries for ever if it cannot.
 * Sennit has no use for those threads, but only the environment can say so, and a change to that
 * does not last from before the libraries start. So the command starts itself again. */
#include "base/blas.h"
#include "base/quota.h"
#include "cli/cli.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __GLIBC__ /* which passes main()'s arguments to the functions in .preinit_array */
#include <sys/auxv.h>

#define ONE_BLAS_THREAD "OPENBLAS_NUM_THREADS=1"
#define ONE_OPENMP_THREAD "OMP_NUM_THREADS=1"
#define OTHER_LIBRARIES_BYTES ((int64_t)8 << 20) /* that they may map before OpenBLAS starts */

static _Noreturn void give_up(const char *message)
{
    fputs(message, stderr);
    _exit(EXIT_FAILED);
}

static bool asks_for_one_thread(char **environment)
{
    const char *const *settings = (const char *const *)environment;
    return sn_name_index(settings, ONE_BLAS_THREAD) >= 0 &&
           sn_name_index(settings, ONE_OPENMP_THREAD) >= 0;
}

/* Of two settings of a variable, the first counts. */
static _Noreturn void restart_with_one_thread(char **argv, char **environment)
{
    char *ours[] = {ONE_BLAS_THREAD, ONE_OPENMP_THREAD};
    size_t count = 0;
    while (environment[count])
        count++;
    size_t their_bytes = (count + 1) * sizeof *environment;
    char **all = malloc(sizeof ours + their_bytes);
    if (all) {
        memcpy(all, ours, sizeof ours);
        memcpy(all + SN_LENGTH(ours), environment, their_bytes);
        const char *program = (const char *)getauxval(AT_EXECFN); /* NOLINT: it is an address */
        execve(program, argv, all);
    }
    give_up("sennit: cannot start under `ulimit -v` or `ulimit -d`; raise the limit, or "
            "set " ONE_BLAS_THREAD " and " ONE_OPENMP_THREAD "\n");
}

static void before_libraries_start(int argc, char **argv, char **environment)
{
    (void)argc;
    if (!sn_has_mapping_limit())
        return;
    if (!asks_for_one_thread(environment))
        restart_with_one_thread(argv, environment);
    bool maps_a_buffer_at_once = openblas_get_parallel() == SN_BLAS_OPENMP_BUILD;
    if (maps_a_buffer_at_once && !sn_can_map(SN_BLAS_BUFFER_BYTES + OTHER_LIBRARIES_BYTES))
        give_up("sennit: out of memory: OpenBLAS has no room to start; raise the limit of "
                "`ulimit -v` or `ulimit -d`\n");
}

typedef void preinit_function(int argc, char **argv, char **environment);
__attribute__((section(".preinit_array"), used)) static preinit_function *const preinit =
    before_libraries_start;
#endif
