/* libFuzzer's entry points. FUZZ_TARGET names the target, and FUZZ_CORPUS gets its seed. */
#include "base/temp_file.h"
#include "tests/fuzz/targets.h"

#include <limits.h>
#include <stdlib.h>

static const fuzz_target *target;
static char folder[PATH_MAX];

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

/* Nothing here has to outlive the process, and real syncs would take most of the time. */
int fsync(int descriptor);
int fsync(int descriptor)
{
    (void)descriptor;
    return 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    const char *corpus = getenv("FUZZ_CORPUS");
    target = name ? fuzz_target_named(name) : NULL;
    if (!target || !corpus)
        abort();

    sn_ctx *c = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    sn_buffer *seed = sn_buffer_new(c);
    sn_print(folder, sizeof folder, "%s.scratch", corpus);
    sn_make_folder(c, corpus);
    sn_make_folder(c, folder);
    target->seed(c, folder, seed);
    if (!sn_write_whole(c, sn_path(c, corpus, "seed"), seed->text, seed->length))
        abort();
    sn_ctx_free(c);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    sn_ctx *c =
        sn_ctx_new(&(sn_ctx_opts){.threads = 1, .memory_limit = 32 << 20, .unpooled = true});
    target->run(c, folder, (const char *)bytes, (int64_t)count);
    sn_scope_close(c, 0);
    if (sn_ctx_stat(c, SN_STAT_LIVE_BYTES) != 0)
        abort();
    sn_ctx_free(c);
    return 0;
}
