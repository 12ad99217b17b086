/* observers FOLDER: what norms, differences and the three loggers add to a nano step. Whole steps
 * vary by more than that, so it times the callbacks themselves, between two that enclose them. */
#include "base/os.h"
#include "bench/measure.h"
#include "bench/program.h"

static const char *folder;

typedef struct timing {
    double fit_began;
    double event_began;
    double in_observers; /* seconds, over all events so far */
} timing;

static void before_observers(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    (void)trainer;
    (void)event;
    timing *times = state;
    times->event_began = sn_seconds();
}

static void print_overhead(const timing *times, const sn_trainer *trainer)
{
    double steps = (double)sn_trainer_progress(trainer, SN_PROGRESS_STEP);
    double added = times->in_observers;
    double bare = sn_seconds() - times->fit_began - added;
    printf("logging every step, the observers add %.0f us to a step of %.2f ms: %.2f%%\n",
           1e6 * added / steps, 1e3 * bare / steps, 100 * added / bare);
    fflush(stdout); /* the trial's process ends without flushing */
}

static void after_observers(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    timing *times = state;
    if (event->type == SN_EVENT_FIT_BEGIN)
        times->fit_began = sn_seconds();
    else if (event->type == SN_EVENT_FIT_END)
        print_overhead(times, trainer);
    else
        times->in_observers += sn_seconds() - times->event_began;
}

static void add_observers(sn_ctx *cx, sn_trainer *trainer)
{
    static timing times;
    sn_callback_class before = {.name = "before", .event = before_observers};
    sn_callback_class after = {.name = "after", .event = after_observers};
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &before, &times));
    sn_trainer_add(cx, trainer, sn_norm_tracker_new(cx, NULL));
    sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, folder));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, folder));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, folder));
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &after, &times));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        exit_with_usage("observers FOLDER");
    folder = argv[1];
    trial observed = workload("nano");
    observed.seconds = 5;
    observed.add_callbacks = add_observers;
    measure(observed);
    return 0;
}
