/* observers FOLDER: what norms, differences and the three loggers add to a nano step. It times the
 * callbacks themselves, between two that enclose them, because whole steps vary by more than that.
 */
#include "base/os.h"
#include "bench/measure.h"

static const char *folder;
static double entered, inside, began;

static void enter(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx, (void)state, (void)trainer, (void)event;
    entered = sn_seconds();
}

static void leave(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx, (void)state;
    if (event->type == SN_EVENT_FIT_BEGIN) {
        began = sn_seconds();
    } else if (event->type != SN_EVENT_FIT_END) {
        inside += sn_seconds() - entered;
    } else {
        double steps = (double)sn_trainer_progress(trainer, SN_PROGRESS_STEP),
               bare = sn_seconds() - began - inside;
        printf("logging every step, the observers add %.0f us to a step of %.2f ms: %.2f%%\n",
               1e6 * inside / steps, 1e3 * bare / steps, 100 * inside / bare);
        fflush(stdout);
    }
}

static void add_observers(sn_ctx *cx, sn_trainer *trainer)
{
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "enter", .event = enter}, NULL));
    sn_trainer_add(cx, trainer, sn_norm_tracker_new(cx, NULL));
    sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, folder));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, folder));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, folder));
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "leave", .event = leave}, NULL));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return fputs("usage: observers FOLDER\n", stderr), 2;
    folder = argv[1];
    trial t = workload("nano");
    t.seconds = 5;
    t.add_callbacks = add_observers;
    measure(t);
    return 0;
}
