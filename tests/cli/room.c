/* The forecast of disk against what runs take, and advice for a reversible config. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <sys/stat.h>

#define SHORT " --seq 16 --batch 2 --val-tokens 16 --quiet --json "
#define TINY " --layers 1 --width 8 --heads 2 "
#define BLOCK_BYTES 4096

/* Hard links share a file's blocks. */
static double bytes_in(const char *folder)
{
    double bytes = 0;
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++) {
        struct stat info;
        expect(stat(sn_path(cx, folder, *name), &info) == 0);
        double size = (double)sn_round_up(info.st_size, BLOCK_BYTES);
        bytes += size / (double)info.st_nlink;
    }
    return bytes;
}

static const struct {
    const char *name, *flags;
} runs[] = {
    {.name = "many checkpoints",
     .flags = TINY "--steps 100 --keep 100 --save-every 1 --val-every 1"},
    {.name = "every observer",
     .flags = TINY "--steps 100 --log-every 1 --track-norms --fdiff --causality-every 2"},
    {.name = "a line for each validation",
     .flags = TINY "--steps 200 --log-every 200 --val-every 1 --track-norms"},
    {.name = "a carried tokenizer",
     .flags = "--init tests/fixtures/hub/llama --lora 2 --steps 8 --keep 8 --save-every 1"},
    {.name = "Muon",
     .flags = "--layers 2 --width 64 --optimizer muon --steps 4 --keep 4 --save-every 1"},
};

TEST_ROWS(the_forecast_of_disk_holds, runs)
{
    write_corpus("text", 4000);
    outcome plan = sennit("train @text --out @run" SHORT "%s --dry-run", row->flags);
    expect_exit(sennit("train @text --out @run" SHORT "%s", row->flags), 0);
    double forecast = numeric_field(plan, "disk_bytes");
    double taken = bytes_in(scratch("run"));
    if (taken > forecast || forecast > 2 * taken)
        FAIL("%.0f bytes were forecast, and %.0f taken", forecast, taken);
}

TEST(the_forecast_of_disk_has_room_for_a_run_that_diverges)
{
    const int held_at_once = 5; /* best, last, sound, diverged, and one that is being written */
    write_corpus("text", 4000);
    const char *line = "train @text --out @run --layers 2 --width 64 --steps 10 --keep 0" SHORT;
    double forecast = numeric_field(sennit("%s --dry-run", line), "disk_bytes");
    expect_exit(sennit("%s", line), 0);
    double one = (double)read_file(scratch("run/last.ckpt"))->length;
    expect(forecast >= held_at_once * one);
}

static double disk_with(const char *optimizer)
{
    write_corpus("text", 4000);
    const char *line =
        "train @text --out @run --layers 4 --width 128 --dry-run --max-memory 1M" SHORT;
    outcome plan = sennit("%s --optimizer %s", line, optimizer);
    return strtod(strstr(plan.out, "\"disk_bytes\":") + strlen("\"disk_bytes\":"), NULL);
}

TEST(muon_stores_one_buffer_for_a_matrix_where_adamw_has_two)
{
    expect_near(disk_with("muon") / disk_with("adamw"), 2.0 / 3, 0.03);
}

/* So deep and long that its stored activations take far more than all else. */
static const char deep_config[] =
    "[{\"block_type\": \"encoder\", \"reversible\": true, \"num_layers\": 64, \"dim_model\": 16,"
    "  \"position_encoding_config\": {\"name\": \"vocab\", \"seq_len\": 2048, \"vocab_size\": 256},"
    "  \"multi_head_config\": {\"num_heads\": 2,"
    "    \"attention\": {\"name\": \"linformer\", \"causal\": true, \"seq_len\": 2048, \"k\": 8, "
    "\"window\": 8}},"
    "  \"feedforward_config\":"
    "    {\"name\": \"MLP\", \"activation\": \"gelu\", \"hidden_layer_multiplier\": 4}}]";

TEST(a_reversible_config_that_does_not_fit_is_advised_to_rebuild)
{
    write_corpus("text", 4000);
    write_text("deep.json", deep_config);
    outcome refused = sennit("train @text --out @run --config @deep.json --batch 1 "
                             "--activations store --max-memory 100M");
    expect_exit(refused, 1);
    expect_text(refused.err, "it would fit with --activations rebuild");
}
