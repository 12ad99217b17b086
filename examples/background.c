/* background MODEL RECORDS RUN: fine-tunes on a thread of its own, until it is done or the user
 * presses Enter. The same command goes on from where it was cancelled. */
#include <sennit/sennit.h>

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct job {
    sn_ctx *cx; /* while the thread runs, no other may use it */
    sn_trainer *trainer;
    atomic_long step;
    atomic_bool done;
} job;

static void publish(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    if (event->type == SN_EVENT_FIT_BEGIN || event->type == SN_EVENT_STEP_END)
        ((job *)state)->step = sn_trainer_progress(trainer, SN_PROGRESS_STEP);
}

static void *work(void *argument)
{
    job *j = argument;
    sn_trainer_fit(j->cx, j->trainer);
    j->done = true;
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return fputs("usage: background MODEL RECORDS RUN\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *model = sn_lm_open(cx, argv[1], NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 8});
    sn_trainer_opts run = {.model = model,
                           .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 5e-4}),
                           .data =
                               sn_records_data(cx, sn_records_open(cx, model, argv[2], NULL), 0, 1),
                           .steps = 100000,
                           .clip = 1,
                           .resume = argv[3]};
    job j = {.cx = cx, .trainer = sn_trainer_new(cx, &run)};
    sn_trainer_add(
        cx, j.trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "publish", .event = publish}, &j));
    sn_trainer_add(cx, j.trainer,
                   sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = argv[3]}));

    pthread_t thread;
    if (pthread_create(&thread, NULL, work, &j) != 0)
        return fputs("cannot start a thread\n", stderr), 1;
    while (!j.done && poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 100) == 0)
        fprintf(stderr, "\rstep %ld; Enter cancels ", j.step);
    sn_trainer_request(j.trainer, SN_REQUEST_STOP); /* it finishes its step, and saves */
    pthread_join(thread, NULL);
    printf("stopped after step %ld\n", j.step);

    sn_status status = sn_error(cx);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
