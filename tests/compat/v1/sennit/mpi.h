/* MPI as a communicator. It is in a library of its own, libsennit_mpi, and not in sennit.h. */
#ifndef SENNIT_MPI_H
#define SENNIT_MPI_H

#include <sennit/parallel.h>

#include <mpi.h>

SN_BEGIN_DECLS

/* Works on a duplicate of `comm`, and only from the context's thread. The caller initialises MPI,
 * and finalises it after sn_ctx_free(). */
SN_API sn_comm *sn_mpi_comm_new(sn_ctx *cx, MPI_Comm comm);

SN_END_DECLS
#endif
