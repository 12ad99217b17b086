/* `sennit causality` tells the causal Linformer from the classic one. */
#include "tests/support/runs.h"

#define CAUSAL "--config examples/configs/encoder_reversible.json"
#define CLASSIC "--config examples/configs/encoder_classic.json"
#define EXIT_LEAKS 3

TEST(the_causal_linformer_passes_and_its_matrix_has_no_leak)
{
    outcome result = sennit("causality " CAUSAL " --matrix");
    expect_exit(result, 0);
    expect_text(result.out, "causal: no output");
    expect(count_of(result.out, "XX") == 1); /* in the legend */
}

TEST(the_classic_linformer_fails_and_its_matrix_is_full_of_leaks)
{
    outcome result = sennit("causality " CLASSIC " --matrix");
    expect_exit(result, EXIT_LEAKS);
    expect_text(result.out, "output 0 depends on input 1, in encoder.blocks.0.attn;");
    expect(count_of(result.out, "XX") > 500);
}

TEST(the_json_says_that_the_classic_linformer_is_not_causal)
{
    outcome result = sennit("causality " CLASSIC " --seq 5 --json");
    expect_text_is(field(result, "causal"), "false");
}

TEST(the_json_names_the_module_that_leaks)
{
    expect_text(field(sennit("causality " CLASSIC " --seq 5 --json"), "module"), "blocks.0.attn");
    expect_text_is(field(sennit("causality " CAUSAL " --seq 5 --json"), "module"), "null");
}
