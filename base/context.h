/* The inside of a context, and of the objects that it owns. */
#ifndef SN_BASE_CONTEXT_H
#define SN_BASE_CONTEXT_H

#include "base/common.h"
#include "base/pool.h"

/* All that decides which random numbers an op draws, and whether it does. Running a function again
 * under the same mode gives the same bits. */
typedef struct sn_mode {
    uint64_t random;
    int64_t first_sample;   /* the place of row 0 in the whole batch, however that was cut up */
    int64_t first_position; /* and of position 0 in the whole sequence, if that is streamed */
    bool training;
    int64_t shard_offset; /* the place of head 0 or column 0, in a layer that is split over ranks */
} sn_mode;

/* See sn_pulse(). */
typedef struct sn_pulse_listener {
    void (*hear)(sn_ctx *cx, void *state, double done);
    void *state;
    double from, to; /* the shares of the listener's job between which the present pass lies */
} sn_pulse_listener;

struct sn_ctx {
    sn_pool pool;
    const struct sn_kernels *kernels;
    struct sn_workers *workers; /* started by the first job that can use them */
    struct sn_profile *profile; /* or NULL */
    int64_t threads;
    bool threads_given, keep_blas_threads;
    bool mapping_limited;      /* by ulimit, when the context was made */
    struct sn_comm *groups[3]; /* by sn_group */
    bool known_to[2];          /* the whole world, or the tensor group, has heard of the error */

    sn_status status;
    char message[1024];
    FILE *notices; /* or NULL */
    bool located;  /* the message names a module already */

    void **scoped; /* the objects of all open scopes, oldest first */
    int64_t scoped_count, scoped_capacity;
    sn_block *dying; /* objects whose destructors are yet to run */
    bool destroying;

    uint64_t seed;
    sn_mode mode;
    sn_pulse_listener pulse;

    bool decoding; /* with a KV cache, a model may take kernels that sum in another order */
    bool multiplies_in_bf16; /* general products round both their operands to it */
    bool recording;
    uint64_t clock;               /* numbers the nodes and the backward passes */
    struct sn_trace *trace;       /* set while a function runs that will be recomputed */
    const struct sn_hooks *hooks; /* or NULL */
};

/* Tells whoever runs a long pass through a model which share of it is done. They may raise an
 * error, to stop it. */
void sn_pulse(sn_ctx *cx, double done);

/* Says that the next pass takes `count` of a job's `all` samples, after `before` others. */
void sn_place_pass(sn_ctx *cx, int64_t before, int64_t count, int64_t all);

/* A context that has all but its kernels, which sn_ctx_new() goes on to choose. */
sn_ctx *sn_runtime_new(const sn_ctx_opts *opts, size_t size);

/* The key of a new random sequence. */
uint64_t sn_draw_key(sn_ctx *cx);

/* Like sn_alloc(), but the bytes are not zeroed and the caller, not a scope, holds the reference.
 */
void *sn_object_new(sn_ctx *cx, size_t bytes, void (*destroy)(void *object));

/* Hands a reference that the caller holds to the current scope. Returns the object, or NULL. */
void *sn_scope_adopt(sn_ctx *cx, void *object);

static inline sn_block *sn_block_of(const void *object)
{
    return (sn_block *)object - 1;
}

static inline bool sn_is_shared(const void *object)
{
    return atomic_load(&sn_block_of(object)->references) > 1;
}

#endif
