/* Turning signals into a request that the run saves and stops. */
#include "base/os.h"
#include "cli/train/train.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* timeout(1) sends its signal twice, to the process and to its group. */
#define SAME_INTERRUPT_SECONDS 0.2
#define EXIT_BY_SIGINT (128 + SIGINT)

static sn_trainer *_Atomic running;
static volatile sig_atomic_t started;
static _Atomic double first_interrupt;

static bool is_second_interrupt(void)
{
    double now = sn_seconds();
    if (first_interrupt == 0)
        first_interrupt = now;
    return now - first_interrupt > SAME_INTERRUPT_SECONDS;
}

static void on_signal(int number)
{
    if (!started)
        _exit(EXIT_INTERRUPTED); /* there is nothing to save yet */
    if (number == SIGINT && is_second_interrupt())
        _exit(EXIT_BY_SIGINT); /* the previous checkpoint is whole, and the next run sweeps up */
    sn_trainer_request(running, SN_REQUEST_INTERRUPT);
}

/* A signal that was ignored at the start, as under nohup(1), stays so. */
static void catch_unless_ignored(int number)
{
    struct sigaction before;
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_IGN)
        return;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(number, &action, NULL);
}

void catch_signals(void)
{
    static const int requests_to_end[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    for (int i = 0; i < SN_LENGTH(requests_to_end); i++)
        catch_unless_ignored(requests_to_end[i]);
    signal(SIGPIPE, SIG_IGN); /* a run outlives whoever reads its progress */
}

void stop_on_signals(sn_trainer *trainer)
{
    running = trainer;
    started = true;
}
