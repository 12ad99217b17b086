/* Reading a file of labelled texts, holding a part of each class out, and making batches. */
#include "data/labelled.h"

#include "base/shuffle.h"
#include "base/utf8.h"
#include "data/readers/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LISTED_LABELS 12

typedef struct sample {
    int64_t start; /* in the ids */
    int32_t count, first_segment;
    int32_t label;  /* among those that were found */
    int32_t number; /* in the file, from 1 */
    int64_t words;  /* where its text and its pair start in `words` */
} sample;

struct sn_labelled {
    int32_t *ids; /* [id_count], end to end */
    int64_t id_count, id_capacity;
    sample *samples; /* [count] */
    int64_t count, capacity;
    int64_t pairs;    /* how many of them have two texts */
    sn_buffer *words; /* each text, and then its pair or nothing, with their terminators */

    /* The labels in the order in which they came, with each one's class and records */
    char *found[SN_MAX_CLASSES];
    int32_t classes[SN_MAX_CLASSES];
    int64_t sizes[SN_MAX_CLASSES];
    int found_count;
    const char *sorted[SN_MAX_CLASSES + 1];
};

static void destroy_labelled(void *object)
{
    sn_labelled *file = object;
    sn_release(file->ids);
    sn_release(file->samples);
    sn_release(file->words);
    for (int i = 0; i < file->found_count; i++)
        sn_release(file->found[i]);
}

/* Labels */

static int count_numbers(const char *const *labels)
{
    int count = 0;
    double value;
    for (; *labels; labels++)
        if (sn_parse_real(*labels, &value) && isfinite(value))
            count++;
    return count;
}

/* The class that a name stands for, or -1. Among labels that are no numbers, a number is a place.
 */
static int class_named(const char *const *labels, const char *name)
{
    int named = sn_name_index(labels, name);
    int64_t place;
    if (named >= 0 || !sn_parse_int(name, &place) || count_numbers(labels) > 0)
        return named;
    for (int i = 0; labels[i]; i++)
        if (i == place)
            return i;
    return -1;
}

static int by_value(const void *left, const void *right)
{
    const char *const *names[2] = {left, right};
    double values[2];
    sn_parse_real(*names[0], &values[0]);
    sn_parse_real(*names[1], &values[1]);
    if (values[0] == values[1])
        return strcmp(*names[0], *names[1]);
    return values[0] < values[1] ? -1 : 1;
}

static void sort_labels(sn_labelled *file)
{
    memcpy(file->sorted, file->found, (size_t)file->found_count * sizeof(char *));
    if (count_numbers(file->sorted) == file->found_count)
        qsort(file->sorted, (size_t)file->found_count, sizeof(char *), by_value);
    else
        sn_sort_names(file->sorted, file->found_count);
}

const char *const *sn_labels_found(const sn_labelled *file)
{
    return file->sorted;
}

bool sn_has_only_pairs(const sn_labelled *file)
{
    return file->pairs == file->count;
}

static const char *list_labels(sn_ctx *cx, const char *const *labels)
{
    sn_buffer *list = sn_buffer_new(cx);
    for (int i = 0; labels[i] && i <= LISTED_LABELS; i++)
        sn_append(cx, list, "%s%s", i > 0 ? ", " : "",
                  i < LISTED_LABELS ? sn_printable(cx, labels[i]) : "...");
    return list ? list->text : "";
}

static void number_classes(sn_ctx *cx, sn_labelled *file, const char *const *labels)
{
    bool has_places = false;
    for (int i = 0; i < file->found_count; i++) {
        file->classes[i] = class_named(labels, file->found[i]);
        has_places = has_places || sn_name_index(labels, file->found[i]) < 0;
    }
    if (has_places)
        sn_notice(cx, "note: a label that is a number counts from 0 among the model's labels: %s",
                  list_labels(cx, labels));
}

bool sn_adopt_labels(sn_ctx *cx, sn_labelled *file, const char *const *labels)
{
    int count = 0;
    while (labels[count])
        count++;
    for (int i = 0; i < file->found_count; i++) {
        bool is_named = sn_name_index(labels, file->found[i]) >= 0;
        bool is_placed = count == file->found_count && class_named(labels, file->found[i]) >= 0;
        if (!is_named && !is_placed)
            return false;
    }
    number_classes(cx, file, labels);
    return true;
}

/* Reading */

typedef struct reader {
    sn_labelled *file;
    const sn_tokenizer *tokenizer;
    int64_t seq;
    const char *const *known; /* or NULL */
    json_t *places;           /* of each label among those found */
    int64_t rows, cut;
} reader;

static int32_t place_of_label(sn_ctx *cx, reader *in, const char *label)
{
    const json_t *place = json_object_get(in->places, label);
    if (place)
        return (int32_t)json_integer_value(place);
    sn_labelled *file = in->file;
    if (in->known && class_named(in->known, label) < 0)
        sn_fail(cx, SN_ERR_FORMAT, "the model has never seen the label \"%s\"; its labels are %s",
                sn_printable(cx, label), list_labels(cx, in->known));
    if (!SN_CHECK(cx, file->found_count < SN_MAX_CLASSES, SN_ERR_FORMAT,
                  "the file has more than %d labels; --label-field names another field",
                  SN_MAX_CLASSES))
        return 0;
    sn_json_set(cx, in->places, label, json_integer(file->found_count));
    file->found[file->found_count] = sn_keep_text(cx, label);
    file->found_count++;
    return file->found_count - 1;
}

static void add_record(sn_ctx *cx, void *state, const sn_parsed_record *record)
{
    reader *in = state;
    in->rows++;
    if (record->kind != SN_RECORD_LABELLED)
        return;
    sn_labelled *file = in->file;
    int32_t label = place_of_label(cx, in, record->completion);
    sn_framed text = sn_encode_framed(cx, in->tokenizer, record->prompt, record->pair, in->seq);
    if (!sn_ok(cx) ||
        !sn_reserve(cx, &file->ids, &file->id_capacity, file->id_count + text.count,
                    sizeof *file->ids) ||
        !sn_reserve(cx, &file->samples, &file->capacity, file->count + 1, sizeof(sample)))
        return;
    memcpy(file->ids + file->id_count, text.ids, (size_t)text.count * sizeof *text.ids);
    file->samples[file->count] = (sample){.start = file->id_count,
                                          .count = (int32_t)text.count,
                                          .first_segment = (int32_t)text.first_segment,
                                          .label = label,
                                          .number = (int32_t)in->rows,
                                          .words = file->words->length};
    const char *pair = record->pair ? record->pair : "";
    sn_append_bytes(cx, file->words, record->prompt, (int64_t)strlen(record->prompt) + 1);
    sn_append_bytes(cx, file->words, pair, (int64_t)strlen(pair) + 1);
    if (record->pair)
        file->pairs++;
    file->id_count += text.count;
    file->count++;
    file->sizes[label]++;
    if (text.was_cut)
        in->cut++;
}

static void announce_twins(sn_ctx *cx, const char *path, const sn_labelled *file)
{
    for (int i = 0; i < file->found_count; i++) {
        for (int j = 0; j < i; j++) {
            if (strcasecmp(file->found[i], file->found[j]) != 0)
                continue;
            sn_notice(cx, "note: %s has the labels \"%s\" and \"%s\", which count as two", path,
                      sn_printable(cx, file->found[j]), sn_printable(cx, file->found[i]));
            return;
        }
    }
}

static void announce(sn_ctx *cx, const char *path, const reader *in, const sn_findings *found)
{
    const sn_labelled *file = in->file;
    sn_buffer *line = sn_buffer_new(cx);
    sn_append(cx, line, "%s: %s (%s): %s used", path, sn_counted(cx, in->rows, "record"),
              sn_list_keys(cx, found->shapes), sn_count_text(cx, file->count));
    if (in->cut > 0)
        sn_append(cx, line, ", %s of them cut to %s", sn_count_text(cx, in->cut),
                  sn_counted(cx, in->seq, "token"));
    if (file->count < in->rows)
        sn_append(cx, line, ", %s left out (with an empty text or label)",
                  sn_count_text(cx, in->rows - file->count));
    sn_append(cx, line, "; %s: %s%s", sn_counted(cx, file->found_count, "label"),
              list_labels(cx, file->sorted), sn_unread_remark(cx, found));
    if (sn_ok(cx))
        sn_notice(cx, "%s", line->text);
    announce_twins(cx, path, file);
}

sn_labelled *sn_read_labelled(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer,
                              sn_reading opts, const char *const *labels)
{
    sn_scope scope = sn_scope_open(cx);
    reader in = {.file = sn_alloc(cx, sizeof(sn_labelled), destroy_labelled),
                 .tokenizer = tokenizer,
                 .seq = opts.seq,
                 .known = labels,
                 .places = sn_json_root(cx, json_object())};
    if (in.file)
        in.file->words = sn_retain(sn_buffer_new(cx));
    opts.labelled = true;
    sn_findings found = sn_read_records(cx, path, (sn_records_codec){0}, opts, add_record, &in);
    if (sn_ok(cx) && in.file->count == 0)
        sn_fail(cx, SN_ERR_FORMAT, "%s: none of its records has both a text and a label", path);
    if (sn_ok(cx)) {
        sort_labels(in.file);
        announce(cx, path, &in, &found);
        number_classes(cx, in.file, labels ? labels : in.file->sorted);
    }
    return sn_scope_keep(cx, scope, in.file);
}

/* Batches */

void sn_pad_texts(sn_ctx *cx, const sn_framed *texts, int64_t count, sn_dict *batch)
{
    int64_t length = 1;
    for (int64_t i = 0; i < count; i++)
        length = sn_imax(length, texts[i].count);
    sn_tensor *inputs = sn_tensor_new(cx, SN_I32, SN_DIMS(count, length), NULL);
    sn_tensor *mask = sn_tensor_new(cx, SN_I32, SN_DIMS(count, length), NULL);
    sn_tensor *segments = sn_tensor_new(cx, SN_I32, SN_DIMS(count, length), NULL);
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        for (int64_t t = 0; t < texts[i].count; t++) {
            ((int32_t *)inputs->data)[i * length + t] = texts[i].ids[t];
            ((int32_t *)mask->data)[i * length + t] = 1;
            ((int32_t *)segments->data)[i * length + t] = t < texts[i].first_segment ? 0 : 1;
        }
    }
    sn_dict_set_tensor(cx, batch, "inputs", inputs);
    sn_dict_set_tensor(cx, batch, "mask", mask);
    sn_dict_set_tensor(cx, batch, "token_types", segments);
}

typedef struct part {
    sn_labelled *file;
    int64_t count;
    const sample *chosen[]; /* [count], in the order of the file */
} part;

static void destroy_part(void *object)
{
    part *samples = object;
    sn_release(samples->file);
}

static int64_t part_length(void *state)
{
    const part *samples = state;
    return samples->count;
}

static int64_t sample_length(void *state, int64_t index)
{
    const part *samples = state;
    return samples->chosen[index]->count;
}

static void fetch(sn_ctx *cx, void *state, const int64_t *indices, int64_t count, sn_dict *batch)
{
    const part *samples = state;
    const sn_labelled *file = samples->file;
    sn_framed *texts = sn_array(cx, count, sizeof *texts);
    sn_tensor *targets = sn_empty(cx, SN_I32, SN_DIMS(count));
    sn_tensor *numbers = sn_empty(cx, SN_I32, SN_DIMS(count));
    if (!sn_ok(cx))
        return;
    for (int64_t i = 0; i < count; i++) {
        const sample *one = samples->chosen[indices[i]];
        texts[i] = (sn_framed){.ids = file->ids + one->start,
                               .count = one->count,
                               .first_segment = one->first_segment};
        ((int32_t *)targets->data)[i] = file->classes[one->label];
        ((int32_t *)numbers->data)[i] = one->number;
    }
    sn_pad_texts(cx, texts, count, batch);
    sn_dict_set_tensor(cx, batch, "targets", targets);
    sn_dict_set_tensor(cx, batch, "record", numbers);
    if (count != 1)
        return;
    const char *text = file->words->text + samples->chosen[indices[0]]->words;
    sn_dict_set_text(cx, batch, "text", text);
    sn_dict_set_text(cx, batch, "text_pair", text + strlen(text) + 1);
}

static uint64_t fingerprint(sn_ctx *cx, void *state)
{
    (void)cx;
    const part *samples = state;
    uint64_t hash = 0;
    for (int64_t i = 0; i < samples->count; i++) {
        const sample *one = samples->chosen[i];
        hash = sn_hash(hash, sn_pair(samples->file->classes[one->label], one->count));
        for (int64_t t = 0; t < one->count; t++)
            hash = sn_hash(hash, (uint32_t)samples->file->ids[one->start + t]);
    }
    return hash;
}

static int64_t held_out_of(int64_t size, double share)
{
    return share > 0 ? sn_imin(sn_imax(llround(share * (double)size), 1), size - 1) : 0;
}

static void announce_lone_records(sn_ctx *cx, const sn_labelled *file)
{
    const char *lone[SN_MAX_CLASSES + 1] = {NULL};
    int count = 0;
    for (int i = 0; i < file->found_count; i++)
        if (file->sizes[i] == 1)
            lone[count++] = file->found[i];
    if (count > 0)
        sn_notice(cx, "note: nothing is held out of a label with one record: %s",
                  list_labels(cx, lone));
}

sn_data *sn_labelled_data(sn_ctx *cx, sn_labelled *file, double share, bool held_out)
{
    static const sn_data_class type = {.length = part_length,
                                       .fetch = fetch,
                                       .fingerprint = fingerprint,
                                       .destroy = sn_release,
                                       .sample_length = sample_length};
    if (!sn_ok(cx))
        return NULL;
    part *samples =
        sn_alloc(cx, sizeof(part) + (size_t)file->count * sizeof(sample *), destroy_part);
    if (!samples)
        return NULL;
    samples->file = sn_retain(file);
    int64_t seen[SN_MAX_CLASSES] = {0};
    uint64_t key = sn_hash_text(cx->seed, "labelled");
    for (const sample *one = file->samples; one < file->samples + file->count; one++) {
        int64_t size = file->sizes[one->label];
        int64_t place = sn_shuffled(sn_hash(key, (uint64_t)one->label), seen[one->label], size);
        seen[one->label]++;
        if ((place < held_out_of(size, share)) == held_out)
            samples->chosen[samples->count++] = one;
    }
    if (samples->count == 0)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "no label has two records, so none can be held out; give a file with "
                         "--val, or --val-fraction 0");
    if (held_out)
        announce_lone_records(cx, file);
    return sn_data_new(cx, &type, sn_retain(samples));
}
