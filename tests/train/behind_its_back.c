/* A run whose folder or corpus is changed while it lives. */
#include "tests/train/helpers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct meddling {
    sn_event_type when; /* in step 2 */
    void (*act)(void);
} meddling;

static void meddle(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)c;
    const meddling *plan = state;
    if (event->type == plan->when && step_of(trainer) == 2)
        plan->act();
}

static sn_callback *checkpoints(sn_ctx *c, const char *dir)
{
    const sn_model_checkpoint_opts opts = {.dir = dir, .name = "{step}", .every_steps = 1};
    return sn_model_checkpoint_new(c, &opts);
}

/* The folder */

#define OTHER_FILES ".lock last.ckpt metrics.csv sound.ckpt step=1.ckpt"

static void replace_folder(void)
{
    remove_tree(scratch("run"));
    sn_make_folder(cx, scratch("run"));
    const char *const *names =
        SN_NAMES(".lock", "last.ckpt", "metrics.csv", "sound.ckpt", "step=1.ckpt");
    for (const char *const *name = names; *name; name++)
        write_text(sn_path(cx, "run", *name), "another run's");
}

static const struct {
    const char *name;
    sn_callback *(*writer)(sn_ctx *, const char *);
    sn_event_type when;
} writes[] = {
    {.name = "a save", .writer = checkpoints, .when = SN_EVENT_STEP_END},
    {.name = "removing sound.ckpt", .writer = checkpoints, .when = SN_EVENT_STEP_BEGIN},
    {.name = "removing an old file", .writer = checkpoints, .when = SN_EVENT_SAVED},
    {.name = "a wider CSV", .writer = sn_csv_logger_new, .when = SN_EVENT_STEP_END},
    {.name = "an event file", .writer = sn_tensorboard_logger_new, .when = SN_EVENT_STEP_END},
};

TEST_ROWS(a_run_touches_nothing_in_a_folder_that_has_replaced_its_own, writes)
{
    meddling plan = {.when = row->when, .act = replace_folder};
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 3, .log_every = 2}, 20);
    on_events(trainer, meddle, &plan);
    sn_trainer_add(cx, trainer, row->writer(cx, scratch("run")));
    sn_trainer_fit(cx, trainer);
    expect_error(SN_ERR_STATE, "run: the folder, or its .lock, was removed, moved or replaced");
    expect_text_is(listing(scratch("run"), ""), OTHER_FILES);
    expect_text_is(read_file(scratch("run/last.ckpt"))->text, "another run's");
    expect_text_is(read_file(scratch("run/metrics.csv"))->text, "another run's");
}

static void stop_at_once(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)c;
    (void)state;
    if (event->type == SN_EVENT_STEP_END)
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

TEST(a_second_fit_leaves_a_run_that_has_taken_its_folder)
{
    sn_trainer *first = lm_trainer((sn_trainer_opts){.steps = 3}, 20);
    on_events(first, stop_at_once, NULL);
    sn_trainer_add(cx, first, checkpoints(cx, scratch("run")));
    sn_trainer_fit(cx, first);

    remove_tree(scratch("run"));
    sn_trainer *second = lm_trainer((sn_trainer_opts){.steps = 4}, 20);
    sn_trainer_add(cx, second, checkpoints(cx, scratch("run")));
    sn_trainer_fit(cx, second);

    sn_trainer_fit(cx, first);
    expect_error(SN_ERR_STATE, "another run's");
    expect(step_in("run/last.ckpt") == 4);
}

/* The corpus */

static void overwrite(const char *name, int64_t offset)
{
    int file = open(scratch(name), O_WRONLY);
    expect(pwrite(file, "#", 1, offset) == 1);
    close(file);
}

static void overwrite_corpus(void)
{
    overwrite("train.txt", 5);
}

static void overwrite_validation(void)
{
    overwrite("val.txt", 5);
}

static void overwrite_and_keep_the_time(void)
{
    struct stat before;
    expect(stat(scratch("train.txt"), &before) == 0);
    overwrite_corpus();
    const struct timespec times[] = {before.st_atim, before.st_mtim};
    expect(utimensat(AT_FDCWD, scratch("train.txt"), times, 0) == 0);
}

static void touch_corpus(void)
{
    expect(utimensat(AT_FDCWD, scratch("train.txt"), NULL, 0) == 0);
}

static void move_corpus(void)
{
    expect(rename(scratch("train.txt"), scratch("moved.txt")) == 0);
    write_text("train.txt", "another file");
}

static void fit_while(void (*act)(void))
{
    const useconds_t until_the_files_are_old = 60000;
    meddling plan = {.when = SN_EVENT_STEP_BEGIN, .act = act};
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 3}, 20);
    usleep(until_the_files_are_old);
    on_events(trainer, meddle, &plan);
    sn_trainer_add(cx, trainer, checkpoints(cx, scratch("run")));
    sn_trainer_fit(cx, trainer);
}

typedef struct change {
    const char *name;
    void (*act)(void);
    const char *file;
} change;

static const change overwrites[] = {
    {.name = "the training data", .act = overwrite_corpus, .file = "train.txt"},
    {.name = "the validation data", .act = overwrite_validation, .file = "val.txt"},
    {.name = "with its old time", .act = overwrite_and_keep_the_time, .file = "train.txt"},
};

TEST_ROWS(a_corpus_that_is_overwritten_fails_the_next_save, overwrites)
{
    fit_while(row->act);
    expect_text(sn_error_message(cx), row->file);
    expect_error(SN_ERR_FILE, "it was overwritten while in use");
    expect(step_in("run/last.ckpt") == 1);
}

static const change harmless[] = {
    {.name = "a touch", .act = touch_corpus},
    {.name = "a move", .act = move_corpus},
};

TEST_ROWS(a_corpus_whose_bytes_stay_is_no_error, harmless)
{
    fit_while(row->act);
    expect(step_in("run/last.ckpt") == 3);
}

TEST(rows_that_are_mapped_from_a_file_are_watched_too)
{
    sn_dict *rows = sn_dict_new(cx);
    sn_dict_set_tensor(cx, rows, "x", VECTOR(1, 2, 3));
    sn_safetensors_write(cx, scratch("rows"), rows);
    sn_data *data = sn_data_rows(cx, sn_safetensors_read(cx, scratch("rows")));
    sn_data_fingerprint(cx, data);
    overwrite("rows", read_file(scratch("rows"))->length - 1);
    sn_data_fingerprint(cx, data);
    expect_error(SN_ERR_FILE, "rows: it was overwritten");
}
