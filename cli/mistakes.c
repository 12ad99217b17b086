/* Each record is scored alone. For a wrong one, the model gives the record's answers greedily, each
 * after the true words before it, until one differs. */
#include "cli/mistakes.h"

#include "base/temp_file.h"

#include <stdlib.h>
#include <string.h>

#define RECORDS_AT_ONCE 16
#define EXTRA_TOKENS 32 /* that the model may say, beyond twice the expected answer */

/* One record as a data source */

typedef struct one_record {
    sn_data *records;
    int64_t index;  /* among those */
    int64_t number; /* in the file */
} one_record;

static int64_t length_of_one(void *state)
{
    (void)state;
    return 1;
}

static void fetch_one(sn_ctx *cx, void *state, const int64_t *indices, int64_t count,
                      sn_dict *batch)
{
    (void)indices;
    const one_record *one = state;
    sn_dict_merge(cx, batch, "", sn_data_fetch(cx, one->records, &one->index, count));
}

static bool is_wrong(sn_ctx *cx, sn_module *model, one_record *one)
{
    static const sn_data_class type = {.length = length_of_one, .fetch = fetch_one};
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *results = sn_evaluate(cx, model, sn_data_new(cx, &type, one), NULL);
    bool wrong = number_or_nan(cx, results, "scored_records") == 1 &&
                 number_or_nan(cx, results, "exact_match") == 0;
    sn_scope_close(cx, scope);
    return wrong;
}

static int compare_numbers(const void *first, const void *second)
{
    const one_record *a = first;
    const one_record *b = second;
    return a->number < b->number ? -1 : 1;
}

static one_record *in_order_of_file(sn_ctx *cx, sn_data *records)
{
    int64_t count = sn_data_length(records);
    one_record *all = sn_array(cx, count, sizeof *all);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        sn_tensor *number = sn_dict_tensor(cx, sn_data_fetch(cx, records, &i, 1), "record");
        all[i] =
            (one_record){.records = records, .index = i, .number = (int64_t)sn_item(cx, number)};
        sn_scope_close(cx, scope);
    }
    if (sn_ok(cx))
        qsort(all, (size_t)count, sizeof *all, compare_numbers);
    return all;
}

/* Finding the wrong answer */

typedef struct mistake {
    int64_t number;
    sn_tensor *inputs, *targets; /* i32 [T] */
    int64_t start, end;          /* the targets of the answer in question */
    sn_tensor *said;
    bool is_found;
} mistake;

static bool is_scored(sn_ctx *cx, const mistake *wrong, int64_t t)
{
    return sn_item(cx, sn_select(cx, wrong->targets, 0, t)) != SN_IGNORE;
}

/* Is false if there is no other. */
static bool move_to_next_answer(sn_ctx *cx, mistake *wrong)
{
    int64_t length = sn_tensor_count(wrong->targets);
    int64_t start = wrong->end;
    while (start < length && sn_ok(cx) && !is_scored(cx, wrong, start))
        start++;
    if (start == length)
        return false;
    wrong->start = start;
    wrong->end = start;
    while (wrong->end < length && sn_ok(cx) && is_scored(cx, wrong, wrong->end))
        wrong->end++;
    return true;
}

static mistake mistake_in(sn_ctx *cx, const one_record *one)
{
    const sn_dict *batch = sn_data_fetch(cx, one->records, &one->index, 1);
    mistake wrong = {.number = one->number,
                     .inputs = sn_select(cx, sn_dict_tensor(cx, batch, "inputs"), 0, 0),
                     .targets = sn_select(cx, sn_dict_tensor(cx, batch, "targets"), 0, 0)};
    move_to_next_answer(cx, &wrong);
    return wrong;
}

static sn_tensor *prompt_of(sn_ctx *cx, const mistake *wrong)
{
    return sn_slice(cx, wrong->inputs, 0, 0, wrong->start + 1, 1);
}

static sn_tensor *expected_of(sn_ctx *cx, const mistake *wrong)
{
    return sn_slice(cx, wrong->targets, 0, wrong->start, wrong->end, 1);
}

static bool said_the_expected(sn_ctx *cx, const mistake *wrong)
{
    int64_t length = wrong->end - wrong->start;
    if (sn_tensor_count(wrong->said) < length)
        return false;
    for (int64_t t = 0; t < length; t++)
        if (sn_item(cx, sn_select(cx, wrong->said, 0, t)) !=
            sn_item(cx, sn_select(cx, wrong->targets, 0, wrong->start + t)))
            return false;
    return true;
}

/* Asks for one answer of each mistake that is not found yet. Is false if there was none. */
static bool ask_once(sn_ctx *cx, sn_module *model, mistake *mistakes, int count)
{
    mistake *asked[RECORDS_AT_ONCE];
    sn_tensor *prompts[RECORDS_AT_ONCE];
    sn_generate_opts opts = {.greedy = true};
    int rows = 0;
    for (int i = 0; i < count; i++) {
        if (mistakes[i].is_found)
            continue;
        asked[rows] = &mistakes[i];
        prompts[rows] = prompt_of(cx, &mistakes[i]);
        rows++;
        opts.tokens =
            sn_imax(opts.tokens, 2 * (mistakes[i].end - mistakes[i].start) + EXTRA_TOKENS);
    }
    sn_tensor *answers[RECORDS_AT_ONCE];
    if (rows == 0 ||
        sn_generate(cx, model, (sn_tensors){.count = rows, .at = prompts}, answers, &opts) != SN_OK)
        return false;
    for (int row = 0; row < rows; row++) {
        mistake *wrong = asked[row];
        wrong->said = answers[row];
        wrong->is_found = !said_the_expected(cx, wrong) || !move_to_next_answer(cx, wrong);
    }
    return true;
}

/* Writing */

static void put_decoded(sn_ctx *cx, json_t *line, const char *key, const sn_tokenizer *tokenizer,
                        sn_tensor *ids)
{
    int64_t count;
    const char *text = sn_decode(cx, tokenizer, ids, &count);
    if (sn_ok(cx))
        sn_json_set(cx, line, key, sn_json_bytes(cx, text, count));
}

static void write_line(sn_ctx *cx, sn_temp_file *file, const sn_tokenizer *tokenizer,
                       const mistake *wrong)
{
    json_t *line = new_result(cx);
    put_number(cx, line, "record", (double)wrong->number);
    put_decoded(cx, line, "prompt", tokenizer, prompt_of(cx, wrong));
    put_decoded(cx, line, "expected", tokenizer, expected_of(cx, wrong));
    put_decoded(cx, line, "predicted", tokenizer, wrong->said);
    const char *text = sn_format(cx, "%s\n", sn_json_printable(cx, line));
    if (file)
        sn_temp_file_write(cx, file, text, (int64_t)strlen(text));
}

int64_t write_mistakes(sn_ctx *cx, sn_module *model, sn_data *records, const char *path)
{
    sn_temp_file *file = sn_rank(cx, SN_GROUP_WORLD) == 0 ? sn_temp_file_new(cx, path) : NULL;
    const sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, model);
    one_record *all = in_order_of_file(cx, records);
    int64_t next = 0;
    int64_t total = 0;
    sn_scope scope = sn_scope_open(cx);
    while (next < sn_data_length(records) && sn_ok(cx)) {
        mistake mistakes[RECORDS_AT_ONCE];
        int count = 0;
        for (; next < sn_data_length(records) && count < RECORDS_AT_ONCE; next++)
            if (is_wrong(cx, model, &all[next]))
                mistakes[count++] = mistake_in(cx, &all[next]);
        bool has_asked = true;
        while (has_asked)
            has_asked = ask_once(cx, model, mistakes, count);
        for (int i = 0; i < count; i++)
            write_line(cx, file, tokenizer, &mistakes[i]);
        total += count;
        sn_scope_close(cx, scope);
    }
    if (file)
        sn_temp_file_commit(cx, file);
    return total;
}
