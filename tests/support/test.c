/* The main function of every test program, and what happens before and after each test. */
#include "tests/support/test.h"

#include "tests/support/faults.h"

#include <ftw.h>
#include <limits.h>

sn_ctx *cx;

static struct CMUnitTest tests[256];
static size_t test_count;
static char test_folder[PATH_MAX];
static char shared_folder[PATH_MAX]; /* "" until a test asks for it */

/* Frees the context. Is true if it held no error and no object outlived its scopes. */
static bool end_context(void)
{
    sn_scope_close(cx, 0);
    int64_t live = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    bool clean = sn_error(cx) == SN_OK && live == 0;
    if (!clean)
        print_error("the test left %" PRId64 " live bytes and the error \"%s\"\n", live,
                    sn_error_message(cx));
    sn_ctx_free(cx);
    cx = NULL;
    return clean;
}

void restart(sn_ctx_opts opts)
{
    expect(end_context());
    cx = sn_ctx_new(&opts);
}

/* The name has a space and a letter beyond ASCII, so that every test tries such paths. */
static bool make_temporary_folder(char path[PATH_MAX])
{
    const char *parent = getenv("TMPDIR");
    sn_print(path, PATH_MAX, "%s/sennit test é-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(path) != NULL;
}

const char *scratch(const char *name)
{
    return sn_path(cx, test_folder, name);
}

const char *shared_scratch(const char *name)
{
    if (shared_folder[0] == '\0')
        expect(make_temporary_folder(shared_folder));
    return sn_path(cx, shared_folder, name);
}

static int set_up(void **state)
{
    (void)state;
    set_case_name("%s", "");
    cx = sn_ctx_new(&(sn_ctx_opts){.seed = 1});
    return make_temporary_folder(test_folder) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info;
    (void)type;
    (void)walk;
    return remove(path);
}

int remove_tree(const char *path)
{
    const int max_open_folders = 16;
    return nftw(path, remove_entry, max_open_folders, FTW_DEPTH | FTW_PHYS);
}

static int tear_down(void **state)
{
    (void)state;
    faults = (fault_plan){0};
    bool clean = end_context();
    bool removed = remove_tree(test_folder) == 0;
    return clean && removed ? 0 : -1;
}

void register_test(const char *name, CMUnitTestFunction run, void *state)
{
    if (test_count == SN_LENGTH(tests))
        abort();
    tests[test_count++] = (struct CMUnitTest){
        .name = name,
        .test_func = run,
        .setup_func = set_up,
        .teardown_func = tear_down,
        .initial_state = state,
    };
}

/* An argument picks tests by a pattern, such as "*dropout*". */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests(argv[0], tests, test_count, NULL, NULL);
    if (shared_folder[0] != '\0')
        remove_tree(shared_folder);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
