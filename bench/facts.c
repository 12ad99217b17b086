/* Writing the records of the recall benchmark. */
#include "bench/facts.h"

#include "base/hash.h"
#include "base/json.h"
#include "base/shuffle.h"
#include "base/temp_file.h"

#include <stdlib.h>
#include <string.h>

#define PASSKEYS 10000
#define DIGITS 10
#define BYTES_PER_DECOY 50
#define PREAMBLE " The key is "
#define NEAR_MISSES 3

typedef struct dice {
    uint64_t key, thrown;
} dice;

static int64_t draw_below(dice *random, int64_t limit)
{
    random->thrown++;
    return (int64_t)(sn_hash(random->key, random->thrown) % (uint64_t)limit);
}

typedef struct quiz {
    const char *facts[MAX_PAIRS];
    int64_t fact_count;
    const char *question, *answer;
} quiz;

/* A run of the preamble's bytes, or else one visible character. Prose has both, but so rarely that
 * training on it alone would not show that they are no key. */
static const char *near_miss(sn_ctx *cx, dice *random)
{
    if (draw_below(random, 2 * (int64_t)NEAR_MISSES) != 0)
        return sn_format(cx, "%c", '!' + (int)draw_below(random, '~' - '!' + 1));
    int64_t length = (int64_t)strlen(PREAMBLE);
    int64_t first = draw_below(random, length);
    int64_t count = 1 + draw_below(random, length - first);
    return sn_format(cx, "%.*s", (int)count, &PREAMBLE[first]);
}

static quiz passkey_quiz(sn_ctx *cx, dice *random, bool has_decoys)
{
    const char *key = sn_format(cx, "%04" PRId64, draw_below(random, PASSKEYS));
    quiz result = {
        .fact_count = has_decoys ? 1 + NEAR_MISSES : 1, .question = "\nThe key is ", .answer = key};
    int64_t place_of_key = draw_below(random, result.fact_count);
    for (int64_t i = 0; i < result.fact_count; i++)
        result.facts[i] =
            i == place_of_key ? sn_format(cx, PREAMBLE "%s. ", key) : near_miss(cx, random);
    return result;
}

static quiz pairs_quiz(sn_ctx *cx, dice *random, int64_t pairs)
{
    quiz result = {.fact_count = pairs, .question = "", .answer = ""};
    uint64_t order_of_letters = (uint64_t)draw_below(random, INT64_MAX);
    int64_t asked = draw_below(random, pairs);
    for (int64_t i = 0; i < pairs; i++) {
        int letter = 'A' + (int)sn_shuffled(order_of_letters, i, MAX_PAIRS);
        int digit = '0' + (int)draw_below(random, DIGITS);
        result.facts[i] = sn_format(cx, "#%c%c", letter, digit);
        if (i == asked) {
            result.question = sn_format(cx, "@%c", letter);
            result.answer = sn_format(cx, "%c", digit);
        }
    }
    return result;
}

typedef struct filler {
    const sn_mapping *prose;
    bool has_decoys;
} filler;

static void append_prose(sn_ctx *cx, sn_buffer *text, dice *random, filler fill, int64_t from,
                         int64_t to)
{
    for (int64_t at = from; at < to; at++) {
        unsigned char byte = (unsigned char)fill.prose->bytes[at % fill.prose->size];
        if (byte == 0 || byte > '~' || byte == '#' || byte == '@')
            byte = ' ';
        if (fill.has_decoys && draw_below(random, BYTES_PER_DECOY) == 0)
            byte = (unsigned char)('0' + draw_below(random, DIGITS));
        sn_append_bytes(cx, text, &byte, 1);
    }
}

static int compare_places(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    if (a == b)
        return 0;
    return a < b ? -1 : 1;
}

static const char *prompt_of(sn_ctx *cx, dice *random, filler fill, const quiz *test,
                             int64_t length)
{
    int64_t prose_length = length - (int64_t)(strlen(test->question) + strlen(test->answer));
    for (int64_t i = 0; i < test->fact_count; i++)
        prose_length -= (int64_t)strlen(test->facts[i]);
    int64_t start = draw_below(random, fill.prose->size);
    int64_t places[MAX_PAIRS];
    for (int64_t i = 0; i < test->fact_count; i++)
        places[i] = start + draw_below(random, prose_length + 1);
    qsort(places, (size_t)test->fact_count, sizeof *places, compare_places);

    sn_buffer *text = sn_buffer_new(cx);
    int64_t at = start;
    for (int64_t i = 0; i < test->fact_count; i++) {
        append_prose(cx, text, random, fill, at, places[i]);
        sn_append(cx, text, "%s", test->facts[i]);
        at = places[i];
    }
    append_prose(cx, text, random, fill, at, start + prose_length);
    sn_append(cx, text, "%s", test->question);
    return text ? text->text : "";
}

static const char *next_line(sn_ctx *cx, dice *random, const sn_mapping *prose, fact_records plan)
{
    int64_t pairs = plan.fewest_pairs + draw_below(random, plan.most_pairs - plan.fewest_pairs + 1);
    quiz test =
        pairs == 0 ? passkey_quiz(cx, random, plan.has_decoys) : pairs_quiz(cx, random, pairs);
    filler fill = {.prose = prose, .has_decoys = plan.has_decoys};
    const char *prompt = prompt_of(cx, random, fill, &test, plan.length);
    json_t *record = sn_json_root(cx, json_object());
    sn_json_set(cx, record, "prompt", sn_json_string(cx, prompt));
    sn_json_set(cx, record, "completion", sn_json_string(cx, test.answer));
    return sn_format(cx, "%s\n", sn_json_line(cx, record));
}

void write_fact_records(sn_ctx *cx, const char *path, const sn_mapping *prose, fact_records plan)
{
    dice random = {.key = plan.seed};
    sn_temp_file *file = sn_temp_file_new(cx, path);
    for (int64_t i = 0; i < plan.count && sn_ok(cx); i++) {
        sn_scope scope = sn_scope_open(cx);
        const char *line = next_line(cx, &random, prose, plan);
        sn_temp_file_write(cx, file, line, (int64_t)strlen(line));
        sn_scope_close(cx, scope);
    }
    sn_temp_file_commit(cx, file);
}
