/* A host that uses MPI in the way that its argument names, and prints the context's error. */
#include <sennit/mpi.h>
#include <sennit/sennit.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void *make_world(void *cx)
{
    return sn_mpi_comm_new(cx, MPI_COMM_WORLD);
}

static void make_world_on_another_thread(sn_ctx *cx)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, make_world, cx) == 0)
        pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    const char *use = argv[1];
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = strcmp(use, "single-alone") == 0 ? 1 : 2});
    if (strcmp(use, "early") == 0)
        make_world(cx);

    int level = strstr(use, "single") ? MPI_THREAD_SINGLE : MPI_THREAD_FUNNELED;
    int granted;
    MPI_Init_thread(NULL, NULL, level, &granted);
    if (strcmp(use, "null") == 0)
        sn_mpi_comm_new(cx, MPI_COMM_NULL);
    else if (strcmp(use, "thread") == 0)
        make_world_on_another_thread(cx);
    else
        sn_join_ranks(cx, make_world(cx), 1);
    MPI_Finalize();

    if (strcmp(use, "late") == 0)
        make_world(cx);
    printf("%s %s\n", sn_status_name(sn_error(cx)), sn_error_message(cx));
    sn_ctx_free(cx);
    return 0;
}
