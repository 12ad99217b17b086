/* Streams a completion from a Hugging Face folder or a checkpoint: generate MODEL PROMPT */
#include <sennit/sennit.h>
#include <string.h>

static bool print(sn_ctx *cx, void *decoder, int64_t row, int32_t id)
{
    (void)row;
    return fputs(sn_decoder_push(cx, decoder, id, NULL), stdout) >= 0 && fflush(stdout) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return fputs("usage: generate MODEL PROMPT\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *lm = sn_lm_open(cx, argv[1], NULL);
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, lm);
    sn_tensor *prompt = sn_encode(cx, tokenizer, argv[2], (int64_t)strlen(argv[2]),
                                  &(sn_encode_opts){.start = true});
    sn_generate_opts how = {
        .tokens = 60, .top_k = 40, .on_token = print, .state = sn_decoder_new(cx, tokenizer)};
    sn_status status = sn_generate(cx, lm, SN_TENSORS(prompt), NULL, &how);
    fprintf(status == SN_OK ? stdout : stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return status != SN_OK;
}
