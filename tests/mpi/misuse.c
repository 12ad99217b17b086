/* MPI that is not as it should be, in one process and with no launcher. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

static outcome run_alone(const char *line)
{
    const char *settings = "OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self "
                           "ASAN_OPTIONS=detect_leaks=0";
    return await_program(start_program("/usr/bin/env", sn_format(cx, "%s %s", settings, line)));
}

static const struct {
    const char *name;
    const char *use;
    const char *report;
} uses[] = {
    {.name = "before MPI_Init", .use = "early", .report = "MPI is not initialised"},
    {.name = "after MPI_Finalize", .use = "late", .report = "MPI_Finalize() has been called"},
    {.name = "a null communicator", .use = "null", .report = "MPI_COMM_NULL"},
    {.name = "workers with no thread support", .use = "single", .report = "MPI_THREAD_FUNNELED"},
    {.name = "another thread", .use = "thread", .report = "MPI_THREAD_SERIALIZED"},
    {.name = "one thread with no thread support", .use = "single-alone", .report = "SN_OK"},
    {.name = "a context that outlives MPI", .use = "plain", .report = "SN_OK"},
};

TEST_ROWS(the_host_hears_of_a_misuse_and_is_never_ended, uses)
{
    outcome result = run_alone(sn_format(cx, BUILD_DIR "/tests/mpi/host %s", row->use));
    expect_exit(result, 0);
    expect_text(result.out, row->report);
}

static const struct {
    const char *name;
    const char *variables;
} launches[] = {
    {.name = "the first of two", .variables = "PMI_SIZE=2 PMI_RANK=0"},
    {.name = "the second of two", .variables = "PMI_SIZE=2 PMI_RANK=1"},
};

TEST_ROWS(a_launch_that_mpi_does_not_see_is_refused_aloud, launches)
{
    write_corpus("text", 3000);
    outcome result = run_alone(
        sn_format(cx, "%s " BUILD_DIR "/sennit train @text --steps 1 --out @run", row->variables));
    expect_exit(result, 1);
    expect_text(result.err, "PMI_SIZE says that 2 ranks were launched, but MPI's world has 1");
    expect(!sn_exists(scratch("run")));
}

TEST(a_rank_with_no_number_of_ranks_does_not_keep_the_command_from_working)
{
    write_text("text", "the");
    outcome result =
        run_alone("PMI_RANK=1 " BUILD_DIR "/sennit tokenize tests/fixtures/hub/gpt2 @text --json");
    expect(numeric_field(result, "tokens") > 0);
}
