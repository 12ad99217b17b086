/* Tunes a Hugging Face model on JSON records with LoRA: fine_tune MODEL RECORDS DESTINATION */
#include <sennit/sennit.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        return fputs("usage: fine_tune MODEL RECORDS DESTINATION\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *lm = sn_lm_open(cx, argv[1], NULL);
    sn_lora_add(cx, lm, &(sn_lora_opts){.rank = 8});
    sn_records *records = sn_records_open(cx, lm, argv[2], NULL);
    if (sn_records_count(records, SN_RECORDS_CUT) > 0)
        fputs("some records are too long, and are cut\n", stderr);

    sn_trainer_opts run = {.model = lm,
                           .optim = sn_adamw_new(cx, lm, &(sn_adamw_opts){.rate = 5e-4}),
                           .data = sn_records_data(cx, records, 0, 1),
                           .steps = sn_records_count(records, SN_RECORDS_ALL) / 8 + 1,
                           .batch = 16,
                           .clip = 1};
    sn_trainer *trainer = sn_trainer_new(cx, &run);
    sn_trainer_add(cx, trainer, sn_progress_bar_new(cx, NULL));
    sn_trainer_fit(cx, trainer);
    sn_status status = sn_lm_export(cx, lm, argv[3], NULL);
    if (status != SN_OK)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
