/* The steps of a tokenizer.json's post-processor. A prompt gets only what they put before a text,
 * for it must not be ended. A text to classify or embed gets the whole frame. */
#include "text/tokenizer.h"

static void add_to_frame(sn_fields step, sn_frame *frame, int32_t id, bool is_of_first_segment)
{
    if (frame->count == SN_MAX_FRAME) {
        sn_field_error(step, NULL, "it has more than %d tokens", SN_MAX_FRAME);
        return;
    }
    if (is_of_first_segment && frame->first_segment == frame->count)
        frame->first_segment++;
    frame->ids[frame->count] = id;
    frame->count++;
}

static int32_t checked_id(const sn_tokenizer *tokenizer, sn_fields step, const json_t *id)
{
    int64_t value = json_integer_value(id);
    if (json_is_integer(id) && value >= 0 && value < tokenizer->size)
        return (int32_t)value;
    sn_field_error(step, NULL, "one of its tokens has no id of the vocabulary");
    return 0;
}

static void set_frames(sn_tokenizer *tokenizer, sn_fields step, sn_frame single, sn_frame pair)
{
    tokenizer->single = single;
    tokenizer->pair = pair;
    for (int i = 0; i < single.count && single.ids[i] >= 0; i++) {
        if (tokenizer->start_count == SN_MAX_START_IDS) {
            sn_field_error(step, NULL, "it has more than %d start tokens", SN_MAX_START_IDS);
            return;
        }
        tokenizer->start_ids[tokenizer->start_count] = single.ids[i];
        tokenizer->start_count++;
    }
}

static bool is_of_first_segment(sn_fields piece)
{
    return sn_field_int(piece, "type_id", 0, INT32_MAX, 0) == 0;
}

static void add_special_token(const sn_tokenizer *tokenizer, sn_fields step, sn_fields piece,
                              sn_frame *frame)
{
    const char *name = sn_field_text(piece, "id", "");
    sn_fields token = sn_field_object(sn_field_object(step, "special_tokens"), name);
    sn_need_fields(token, SN_NAMES("ids"));
    const json_t *ids = sn_field_list(token, "ids");
    for (size_t i = 0; i < json_array_size(ids); i++)
        add_to_frame(step, frame, checked_id(tokenizer, step, json_array_get(ids, i)),
                     is_of_first_segment(piece));
}

static sn_frame read_frame(const sn_tokenizer *tokenizer, sn_fields step, const char *key)
{
    sn_frame frame = {0};
    const json_t *pieces = sn_field_list(step, key);
    for (size_t i = 0; i < json_array_size(pieces) && sn_ok(step.cx); i++) {
        sn_fields piece = sn_fields_of(step.cx, json_array_get(pieces, i), step.path);
        if (sn_field(piece, "SpecialToken")) {
            add_special_token(tokenizer, step, sn_field_object(piece, "SpecialToken"), &frame);
            continue;
        }
        sn_fields text = sn_field_object(piece, "Sequence");
        bool is_first = sn_field_choice(text, "id", SN_NAMES("A", "B"), 0) == 0;
        add_to_frame(step, &frame, is_first ? SN_FIRST_TEXT : SN_SECOND_TEXT,
                     is_of_first_segment(text));
    }
    return frame;
}

void sn_read_template_processing(sn_tokenizer *tokenizer, sn_fields step)
{
    sn_frame single = read_frame(tokenizer, step, "single");
    set_frames(tokenizer, step, single, read_frame(tokenizer, step, "pair"));
}

/* "cls" and "sep" are each a name and an id. */
static int32_t id_under(const sn_tokenizer *tokenizer, sn_fields step, const char *key)
{
    return checked_id(tokenizer, step, json_array_get(sn_field_list(step, key), 1));
}

void sn_read_bert_processing(sn_tokenizer *tokenizer, sn_fields step)
{
    int32_t cls = id_under(tokenizer, step, "cls");
    int32_t sep = id_under(tokenizer, step, "sep");
    sn_frame single = {.ids = {cls, SN_FIRST_TEXT, sep}, .count = 3, .first_segment = 3};
    sn_frame pair = {
        .ids = {cls, SN_FIRST_TEXT, sep, SN_SECOND_TEXT, sep}, .count = 5, .first_segment = 3};
    set_frames(tokenizer, step, single, pair);
}

void sn_read_roberta_processing(sn_tokenizer *tokenizer, sn_fields step)
{
    int32_t cls = id_under(tokenizer, step, "cls");
    int32_t sep = id_under(tokenizer, step, "sep");
    sn_frame single = {.ids = {cls, SN_FIRST_TEXT, sep}, .count = 3, .first_segment = 3};
    sn_frame pair = {
        .ids = {cls, SN_FIRST_TEXT, sep, sep, SN_SECOND_TEXT, sep}, .count = 6, .first_segment = 6};
    set_frames(tokenizer, step, single, pair);
}
