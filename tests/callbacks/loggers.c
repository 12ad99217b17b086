/* The files that the JSONL, CSV and TensorBoard loggers write. */
#include "tests/train/helpers.h"

#include "base/json.h"
#include "base/lines.h"

#include <unistd.h>

#define JSONL "run/metrics.jsonl"
#define CSV "run/metrics.csv"

/* It comes late, looks like a formula, and needs quotes. */
#define ODD_NAME "=cmd,\"x\""

static void log_odd_name(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)state;
    if (event->type == SN_EVENT_STEP_END && step_of(trainer) == 2)
        sn_trainer_log(c, trainer, ODD_NAME, 7);
}

/* Runs with all three loggers, and a checkpoint at every tenth step. scores: [steps] */
static void run_logged(sn_trainer_opts opts, const double *scores)
{
    const char *dir = scratch("run");
    const sn_step_checkpoint_opts every_tenth = {.dir = dir, .every = 10, .name = "{step}"};
    sn_trainer *trainer = scripted_trainer(opts, scores);
    on_events(trainer, log_odd_name, NULL);
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_step_checkpoint_new(cx, &every_tenth));
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
}

static const char *text_of(const char *name)
{
    return read_file(scratch(name))->text;
}

static sn_lines lines_of(const char *name)
{
    const sn_buffer *file = read_file(scratch(name));
    return sn_lines_of(file->text, file->length);
}

/* A value in a line of metrics.jsonl, which counts from 1. */
static const json_t *logged(int64_t line, const char *key)
{
    sn_lines lines = lines_of(JSONL);
    while (lines.number < line)
        expect(sn_next_line(&lines));
    return json_object_get(sn_json_parse(cx, lines.text, lines.length), key);
}

/* JSONL */

TEST(a_line_of_jsonl_starts_with_its_step)
{
    run_logged((sn_trainer_opts){.steps = 2}, SCORES(1, 1));
    expect(sn_starts_with(text_of(JSONL), "{\"step\":1,"));
    expect_text(text_of(JSONL), "}\n{\"step\":2,");
}

TEST(jsonl_has_null_for_nan)
{
    run_logged((sn_trainer_opts){.steps = 1}, SCORES(NAN));
    expect(json_is_null(logged(1, "val/loss")));
}

TEST(jsonl_gives_back_any_name_and_the_exact_value)
{
    run_logged((sn_trainer_opts){.steps = 2}, SCORES(1, 0.1));
    expect(json_number_value(logged(2, ODD_NAME)) == 7);
    expect(json_number_value(logged(2, "val/loss")) == (double)0.1f);
}

TEST(a_new_run_sets_the_old_log_aside)
{
    run_logged((sn_trainer_opts){.steps = 2}, SCORES(NAN, 0.5));
    const char *old = text_of(JSONL);
    run_logged((sn_trainer_opts){.steps = 1}, SCORES(1));
    expect_text_is(text_of(JSONL ".1"), old);
}

/* CSV */

TEST(a_name_that_comes_late_widens_the_csv_and_is_quoted)
{
    run_logged((sn_trainer_opts){.steps = 2}, SCORES(NAN, 0.5));
    const char *header = "\"'=cmd,\"\"x\"\"\",epoch,step,train/grad_norm,train/loss,train/lr,"
                         "train/tokens_per_second,val/loss\r\n";
    const char *first_row_start = ",0,1,5,0,";
    const char *first_row_end = ",nan\r\n";
    const char *second_row_start = "7,0,2,5,";
    expect_text(text_of(CSV), sn_format(cx, "%s%s", header, first_row_start));
    expect_text(text_of(CSV), sn_format(cx, "%s%s", first_row_end, second_row_start));
}

/* Resuming */

static void tear_last_line(const char *name)
{
    expect(truncate(scratch(name), read_file(scratch(name))->length - 9) == 0);
}

/* The step is the third column, after the odd name and the epoch. */
static int64_t step_in_row(const char *row)
{
    const char *epoch = strchr(row, ',') + 1;
    const char *step = strchr(epoch, ',') + 1;
    return strtoll(step, NULL, 10);
}

TEST(after_a_death_at_step_13_each_step_is_logged_once)
{
    const double scores[20] = {0};
    run_logged((sn_trainer_opts){.steps = 13}, scores);
    tear_last_line(JSONL);
    tear_last_line(CSV);
    run_logged((sn_trainer_opts){.steps = 20, .resume = scratch("run/step=10.ckpt")}, scores);

    sn_lines jsonl = lines_of(JSONL);
    sn_lines csv = lines_of(CSV);
    expect(sn_next_line(&csv)); /* the header */
    for (int64_t step = 1; step <= 20; step++) {
        expect(sn_next_line(&jsonl));
        const json_t *line = sn_json_parse(cx, jsonl.text, jsonl.length);
        assert_int_equal(json_integer_value(json_object_get(line, "step")), step);
        expect(sn_next_line(&csv));
        assert_int_equal(step_in_row(csv.text), step);
    }
    expect(jsonl.terminated);
    expect(csv.terminated);
    expect(!sn_next_line(&jsonl));
    expect(!sn_next_line(&csv));
    expect(count_of(listing(scratch("run"), ""), "tfevents") == 2); /* one for each fit */
}

/* TensorBoard */

/* Are these bytes followed by their CRC-32C, under TensorFlow's mask? It goes bit by bit. */
static bool has_checksum(const char *bytes, uint64_t count)
{
    uint32_t crc = ~0u;
    for (uint64_t i = 0; i < count; i++) {
        crc ^= (uint8_t)bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = (crc & 1) ? (crc >> 1) ^ 0x82f63b78 : crc >> 1;
    }
    crc = ~crc;
    uint32_t stored;
    memcpy(&stored, bytes + count, sizeof stored);
    return stored == ((crc >> 15) | (crc << 17)) + 0xa282ead8;
}

static const sn_buffer *events_of_one_step(double score)
{
    run_logged((sn_trainer_opts){.steps = 1}, &score);
    return read_file(sn_path(cx, scratch("run"), listing(scratch("run"), ".0")));
}

TEST(each_record_for_tensorboard_has_a_checked_length_and_checked_content)
{
    enum {
        LENGTH_BYTES = 8,
        CHECKSUM_BYTES = 4
    };
    expect(has_checksum("123456789\xe5\xb0\x8a\xc7", 9)); /* the standard check value, masked */

    const sn_buffer *file = events_of_one_step(0.5);
    const char *record = file->text;
    int records = 0;
    while (record < file->text + file->length) {
        uint64_t length;
        memcpy(&length, record, LENGTH_BYTES);
        const char *content = record + LENGTH_BYTES + CHECKSUM_BYTES;
        expect(has_checksum(record, LENGTH_BYTES));
        expect(has_checksum(content, length));
        record = content + length + CHECKSUM_BYTES;
        records++;
    }
    expect(records == 3); /* the version, the start and the step */
}

TEST(a_scalar_for_tensorboard_is_a_tag_and_a_float)
{
    const char value[] = "\x0a\x0f"         /* a value of 15 bytes: */
                         "\x0a\x08val/loss" /* its tag, */
                         "\x15\0\0\0\x3f";  /* and 0.5 */
    const sn_buffer *file = events_of_one_step(0.5);
    expect(memmem(file->text, (size_t)file->length, value, sizeof value - 1) != NULL);
}
