/* Numbers in files have a decimal point, whatever locale the host has set. */
#include "tests/support/runs.h"

#include <locale.h>

/* Few systems have such a locale installed, so the test compiles one. */
static void use_a_decimal_comma(void)
{
    write_text(
        "source",
        "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n");
    sn_buffer *map = sn_buffer_new(cx);
    sn_append(cx, map, "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n");
    for (int c = 0; c < 128; c++)
        sn_append(cx, map, "<U%04X> \\x%02x\n", c, c);
    write_text("map", sn_format(cx, "%sEND CHARMAP\n", map->text));
    await_program(start_program("/usr/bin/localedef", "-c -i @source -f @map @comma"));
    setenv("LOCPATH", scratch("."), 1);
    expect(setlocale(LC_NUMERIC, "comma") != NULL);
    char text[8];
    snprintf(text, sizeof text, "%.1f", 0.5);
    assert_string_equal(text, "0,5");
}

TEST(a_host_with_a_decimal_comma_reads_and_writes_points)
{
    use_a_decimal_comma();
    sn_module *model = sn_lm_open(cx, "tests/fixtures/hub/gpt2", NULL);
    expect(sn_dict_real(cx, sn_module_config(cx, model), "dropout") == 0.1);
    sn_lm_export(cx, model, scratch("out"), NULL);
    expect_text(read_file(scratch("out/config.json"))->text, "\"resid_pdrop\": 0.1,");

    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 1}, (double[]){0.25});
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, scratch("run")));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, scratch("run")));
    sn_model_checkpoint_opts named_by_loss = {.dir = scratch("run"), .name = "{val/loss:.2f}"};
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &named_by_loss));
    sn_trainer_fit(cx, trainer);
    expect_text(read_file(scratch("run/metrics.jsonl"))->text, "\"val/loss\":0.25");
    expect_text(read_file(scratch("run/metrics.csv"))->text, ",0.25\r\n");
    sn_dict *checkpoint = sn_checkpoint_read(cx, scratch("run/val_loss=0.25.ckpt"));
    expect(sn_dict_real(cx, checkpoint, "metric.val/loss") == 0.25);

    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_NUMERIC, "C");
}
