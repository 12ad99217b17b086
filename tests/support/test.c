#include "tests/support/test.h"

#include "tests/support/faults.h"

#include <ftw.h>
#include <limits.h>

sn_ctx *cx;

static struct CMUnitTest tests[256];
static size_t test_count;
static char folder[PATH_MAX];

static int end_context(void)
{
    sn_scope_close(cx, 0);
    int64_t live = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    bool clean = sn_error(cx) == SN_OK && live == 0;
    if (!clean)
        print_error("the test left %" PRId64 " live bytes and the error \"%s\"\n", live,
                    sn_error_message(cx));
    sn_ctx_free(cx);
    cx = NULL;
    return !clean;
}

void restart(sn_ctx_opts opts)
{
    expect(end_context() == 0);
    cx = sn_ctx_new(&opts);
}

const char *scratch(const char *name)
{
    return sn_path(cx, folder, name);
}

static int set_up(void **state)
{
    (void)state;
    const char *temporary = getenv("TMPDIR");
    sn_print(folder, sizeof folder, "%s/sennit test é-XXXXXX", temporary ? temporary : "/tmp");
    cx = sn_ctx_new(&(sn_ctx_opts){.seed = 1});
    return mkdtemp(folder) == NULL;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

int remove_tree(const char *path)
{
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static int tear_down(void **state)
{
    (void)state;
    faults = (fault_plan){0};
    return end_context() | remove_tree(folder);
}

void register_test(const char *name, CMUnitTestFunction run, void *state)
{
    if (test_count == SN_LENGTH(tests))
        abort();
    tests[test_count++] = (struct CMUnitTest){name, run, set_up, tear_down, state};
}

/* An argument picks tests by a pattern, such as "*dropout*". */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests(argv[0], tests, test_count, NULL, NULL) != 0;
}
