/* A conversation with a chat model, a turn for each line of stdin: chat MODEL */
#include <sennit/sennit.h>
#include <string.h>

static bool print(sn_ctx *cx, void *stream, int64_t row, const char *text, int64_t count)
{
    (void)cx;
    (void)row;
    return fwrite(text, 1, (size_t)count, stream) > 0 && fflush(stream) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return fputs("usage: chat MODEL\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *lm = sn_lm_open(cx, argv[1], NULL);
    sn_conversation *talk = sn_conversation_new(cx, lm, NULL);
    sn_generate_opts how = {.on_text = print, .state = stdout};
    sn_lm_fill_sampling(cx, lm, &how);

    char line[4096];
    while (sn_error(cx) == SN_OK && fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\r\n")] = '\0';
        sn_conversation_say(cx, talk, line, &how);
        putchar('\n');
    }
    bool failed = sn_error(cx) != SN_OK;
    if (failed)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return failed;
}
