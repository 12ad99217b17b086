/* What every family gets beside import and export: tuning, the causality probe, a KV cache that a
 * sliding window bounds, and a default length that fits in memory. */
#include "tests/support/hub.h"
#include "tests/support/runs.h"

#define TUNING "--seq 24 --batch 4 --steps 12 --lr 0.003 --json"

static void expect_tuning_helps(const char *family, const char *flags)
{
    set_case_name("%s %s", family, flags);
    const char *folder = hub_fixture(family, "");
    outcome run = sennit("train @text --init %s --out @%s " TUNING " %s", folder, family, flags);
    expect_exit(run, 0);
    expect_exit(sennit("export @%s @%s-tuned", family, family), 0);

    double before = numeric_field(sennit("eval %s @text --json", folder), "loss");
    double after = numeric_field(sennit("eval @%s @text --json", family), "loss");
    double exported = numeric_field(sennit("eval @%s-tuned @text --json", family), "loss");
    expect(after < before - 0.01);
    expect_near(exported, after, 1e-5);
}

TEST(every_family_is_tuned_in_full_and_exported)
{
    write_corpus("text", 2000);
    for (int i = 0; i < SN_LENGTH(hub_families); i++)
        expect_tuning_helps(hub_families[i], "");
}

TEST(every_family_is_tuned_with_lora_and_exported_merged)
{
    write_corpus("text", 2000);
    for (int i = 0; i < SN_LENGTH(hub_families); i++)
        expect_tuning_helps(hub_families[i], "--lora 2");
}

TEST(the_probe_finds_every_family_causal)
{
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        set_case_name("%s", hub_families[i]);
        outcome probed = sennit("causality %s", hub_fixture(hub_families[i], ""));
        expect_text(probed.out, "causal: no output");
    }
}

TEST(a_fresh_model_of_every_family_resumes_to_the_same_bits)
{
    write_corpus("text", 2000);
    for (sn_arch arch = SN_ARCH_MISTRAL; arch < SN_ARCH_BERT; arch++) {
        const char *name = sn_arch_name(arch);
        set_case_name("%s", name);
        const char *line =
            sn_format(cx,
                      "train @text --arch %s --layers 2 --width 18 --heads 4 --head-size 8 "
                      "--sliding-window 5 --seq 16 --batch 2 --steps 4 --json",
                      name);
        outcome whole = sennit("%s --out @%s", line, name);
        sennit("%s --out @%s-cut --stop-after 2", line, name);
        outcome resumed = sennit("train @text --out @%s-cut --resume --json", name);
        expect(numeric_field(resumed, "val_loss") == numeric_field(whole, "val_loss"));
    }
}

/* Sliding windows */

#define WINDOW 6
#define LENGTH 300

static sn_module *sliding_model(void)
{
    sn_lm_opts opts = {.arch = SN_ARCH_MISTRAL,
                       .layers = 2,
                       .width = 32,
                       .heads = 2,
                       .seq = LENGTH,
                       .sliding_window = WINDOW};
    return randomised(sn_lm_new(cx, &opts));
}

static sn_tensor *logits_through(sn_cache *cache, sn_module *model, sn_tensor *ids, int64_t from,
                                 int64_t to)
{
    return sn_forward(cx, model, sn_slice(cx, ids, 1, from, to, 1),
                      &(sn_forward_opts){.cache = cache});
}

TEST(a_cache_under_a_sliding_window_gives_the_logits_of_a_full_pass)
{
    sn_set_recording(cx, false);
    sn_module *model = sliding_model();
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, LENGTH), 256);
    sn_tensor *full = sn_forward(cx, model, ids, NULL);
    sn_cache *cache = sn_cache_new(cx, 1);
    const int64_t ends[] = {2, 3, 40, 41, 42, 45, 46, 47, 48, 49, 50, 51, 200, 201};
    int64_t from = 0;
    for (int i = 0; i < SN_LENGTH(ends); i++) {
        sn_tensor *cached = logits_through(cache, model, ids, from, ends[i]);
        expect_close(cached, sn_slice(cx, full, 1, from, ends[i], 1), 1e-5, 0);
        from = ends[i];
    }
}

TEST(a_cache_under_a_sliding_window_stops_growing)
{
    sn_set_recording(cx, false);
    sn_module *model = sliding_model();
    sn_tensor *ids = sn_randint(cx, SN_DIMS(1, LENGTH), 256);
    sn_cache *cache = sn_cache_new(cx, 1);
    int64_t early_bytes = 0;
    for (int64_t t = 0; t < LENGTH; t++) {
        sn_scope scope = sn_scope_open(cx);
        logits_through(cache, model, ids, t, t + 1);
        sn_scope_close(cx, scope);
        if (t == 3 * (int64_t)WINDOW)
            early_bytes = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    }
    const int64_t slack = 1024; /* an unbounded cache would grow by 140 KiB */
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) <= early_bytes + slack);
}

TEST(a_sliding_window_needs_softmax_attention)
{
    write_corpus("text", 2000);
    outcome run = sennit("train @text --out @run --sliding-window 5");
    expect_exit(run, 2);
    expect_text(run.err, "--sliding-window needs --attention softmax");
}

/* Length */

TEST(the_length_of_a_downloaded_model_is_no_default_beyond_8192)
{
    const char *folder =
        hub_folder_with("mistral", "{\"max_position_embeddings\":131072}", hub_weights("mistral"));
    sn_module *model = sn_lm_open(cx, folder, NULL);
    const char *path = scratch("ids.npy");
    sn_ids_write(cx, path, sn_randint(cx, SN_DIMS(20000), 300), NULL);
    const sn_dict *batch =
        sn_data_fetch(cx, sn_lm_data_open(cx, model, path, NULL), (int64_t[]){0}, 1);
    expect_shape(sn_dict_tensor(cx, batch, "inputs"), 1, 8192);
    expect(sn_lm_max_length(cx, model) == 131072);
    expect_text(sennit("eval @%s @ids.npy", sn_base_name(folder)).err, "windows have 8,192 tokens");
}
