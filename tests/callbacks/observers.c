#include "tests/support/runs.h"

#include "base/json.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

TEST(a_previous_value_of_zero_counts_and_the_history_survives_a_resume)
{
    const sn_dict *records[2];
    for (int i = 0; i < 2; i++) {
        sn_trainer *trainer = scripted_trainer(
            (sn_trainer_opts){.steps = 2 + i, .resume = i ? scratch("a.ckpt") : NULL},
            (double[]){1, 0, 0.5});
        sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = i}));
        records[i] = record_metrics(trainer);
        sn_trainer_fit(cx, trainer);
        sn_trainer_save(cx, trainer, scratch("a.ckpt"));
    }
    expect(isnan(recorded(records[0], "metrics/val/loss_fdiff", 1)) &&
           recorded(records[0], "metrics/val/loss_fdiff", 2) == -1);
    expect(recorded(records[1], "metrics/val/loss_fdiff", 3) == 0.5 &&
           isnan(recorded(records[0], "loss/train/total_fdiff", 2)));
}

TEST(intervals_count_steps_across_epochs_and_each_evaluator_has_its_own_history)
{
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.steps = 35, .batch = 4, .accumulate = 4}, 28);
    sn_trainer_add_evaluator(cx, trainer, "other",
                             sn_data_open(cx, scratch("train.txt"), &(sn_data_opts){.seq = 16}));
    sn_trainer_add(cx, trainer, sn_validate_every_new(cx, 10));
    sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    const sn_dict *r = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);
    for (int64_t step = 0; step <= 35; step++)
        expect(isnan(recorded(r, "val/accuracy", step)) ==
               (step == 0 || (step % 10 != 0 && step != 35)));
    expect_near(recorded(r, "metrics/other/loss_fdiff", 20),
                recorded(r, "other/loss", 20) - recorded(r, "other/loss", 10), 0);
    expect_near(recorded(r, "loss/train/total_fdiff", 8),
                recorded(r, "train/loss", 8) - recorded(r, "train/loss", 7), 0);
    expect_near(recorded(r, "metrics/train/accuracy_fdiff", 8),
                recorded(r, "train/accuracy", 8) - recorded(r, "train/accuracy", 7), 0);
}

TEST(a_gradient_of_3_and_4_has_norm_5_or_mean_square_12_5_before_clipping)
{
    for (int mean_square = 0; mean_square < 2; mean_square++) {
        sn_trainer *trainer =
            scripted_trainer((sn_trainer_opts){.steps = 1, .clip = 1}, (double[]){1});
        sn_trainer_add(
            cx, trainer,
            sn_norm_tracker_new(cx, &(sn_norm_tracker_opts){.mean_square = mean_square}));
        const sn_dict *records = record_metrics(trainer);
        sn_trainer_fit(cx, trainer);
        expect_near(recorded(records, "grad_norm.w", 1), mean_square ? 12.5 : 5, 0);
        expect_near(recorded(records, "grad_norm.total", 1), mean_square ? 12.5 : 5, 0);
        expect_values(sn_module_param(cx, sn_trainer_model(trainer), "w"), -0.0006f, -0.0008f);
    }
}

TEST(early_stopping_waits_for_its_patience_across_a_resume)
{
    const int64_t stops[] = {4, 0, 0}, ends[] = {4, 6, 6};
    for (int i = 0; i < 3; i++) {
        bool stopped = false;
        sn_trainer *trainer = scripted_trainer(
            (sn_trainer_opts){.steps = 9, .stop_after = stops[i], .resume = scratch("run")},
            (double[]){5, 6, 4, 3.95, NAN, 4, 0, 0, 0});
        sn_trainer_add(cx, trainer,
                       sn_early_stopping_new(
                           cx, &(sn_early_stopping_opts){.min_gain = 0.1, .stopped = &stopped}));
        sn_trainer_add(
            cx, trainer,
            sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = scratch("run")}));
        sn_trainer_fit(cx, trainer);
        expect(sn_trainer_progress(trainer, SN_PROGRESS_STEP) == ends[i] && stopped == (i > 0));
    }
}

static void log_oddities(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)state;
    if (event->type == SN_EVENT_STEP_END && sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 2)
        sn_trainer_log(c, trainer, "=cmd,\"x\"", 7);
}

static sn_trainer *logging_trainer(int64_t steps, const char *resume, const double *scores)
{
    sn_trainer *trainer =
        scripted_trainer((sn_trainer_opts){.steps = steps, .resume = resume}, scores);
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "odd", .event = log_oddities}, NULL));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, scratch("run")));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, scratch("run")));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, scratch("run")));
    sn_trainer_add(
        cx, trainer,
        sn_step_checkpoint_new(
            cx, &(sn_step_checkpoint_opts){.dir = scratch("run"), .every = 10, .name = "{step}"}));
    return trainer;
}

TEST(logs_stay_well_formed_with_nan_and_with_names_that_come_late)
{
    sn_trainer_fit(cx, logging_trainer(2, NULL, (double[]){NAN, 0.5}));
    const char *jsonl = read_file(scratch("run/metrics.jsonl"))->text,
               *csv = read_file(scratch("run/metrics.csv"))->text;
    expect(json_is_null(
        json_object_get(sn_json_parse(cx, jsonl, (int64_t)strcspn(jsonl, "\n")), "val/loss")));
    expect_text(csv, "\"'=cmd,\"\"x\"\"\",epoch,step,train/grad_norm,train/loss,train/lr,train/"
                     "tokens_per_second,val/loss\r\n,0,1,5,0,");
    expect_text(csv, ",nan\r\n7,0,2,5,");
    sn_trainer_fit(cx, logging_trainer(1, NULL, (double[]){1}));
    assert_string_equal(read_file(scratch("run/metrics.jsonl.1"))->text,
                        jsonl); /* a new run keeps it */
}

TEST(after_a_death_at_step_13_each_step_is_logged_once)
{
    const double scores[20] = {0};
    sn_trainer_fit(cx, logging_trainer(13, NULL, scores));
    for (const char *const *name = SN_NAMES("run/metrics.jsonl", "run/metrics.csv"); *name; name++)
        expect(truncate(scratch(*name), read_file(scratch(*name))->length - 9) == 0);
    sn_trainer_fit(cx, logging_trainer(20, scratch("run/step=10.ckpt"), scores));

    const char *line = read_file(scratch("run/metrics.jsonl"))->text,
               *row = read_file(scratch("run/metrics.csv"))->text;
    for (int step = 1; step <= 20; step++, line = strchr(line, '\n') + 1) {
        expect(json_integer_value(json_object_get(
                   sn_json_parse(cx, line, (int64_t)strcspn(line, "\n")), "step")) == step);
        row = strchr(row, '\n') + 1;
        expect(strtol(strchr(strchr(row, ',') + 1, ',') + 1, NULL, 10) == step);
    }
    expect(!*line && count_of(row, "\n") == 1 &&
           count_of(listing(scratch("run"), ""), "tfevents") == 2);
}

/* CRC-32C bit by bit, with TensorFlow's mask. */
static bool has_checksum(const char *bytes, uint64_t count)
{
    uint32_t crc = ~0u, stored;
    for (uint64_t bit = 0; bit < 8 * count; bit++)
        crc = crc >> 1 ^ ((crc ^ (uint32_t)bytes[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    memcpy(&stored, bytes + count, 4);
    return stored == (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

TEST(tensorboard_records_have_the_right_frames_and_scalars)
{
    expect(has_checksum("123456789\xe5\xb0\x8a\xc7", 9));
    sn_trainer_fit(cx, logging_trainer(1, NULL, (double[]){0.5}));
    const sn_buffer *file = read_file(sn_path(cx, scratch("run"), listing(scratch("run"), ".0")));
    int records = 0;
    for (uint64_t at = 0, length; at < (uint64_t)file->length; at += length + 16, records++) {
        memcpy(&length, file->text + at, 8);
        expect(has_checksum(file->text + at, 8) && has_checksum(file->text + at + 12, length));
    }
    expect(records == 3 &&
           memmem(file->text, (size_t)file->length, "\x0a\x0f\x0a\x08val/loss\x15\0\0\0\x3f", 17));
}

static void show_progress(FILE *stream, int64_t steps)
{
    sn_trainer *trainer =
        scripted_trainer((sn_trainer_opts){.steps = steps}, sn_array(cx, steps, sizeof(double)));
    sn_trainer_add(cx, trainer, sn_progress_bar_new(cx, &(sn_progress_bar_opts){.stream = stream}));
    sn_trainer_fit(cx, trainer);
    fclose(stream);
}

TEST(ten_thousand_steps_into_a_file_give_a_few_plain_lines)
{
    show_progress(fopen(scratch("log"), "w"), 10000);
    const char *log = read_file(scratch("log"))->text;
    expect(count_of(log, "\n") < 30 && !strpbrk(log, "\r\033"));
    expect_text(log, "step 10000/10000");
}

TEST(on_a_terminal_the_bar_fits_its_width_and_respects_no_color)
{
    setenv("TERM", "xterm", 1);
    setenv("LC_ALL", "C", 1);
    for (unsigned short width = 8; width < 150; width += 13) {
        int terminal = posix_openpt(O_RDWR | O_NOCTTY);
        expect(terminal >= 0 && unlockpt(terminal) == 0 &&
               ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = width}) == 0);
        setenv("NO_COLOR", width % 2 ? "1" : "", 1);
        show_progress(fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w"), 1);
        char seen[1024] = "";
        expect(read(terminal, seen, sizeof seen - 1) > 0);
        close(terminal);
        int columns = 0;
        for (const char *at = seen; *at; at++)
            if (*at == '\033')
                at += strcspn(at, "mK");
            else
                columns += *at >= ' ';
        expect(columns < width && strstr(seen, "1/1") &&
               (width < 50 || (strstr(seen, "\033[36m") == NULL) == width % 2));
    }
}
