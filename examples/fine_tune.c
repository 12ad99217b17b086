/* Tunes a Hugging Face model on JSON records with LoRA, exactly as `sennit train RECORDS --init
 * MODEL --lora 8 --out DESTINATION-run --resume` does, and exports it:
 * fine_tune MODEL RECORDS DESTINATION */
#include <sennit/sennit.h>

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: fine_tune MODEL RECORDS DESTINATION\n", stderr);
        return 2;
    }
    char folder[4096];
    snprintf(folder, sizeof folder, "%s-run", argv[3]);

    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.notices = stderr});
    sn_run_opts opts = {.init = argv[1], .data = argv[2], .out = folder, .lora = 8};
    opts.resume = true;
    opts.progress = stderr;

    sn_trainer *trainer = sn_run_trainer(cx, sn_run_new(cx, &opts));
    sn_trainer_fit(cx, trainer);
    sn_status status = sn_lm_export(cx, sn_trainer_model(trainer), argv[3], NULL);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status == SN_OK ? 0 : 1;
}
