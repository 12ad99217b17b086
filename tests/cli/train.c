/* `sennit train` from scratch: each family, data from a pipe, and --profile. */
#include "tests/support/runs.h"

#include <sys/stat.h>

#define TINY "--layers 2 --width 32 --heads 2 --seq 32 --batch 8"

TEST(each_family_learns_from_scratch)
{
    write_corpus("text", 20000);
    for (sn_arch arch = SN_ARCH_GPT2; arch < SN_ARCH_BERT; arch++) {
        const char *family = sn_arch_name(arch);
        set_case_name("%s", family);
        outcome run = sennit("train @text --out @%s --arch %s --steps 200 --layers 1 --width 32 "
                             "--seq 16 --lr 0.01 --json",
                             family, family);
        expect(numeric_field(run, "val_loss") < 1.5);
    }
}

TEST(a_pipe_is_trained_on_and_validated_on_as_a_file_is)
{
    write_corpus("text", 4000);
    expect(mkfifo(scratch("pipe"), 0600) == 0);
    int writer = start_program("/bin/cp", "@text @pipe");
    outcome from_pipe = sennit("train @pipe --out @a " TINY " --steps 2 --json");
    expect_exit(from_pipe, 0);
    await_program(writer);
    outcome from_file = sennit("train @text --out @b " TINY " --steps 2 --json");
    expect(numeric_field(from_pipe, "val_loss") == numeric_field(from_file, "val_loss"));
}

static const char *profile_table(void)
{
    write_corpus("text", 4000);
    outcome result =
        sennit("train @text --out @run " TINY " --steps 3 --optimizer muon --profile --quiet");
    expect_exit(result, 0);
    return result.err;
}

TEST(a_profile_has_each_op_forwards_and_backwards)
{
    const char *table = profile_table();
    expect_text(table, "\nlinear  ");
    expect_text(table, "\nlinear backward");
    expect_text(table, "\ncausal_linformer backward");
    expect_text(table, "\ncallbacks  ");
    expect_text(table, "\nbetween kernels");
}

TEST(a_profile_counts_the_products_of_muon_as_the_optimizer)
{
    const char *table = profile_table();
    expect_text(table, "\noptimizer");
    expect_text_lacks(table, "matmul");
}

TEST(the_shares_of_a_profile_add_up)
{
    const int share_width = (int)strlen("100.0");
    const char *table = profile_table();
    double sum = 0;
    for (const char *sign = strchr(table, '%'); sign; sign = strchr(sign + 1, '%'))
        sum += strtod(sign - share_width, NULL);
    expect_near(sum, 200, 1.5); /* with the line of the total */
}

TEST(a_profile_gives_the_gflops_of_a_product_after_its_share)
{
    const char *row = strstr(profile_table(), "\nlinear  ");
    expect(row != NULL);
    const char *after_share = strchr(row, '%') + 1;
    expect(strtod(after_share, NULL) > 0);
}

TEST(ending_a_profile_that_was_never_begun_is_an_error)
{
    sn_profile_end(cx, stderr);
    expect_error(SN_ERR_STATE, "never begun");
}
