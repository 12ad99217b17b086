/* A text or a pair of texts, between the special tokens that an encoder expects. */
#include "text/tokenizer.h"

#include <string.h>

static sn_frame frame_for(const sn_tokenizer *tokenizer, bool is_pair)
{
    sn_frame frame = is_pair ? tokenizer->pair : tokenizer->single;
    if (frame.count > 0)
        return frame;
    return (sn_frame){
        .ids = {SN_FIRST_TEXT, SN_SECOND_TEXT}, .count = is_pair ? 2 : 1, .first_segment = 1};
}

static int64_t count_own_ids(const sn_frame *frame)
{
    int64_t count = 0;
    for (int i = 0; i < frame->count; i++)
        if (frame->ids[i] >= 0)
            count++;
    return count;
}

/* As the `tokenizers` library does: the longer gives way until they are equal, and then both. */
static void cut_to_fit(int64_t lengths[2], int64_t room)
{
    if (lengths[0] + lengths[1] <= room)
        return;
    int shorter = lengths[0] > lengths[1] ? 1 : 0;
    lengths[shorter] = sn_imin(lengths[shorter], room / 2);
    lengths[1 - shorter] = room - lengths[shorter];
}

static sn_tensor *ids_of(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text)
{
    return sn_encode(cx, tokenizer, text, (int64_t)strlen(text), NULL);
}

sn_framed sn_encode_framed(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                           const char *pair, int64_t limit)
{
    sn_frame frame = frame_for(tokenizer, pair != NULL);
    int64_t own = count_own_ids(&frame);
    if (limit <= own)
        sn_fail(cx, SN_ERR_ARGUMENT, "a length of %" PRId64 " leaves no room beside the %s", limit,
                sn_counted(cx, own, "special token"));
    if (own == 0 && *text == '\0') /* a model needs a token */
        text = " ";

    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *texts[2] = {ids_of(cx, tokenizer, text),
                                 ids_of(cx, tokenizer, pair ? pair : "")};
    int64_t lengths[2] = {sn_tensor_count(texts[0]), sn_tensor_count(texts[1])};
    sn_framed framed = {.was_cut = own + lengths[0] + lengths[1] > limit};
    if (own + lengths[0] + lengths[1] == 0)
        sn_fail(cx, SN_ERR_FORMAT, "the tokenizer makes no token of the text");
    cut_to_fit(lengths, limit - own);
    int32_t *ids = sn_array(cx, own + lengths[0] + lengths[1], sizeof *ids);
    for (int i = 0; ids && i < frame.count; i++) {
        if (frame.ids[i] >= 0) {
            ids[framed.count] = frame.ids[i];
            framed.count++;
        } else {
            int which = frame.ids[i] == SN_FIRST_TEXT ? 0 : 1;
            memcpy(ids + framed.count, texts[which]->data, (size_t)lengths[which] * sizeof *ids);
            framed.count += lengths[which];
            lengths[which] = 0; /* a frame that names a text twice gets it once */
        }
        if (i < frame.first_segment)
            framed.first_segment = framed.count;
    }
    framed.ids = sn_scope_keep(cx, scope, ids);
    return framed;
}
