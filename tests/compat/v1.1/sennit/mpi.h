/* MPI as a communicator. It is in a library of its own, libsennit_mpi, and not in sennit.h. */
#ifndef SENNIT_MPI_H
#define SENNIT_MPI_H

#include <sennit/parallel.h>

#include <mpi.h>

SN_BEGIN_DECLS

/* Works on a duplicate of `comm`, and only from the context's thread. The caller initialises MPI,
 * with MPI_THREAD_FUNNELED if the context has several threads, and MPI_THREAD_SERIALIZED if it is
 * not on the main one. Too low a level is an error, as are MPI_COMM_NULL and any use before
 * MPI_Init() or after MPI_Finalize(). The context may be freed before that or after. */
SN_API sn_comm *sn_mpi_comm_new(sn_ctx *cx, MPI_Comm comm);

SN_END_DECLS
#endif
