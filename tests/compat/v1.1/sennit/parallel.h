/* Several processes, called ranks, that train one model; docs/parallel.md is the guide.
 *
 * Every rank runs the same calls. Groups of consecutive ranks each hold one copy of a language
 * model, in slices (tensor parallelism), and the copies share out each batch (data parallelism). A
 * failure on one rank becomes the same error on all, so none is left waiting: sn_trainer_fit(),
 * sn_evaluate(), sn_generate() and the calls that save see to that, and other code ends with
 * sn_agree(). */
#ifndef SENNIT_PARALLEL_H
#define SENNIT_PARALLEL_H

#include <sennit/tensor.h>

SN_BEGIN_DECLS

typedef enum sn_combine {
    SN_COMBINE_SUM,
    SN_COMBINE_MAX,
} sn_combine;

/* A communicator; mpi.h has MPI's. The functions return 0, or a code of their own for a failure.
 * Data is always in host memory. */
typedef struct sn_comm_class {
    /* In place, on f32, f64 or i32; fail for a dtype or a combination that you do not know. Every
     * rank must get the same bits. */
    int (*all_reduce)(void *state, void *data, int64_t count, sn_dtype dtype, sn_combine how);
    int (*all_gather)(void *state, const void *own, void *all, int64_t bytes_each);
    int (*broadcast)(void *state, void *data, int64_t bytes, int64_t root);

    /* The state of a new communicator, of the ranks that give the same colour, in their order. */
    int (*split)(void *state, int64_t colour, void **part);

    void (*destroy)(void *state); /* optional; also called if sn_comm_new() fails */
} sn_comm_class;

typedef struct sn_comm sn_comm;

SN_API sn_comm *sn_comm_new_sized(sn_ctx *cx, const sn_comm_class *type, size_t size, void *state,
                                  int64_t rank, int64_t ranks);
static inline sn_comm *sn_comm_new(sn_ctx *cx, const sn_comm_class *type, void *state, int64_t rank,
                                   int64_t ranks)
{
    return sn_comm_new_sized(cx, type, sizeof *type, state, rank, ranks);
}

/* Makes the context one rank of many, once, before any model is made. Each copy of a model is split
 * over `tensor_ranks`, which must divide the number of ranks. Unless the context was given a number
 * of threads, ranks that have the same cores divide them. If it holds an error, so then does every
 * rank. */
SN_API sn_status sn_join_ranks(sn_ctx *cx, sn_comm *world, int64_t tensor_ranks);

typedef enum sn_group {
    SN_GROUP_WORLD,
    SN_GROUP_TENSOR, /* the ranks of this copy of the model */
    SN_GROUP_DATA,   /* those that hold the same slice of the other copies */
} sn_group;

SN_API int64_t sn_rank(const sn_ctx *cx, sn_group group);  /* 0 in a single process */
SN_API int64_t sn_ranks(const sn_ctx *cx, sn_group group); /* and 1 */

/* Waits for all ranks. If any holds an error, all then hold that of the first such rank. */
SN_API sn_status sn_agree(sn_ctx *cx);

/* The same, and it is an error, which names `what`, if the text is not the same on all ranks. */
SN_API sn_status sn_agree_on(sn_ctx *cx, const char *what, const char *text);

/* Slices. Of an axis of size n, tensor rank r of R holds n r / R up to n (r + 1) / R. */

/* The shape of a parameter over all ranks; for any other tensor, its own. */
SN_API sn_dims sn_tensor_whole_shape(const sn_tensor *t);

/* The borders of a region in which each tensor rank does a part of the work. Entering hands x on,
 * and sums its gradient over the ranks. Leaving sums x, and hands its gradient back. */
SN_API sn_tensor *sn_enter_split(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_leave_split(sn_ctx *cx, sn_tensor *x);

SN_END_DECLS
#endif
