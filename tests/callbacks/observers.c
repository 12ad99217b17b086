/* The callbacks that watch a run: differences, norms, validation, early stopping and progress. */
#include "tests/train/helpers.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Finite differences */

/* Runs up to a step with the validation losses 1, 0 and 0.5, and saves "a.ckpt". */
static const sn_dict *run_with_fdiff(sn_trainer_opts opts, sn_fdiff_opts fdiff)
{
    static const double scores[] = {1, 0, 0.5};
    sn_trainer *trainer = scripted_trainer(opts, scores);
    sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &fdiff));
    const sn_dict *records = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);
    sn_trainer_save(cx, trainer, scratch("a.ckpt"));
    return records;
}

TEST(a_difference_first_exists_at_the_second_value)
{
    const sn_dict *records = run_with_fdiff((sn_trainer_opts){.steps = 2}, (sn_fdiff_opts){0});
    expect(isnan(recorded(records, "metrics/val/loss_fdiff", 1)));
    expect(recorded(records, "metrics/val/loss_fdiff", 2) == -1);
}

TEST(the_training_loss_has_no_difference_by_default)
{
    const sn_dict *records = run_with_fdiff((sn_trainer_opts){.steps = 2}, (sn_fdiff_opts){0});
    expect(isfinite(recorded(records, "train/loss", 2)));
    expect(isnan(recorded(records, "loss/train/total_fdiff", 2)));
}

TEST(a_previous_value_of_zero_counts_and_survives_a_resume)
{
    run_with_fdiff((sn_trainer_opts){.steps = 2}, (sn_fdiff_opts){0});
    const sn_trainer_opts resumed = {.steps = 3, .resume = scratch("a.ckpt")};
    const sn_dict *records = run_with_fdiff(resumed, (sn_fdiff_opts){.train = true});
    expect(recorded(records, "metrics/val/loss_fdiff", 3) == 0.5);
}

static double change(const sn_dict *records, const char *metric, int64_t from, int64_t to)
{
    return recorded(records, metric, to) - recorded(records, metric, from);
}

TEST(each_result_of_training_and_of_each_evaluator_has_its_own_history)
{
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 4, .batch = 4, .accumulate = 4}, 8);
    sn_data *other = sn_data_open(cx, scratch("train.txt"), &(sn_data_opts){.seq = 16});
    sn_trainer_add_evaluator(cx, trainer, "other", other);
    sn_trainer_add(cx, trainer, sn_validate_every_new(cx, 2));
    sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    const sn_dict *records = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);

    expect_near(recorded(records, "metrics/other/loss_fdiff", 4),
                change(records, "other/loss", 2, 4), 0);
    /* Step 3 is the first of an epoch. */
    expect_near(recorded(records, "loss/train/total_fdiff", 3), change(records, "train/loss", 2, 3),
                0);
    expect_near(recorded(records, "metrics/train/accuracy_fdiff", 3),
                change(records, "train/accuracy", 2, 3), 0);
}

/* Validation */

TEST(the_interval_of_validation_counts_steps_across_epochs)
{
    const int64_t steps = 35; /* with 7 to an epoch */
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.steps = steps, .batch = 4, .accumulate = 4}, 28);
    sn_trainer_add(cx, trainer, sn_validate_every_new(cx, 10));
    const sn_dict *records = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);

    sn_buffer *validated = sn_buffer_new(cx);
    for (int64_t step = 0; step <= steps; step++)
        if (!isnan(recorded(records, "val/accuracy", step)))
            sn_append(cx, validated, "%" PRId64 " ", step);
    expect_text_is(validated->text, "10 20 30 35 ");
}

/* Norms */

static const struct {
    const char *name;
    bool mean_square;
    double value; /* of the gradient (3, 4) */
} statistics[] = {
    {.name = "the L2 norm", .mean_square = false, .value = 5},
    {.name = "the mean square", .mean_square = true, .value = 12.5},
};

TEST_ROWS(the_norm_tracker_logs_the_gradient_as_it_was_before_clipping, statistics)
{
    const sn_norm_tracker_opts opts = {.mean_square = row->mean_square};
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 1, .clip = 1}, SCORES(1));
    sn_trainer_add(cx, trainer, sn_norm_tracker_new(cx, &opts));
    const sn_dict *records = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);
    expect_near(recorded(records, "grad_norm.w", 1), row->value, 0);
    expect_near(recorded(records, "grad_norm.total", 1), row->value, 0);
    expect_values(sn_module_param(cx, sn_trainer_model(trainer), "w"), -0.0006f, -0.0008f);
}

/* Early stopping */

typedef struct ending {
    int64_t step;
    bool stopped_early;
} ending;

/* The last gain is at step 3. After it come one that is too small, a NaN and a tie. */
static ending fit_with_patience_3(int64_t stop_after)
{
    static const double scores[] = {5, 6, 4, 3.95, NAN, 4, 0, 0, 0};
    const char *dir = scratch("run");
    bool stopped = false;
    const sn_early_stopping_opts opts = {.min_gain = 0.1, .stopped = &stopped};
    const sn_trainer_opts run = {.steps = 9, .stop_after = stop_after, .resume = dir};
    sn_trainer *trainer = scripted_trainer(run, scores);
    sn_trainer_add(cx, trainer, sn_early_stopping_new(cx, &opts));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = dir}));
    sn_trainer_fit(cx, trainer);
    return (ending){.step = step_of(trainer), .stopped_early = stopped};
}

TEST(early_stopping_waits_for_its_patience_across_a_resume)
{
    ending paused = fit_with_patience_3(4);
    expect(paused.step == 4);
    expect(!paused.stopped_early);

    ending resumed = fit_with_patience_3(0);
    expect(resumed.step == 6);
    expect(resumed.stopped_early);
}

TEST(a_run_that_stopped_early_stays_stopped_when_it_is_resumed)
{
    fit_with_patience_3(0);
    ending resumed = fit_with_patience_3(0);
    expect(resumed.step == 6);
    expect(resumed.stopped_early);
}

/* The progress bar */

#define ESCAPE '\033'
#define CYAN "\033[36m"

static void show_progress(FILE *stream, int64_t steps)
{
    const double *scores = sn_array(cx, steps, sizeof *scores);
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = steps}, scores);
    sn_trainer_add(cx, trainer, sn_progress_bar_new(cx, &(sn_progress_bar_opts){.stream = stream}));
    sn_trainer_fit(cx, trainer);
    fclose(stream);
}

TEST(ten_thousand_steps_into_a_file_give_a_few_plain_lines)
{
    show_progress(fopen(scratch("log"), "w"), 10000);
    const char *log = read_file(scratch("log"))->text;
    expect(count_of(log, "\n") < 30);
    expect(!strchr(log, '\r'));
    expect(!strchr(log, ESCAPE));
    expect_text(log, "step 10000/10000");
}

/* What a run of one step writes to a terminal of that width. */
static const char *drawn_at(unsigned short width, bool no_color)
{
    enum {
        CAPACITY = 1024
    };
    setenv("TERM", "xterm", 1);
    setenv("LC_ALL", "C", 1);
    setenv("NO_COLOR", no_color ? "1" : "", 1);
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    const struct winsize size = {.ws_row = 24, .ws_col = width};
    expect(terminal >= 0);
    expect(unlockpt(terminal) == 0);
    expect(ioctl(terminal, TIOCSWINSZ, &size) == 0);

    show_progress(fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w"), 1);
    char *drawn = sn_array(cx, CAPACITY, 1);
    expect(read(terminal, drawn, CAPACITY - 1) > 0);
    close(terminal);
    return drawn;
}

static int columns_of(const char *drawn)
{
    int columns = 0;
    for (const char *at = drawn; *at; at++) {
        if (*at == ESCAPE)
            at += strcspn(at, "mK");
        else if (*at >= ' ')
            columns++;
    }
    return columns;
}

static const struct {
    const char *name;
    bool no_color;
} colour_settings[] = {
    {.name = "in colour", .no_color = false},
    {.name = "with NO_COLOR", .no_color = true},
};

TEST_ROWS(on_a_terminal_the_line_fits_any_width, colour_settings)
{
    const unsigned short min_width_for_a_bar = 51;
    for (unsigned short width = 8; width < 150; width += 13) {
        set_case_name("%d columns", width);
        const char *drawn = drawn_at(width, row->no_color);
        expect_text(drawn, "1/1");
        expect(columns_of(drawn) < width);
        bool coloured = strstr(drawn, CYAN) != NULL;
        if (width >= min_width_for_a_bar)
            expect(coloured == !row->no_color);
    }
}
