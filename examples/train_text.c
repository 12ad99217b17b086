/* Learns a text file, exactly as `sennit train FILE --out FOLDER --resume` does:
 * train_text FILE FOLDER [STEPS] */
#include <sennit/sennit.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: train_text FILE FOLDER [STEPS]\n", stderr);
        return 2;
    }
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.notices = stderr});
    sn_run_opts opts = {.data = argv[1], .out = argv[2], .resume = true, .progress = stderr};
    if (argc > 3)
        opts.steps = strtol(argv[3], NULL, 10);

    sn_run *run = sn_run_new(cx, &opts);
    sn_trainer *trainer = sn_run_trainer(cx, run);
    sn_status status = sn_trainer_fit(cx, trainer); /* any failure above surfaces here */
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status == SN_OK ? 0 : 1;
}
