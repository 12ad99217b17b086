/* The thread pool.
 *
 * Each thread starts on its own stretch of the tasks, so that consecutive ops find their rows in
 * the same core's cache, and then helps with the others'. The caller never waits for a worker that
 * has not joined in, so a worker that is asleep or has no core costs nothing. */
#include "base/workers.h"

#include "base/fpu.h"
#include "base/os.h"
#include "base/profile.h"
#include "base/quota.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SPIN_SECONDS 300e-6
#define SPINS_PER_CLOCK_READING 32
#define SPINS_PER_YIELD 1024

/* The gate word: how many workers are inside the job, whether more may enter, and its number. */
#define INSIDE ((uint64_t)0xffff)
#define OPEN ((uint64_t)1 << 16)
#define NEXT_JOB ((uint64_t)1 << 17)

typedef struct work {
    sn_task *task;
    const void *job;
    int64_t count; /* of items */
    int64_t grain; /* items in a task */
    int64_t tasks;
    int64_t seats;  /* threads that may take part */
    float *scratch; /* [seats, scratch_stride] or NULL */
    int64_t scratch_stride;
    struct seat_times *times; /* [seats], for a profile; or NULL */
} work;

typedef struct seat_times {
    _Alignas(SN_ALIGNMENT) double total;
    double longest;
} seat_times;

/* One thread's place in the pool, on a cache line of its own. */
typedef struct seat {
    _Alignas(SN_ALIGNMENT) _Atomic int64_t next; /* task of this seat's stretch */
    struct sn_workers *workers;
    pthread_t thread;
} seat;

typedef struct sn_workers {
    _Atomic uint64_t gate;
    work work;
    _Alignas(SN_ALIGNMENT) atomic_int sleepers;
    atomic_bool quit;
    bool crowded; /* more threads than cores: a thread that waits must give its core away */
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    pid_t process;
    int64_t count; /* of seats that have a thread; seat 0 is the caller's */
    seat seats[];
} sn_workers;

static void run_task(const work *w, int64_t task, int64_t own_seat)
{
    int64_t begin = task * w->grain;
    int64_t end = sn_imin(begin + w->grain, w->count);
    float *scratch = w->scratch ? w->scratch + own_seat * w->scratch_stride : NULL;
    double began = w->times ? sn_seconds() : 0;
    w->task(w->job, begin, end, scratch);
    if (!w->times)
        return;
    double seconds = sn_seconds() - began;
    w->times[own_seat].total += seconds;
    w->times[own_seat].longest = fmax(w->times[own_seat].longest, seconds);
}

static int64_t stretch_start(const work *w, int64_t index)
{
    return w->tasks * index / w->seats;
}

/* Runs what is left of every stretch, starting with the thread's own. */
static void take_part(sn_workers *workers, int64_t own_seat)
{
    const work *w = &workers->work;
    if (own_seat >= w->seats)
        return;
    for (int64_t i = 0; i < w->seats; i++) {
        int64_t index = (own_seat + i) % w->seats;
        int64_t end = stretch_start(w, index + 1);
        _Atomic int64_t *next = &workers->seats[index].next;
        int64_t task = atomic_fetch_add(next, 1);
        while (task < end) {
            run_task(w, task, own_seat);
            task = atomic_fetch_add(next, 1);
        }
    }
}

/* One turn of a loop that waits. */
static void relax(const sn_workers *workers, unsigned spins)
{
    if (workers->crowded || (spins + 1) % SPINS_PER_YIELD == 0)
        sched_yield();
    else
        sn_cpu_pause();
}

static bool has_news(sn_workers *workers, uint64_t last_job)
{
    return atomic_load(&workers->gate) / NEXT_JOB != last_job || atomic_load(&workers->quit);
}

/* Spins through the short gaps between ops, and sleeps through longer ones. */
static void await_news(sn_workers *workers, uint64_t last_job)
{
    double deadline = sn_seconds() + SPIN_SECONDS;
    for (unsigned spins = 1;; spins++) {
        if (spins % SPINS_PER_CLOCK_READING == 0 && sn_seconds() >= deadline)
            break;
        if (has_news(workers, last_job))
            return;
        relax(workers, spins);
    }
    pthread_mutex_lock(&workers->mutex);
    atomic_fetch_add(&workers->sleepers, 1);
    while (!has_news(workers, last_job))
        pthread_cond_wait(&workers->wake, &workers->mutex);
    atomic_fetch_sub(&workers->sleepers, 1);
    pthread_mutex_unlock(&workers->mutex);
}

static void wake_sleepers(sn_workers *workers)
{
    if (atomic_load(&workers->sleepers) == 0)
        return;
    pthread_mutex_lock(&workers->mutex);
    pthread_cond_broadcast(&workers->wake);
    pthread_mutex_unlock(&workers->mutex);
}

/* Counts the caller as inside if the gate is open. Returns the gate word as it was before. */
static uint64_t try_to_enter(sn_workers *workers)
{
    uint64_t gate = atomic_load(&workers->gate);
    while (gate & OPEN) {
        if (atomic_compare_exchange_weak(&workers->gate, &gate, gate + 1))
            break;
    }
    return gate;
}

static void *worker_main(void *argument)
{
    seat *own = argument;
    sn_workers *workers = own->workers;
    sn_fpu_enter();
    while (!atomic_load(&workers->quit)) {
        uint64_t gate = try_to_enter(workers);
        if (gate & OPEN) {
            take_part(workers, own - workers->seats);
            atomic_fetch_sub(&workers->gate, 1);
        }
        await_news(workers, gate / NEXT_JOB);
    }
    return NULL;
}

static void stop_workers(void *object)
{
    sn_workers *workers = object;
    if (workers->process != getpid())
        return; /* a forked child has none of the threads */
    atomic_store(&workers->quit, true);
    wake_sleepers(workers);
    for (int64_t i = 1; i < workers->count; i++)
        pthread_join(workers->seats[i].thread, NULL);
    pthread_cond_destroy(&workers->wake);
    pthread_mutex_destroy(&workers->mutex);
}

/* If the system refuses some threads, the rest do the work and get the same result. */
static sn_workers *start_workers(sn_ctx *cx)
{
    size_t bytes = sizeof(sn_workers) + (size_t)cx->threads * sizeof(seat);
    sn_workers *workers = sn_object_new(cx, bytes, stop_workers);
    if (!workers)
        return NULL;
    memset(workers, 0, bytes);
    pthread_mutex_init(&workers->mutex, NULL);
    pthread_cond_init(&workers->wake, NULL);
    workers->process = getpid();
    workers->crowded = cx->threads > sn_usable_cores();

    /* The host's signals are not for our threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (workers->count = 1; workers->count < cx->threads; workers->count++) {
        seat *next = &workers->seats[workers->count];
        next->workers = workers;
        if (pthread_create(&next->thread, NULL, worker_main, next) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return workers;
}

void sn_start_workers(sn_ctx *cx)
{
    if (cx->threads > 1 && !cx->workers)
        cx->workers = start_workers(cx);
}

/* Opens the gate, takes part, closes it, and waits for those who are still inside. */
static void run_on_workers(sn_workers *workers, const work *w)
{
    workers->work = *w;
    for (int64_t i = 0; i < w->seats; i++)
        atomic_store_explicit(&workers->seats[i].next, stretch_start(w, i), memory_order_relaxed);
    atomic_fetch_add(&workers->gate, NEXT_JOB + OPEN);
    wake_sleepers(workers);
    take_part(workers, 0);
    atomic_fetch_sub(&workers->gate, OPEN);
    for (unsigned spins = 0; atomic_load(&workers->gate) & INSIDE; spins++)
        relax(workers, spins);
}

static void profile_tasks(sn_profile *profile, const work *w, double seconds)
{
    sn_task_times tasks = {.count = w->tasks};
    for (int64_t i = 0; i < w->seats; i++) {
        tasks.total += w->times[i].total;
        tasks.longest = fmax(tasks.longest, w->times[i].longest);
    }
    sn_profile_tasks(profile, tasks);
    profile->pending.seconds += seconds;
}

void sn_parallel(sn_ctx *cx, sn_task *task, const void *job, int64_t count, int64_t grain,
                 int64_t scratch)
{
    if (!sn_ok(cx) || count <= 0)
        return;
    work w = {.task = task, .job = job, .count = count, .grain = grain};
    w.tasks = sn_ceil_div(count, grain);
    w.seats = sn_imin(cx->threads, w.tasks);
    w.scratch_stride = sn_round_up(scratch, SN_ALIGNMENT / sizeof(float));
    if (w.seats > 1)
        sn_start_workers(cx);
    if (scratch > 0)
        w.scratch = sn_object_new(cx, (size_t)(w.seats * w.scratch_stride) * sizeof(float), NULL);
    if (cx->profile)
        w.times = sn_object_new(cx, (size_t)w.seats * sizeof *w.times, NULL);
    if (!sn_ok(cx)) {
        sn_release(w.scratch);
        return;
    }
    if (w.times)
        memset(w.times, 0, (size_t)w.seats * sizeof *w.times);

    double began = cx->profile ? sn_seconds() : 0;
    sn_fpu_mode host_mode = sn_fpu_enter();
    if (w.seats > 1) {
        run_on_workers(cx->workers, &w);
    } else {
        for (int64_t i = 0; i < w.tasks; i++)
            run_task(&w, i, 0);
    }
    sn_fpu_leave(host_mode);
    if (w.times && cx->profile)
        profile_tasks(cx->profile, &w, sn_seconds() - began);
    sn_release(w.times);
    sn_release(w.scratch);
}
