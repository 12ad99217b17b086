/* --dry-run, and runs that cannot fit. */
#include "tests/support/runs.h"

TEST(forecast_activations_are_within_a_tenth_for_every_family_and_mode)
{
    for (sn_arch arch = SN_ARCH_LINFORMER; arch <= SN_ARCH_LLAMA; arch++)
        for (sn_memory_mode mode = SN_MEMORY_STORE;
             mode <= (arch ? SN_MEMORY_RECOMPUTE : SN_MEMORY_REBUILD); mode++)
            for (int lora = 0; lora <= 1; lora++) {
                sn_module *model =
                    sn_lm_new(cx, &(sn_lm_opts){.layers = 4,
                                                .width = 64,
                                                .heads = 4,
                                                .key_heads = arch == SN_ARCH_LLAMA ? 2 : 4,
                                                .seq = 128,
                                                .arch = arch});
                sn_module_set_memory_mode(cx, model, mode);
                if (lora)
                    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2});
                sn_trainer *trainer =
                    lm_trainer((sn_trainer_opts){.model = model, .steps = 1, .batch = 32}, 32);
                sn_trainer_fit(cx, trainer);
                double real =
                    (double)sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
                const sn_dict *forecast =
                    sn_lm_forecast(cx, model, &(sn_forecast_opts){.batch = 32, .seq = 128});
                expect_near(sn_dict_real(cx, forecast, "activation_bytes"), real, 0.1 * real);
            }
}

TEST(a_dry_run_marks_what_is_scored_and_writes_nothing)
{
    write_text("a.jsonl", "{\"prompt\": \"2+2=\", \"completion\": \"four\"}");
    outcome result = sennit("train @a.jsonl --init tests/fixtures/hub/llama --lora 2 "
                            "--val-fraction 0 --out @run --dry-run");
    expect_text(result.out, "2+2=[[four");
    for (const char *const *line = SN_NAMES("model   llama", "data    1 ", "memory  about",
                                            "disk    at most", "time    about");
         *line; line++)
        expect_text(result.out, *line);
    expect(result.status == 0 && !sn_exists(scratch("run")));
}

#define WIDE                                                                                   \
    "train @text --out @run --arch gpt2 --layers 8 --width 64 --seq 256 --batch 32 --steps 1 " \
    "--json "

TEST(a_run_that_cannot_fit_is_refused_with_flags_that_make_it_fit)
{
    write_corpus("text", 20000);
    const char *least =
        field(sennit(WIDE "--dry-run --accumulate 32 --activations recompute"), "memory_bytes");
    for (int spare_mib = 3; spare_mib < 40; spare_mib += 30) {
        double room = strtod(least, NULL) / 1024 + 1024 * spare_mib;
        outcome refused = sennit(WIDE "--max-memory %.0fK", room);
        expect(refused.status == 1 && !sn_exists(scratch("run")));
        expect_text(refused.err, "; it would fit with --accumulate");
        const char *flags = strstr(refused.err, "with ") + 5;
        expect(
            sennit(WIDE "--max-memory %.0fK --dry-run %.*s", room, (int)strcspn(flags, "\n"), flags)
                .status == 0);
    }
    expect_text(sennit(WIDE "--max-memory 1M").err, "it needs a smaller model");
    expect_text(
        sennit(WIDE
               "--steps 100000000000 --log-every 100000000000 --save-every 1 --keep 100000000000")
            .err,
        "; it would fit with --keep ");
    expect_text(sennit(WIDE "--layers 4096 --width 65536").err, "the model's weights take");
    expect(!sn_exists(scratch("run")));
}
