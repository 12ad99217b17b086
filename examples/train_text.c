/* Learns a text file, as `sennit train` does: train_text FILE FOLDER [STEPS] */
#include <sennit/sennit.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return fputs("usage: train_text FILE FOLDER [STEPS]\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *lm = sn_lm_new(cx, &(sn_lm_opts){.layers = 4, .width = 128, .heads = 4, .seq = 128});
    sn_trainer_opts run = {.model = lm, .batch = 16, .clip = 1, .resume = argv[2]};
    run.steps = argc > 3 ? strtol(argv[3], NULL, 10) : 2000;
    run.optim = sn_adamw_new(cx, lm, &(sn_adamw_opts){.rate = 2e-3, .weight_decay = 0.1});
    run.data = sn_data_open(cx, argv[1], &(sn_data_opts){.seq = 128, .to = 0.9});
    run.val = sn_data_open(cx, argv[1], &(sn_data_opts){.seq = 128, .from = 0.9});

    sn_trainer *trainer = sn_trainer_new(cx, &run);
    sn_model_checkpoint_opts saving = {.dir = argv[2], .monitor = "val/loss"};
    sn_trainer_add(cx, trainer, sn_validate_every_new(cx, 0));
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &saving));
    sn_trainer_add(cx, trainer, sn_progress_bar_new(cx, NULL));

    sn_status status = sn_trainer_fit(cx, trainer); /* any failure above surfaces here */
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
