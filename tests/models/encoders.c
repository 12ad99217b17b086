/* Encoders and classifiers, against what transformers computes with tests/fixtures/encoders. */
#include "models/formats/hub.h"

#include "models/classifier.h"
#include "models/families/family.h"
#include "text/tokenizer.h"

#include "tests/support/rows.h"

#include <pthread.h>

#define TEXTS 3

static const char *const firsts[TEXTS] = {
    "Unaffable naïve cats!", "東京 run", "The cats are running,\tand they're\u00a0un\u200baffable"};
static const char *const seconds[TEXTS] = {"They run.", "a", "Qq the cat runs, runs and runs"};
static const sn_texts pairs = {.count = TEXTS, .at = firsts, .pairs = seconds};

static const char *fixture(const char *name, const char *file)
{
    return sn_format(cx, "tests/fixtures/encoders/%s/%s", name, file);
}

static sn_module *open_fixture(const char *name)
{
    return sn_lm_open(cx, fixture(name, ""), NULL);
}

static sn_tensor *expected(const char *name, const char *key)
{
    return sn_dict_tensor(cx, sn_safetensors_read(cx, fixture(name, "expected.safetensors")), key);
}

static sn_tensor *logits_of(sn_module *model, sn_tensor *ids, sn_tensor *mask, sn_tensor *segments)
{
    sn_forward_opts opts = {.mask = mask, .extras = sn_dict_new(cx)};
    sn_dict_set_tensor(cx, opts.extras, SN_TOKEN_TYPES, segments);
    return sn_forward(cx, model, ids, &opts);
}

static sn_tensor *fixture_logits(sn_module *model, const char *name)
{
    return logits_of(model, expected(name, "ids"), expected(name, "mask"),
                     expected(name, "segments"));
}

static const struct {
    const char *name;
} classifiers[] = {{"bert"}, {"distilbert"}, {"llama"}};

TEST_ROWS(word_pieces_and_their_frame_are_those_of_the_tokenizers_library, classifiers)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, fixture(row->name, ""));
    for (int i = 0; i < TEXTS; i++) {
        sn_framed ours = sn_encode_framed(cx, tokenizer, firsts[i], seconds[i], 20);
        const double *ids = values_of(sn_select(cx, expected(row->name, "ids"), 0, i));
        const double *mask = values_of(sn_select(cx, expected(row->name, "mask"), 0, i));
        const double *segments = values_of(sn_select(cx, expected(row->name, "segments"), 0, i));
        expect(ours.was_cut == (i == 2));
        expect(ours.count == 20 || mask[ours.count] == 0);
        for (int64_t t = 0; t < ours.count; t++) {
            expect(ours.ids[t] == ids[t]);
            expect((t >= ours.first_segment) == (segments[t] == 1));
        }
    }
}

TEST(word_pieces_decode_to_words)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, fixture("bert", ""));
    sn_tensor *ids = sn_encode(cx, tokenizer, firsts[0], (int64_t)strlen(firsts[0]), NULL);
    expect_text_is(sn_decode(cx, tokenizer, ids, NULL), "unaffable naive cats!");
}

TEST(the_name_of_a_special_token_in_a_text_is_that_token_as_in_transformers)
{
    const int32_t separator = 3;
    sn_framed framed =
        sn_encode_framed(cx, sn_tokenizer_open(cx, fixture("bert", "")), "[SEP]", NULL, 20);
    expect(framed.count == 3);
    expect(framed.ids[1] == separator);
}

TEST_ROWS(a_classifier_gives_the_logits_and_the_gradients_of_transformers, classifiers)
{
    sn_module *model = open_fixture(row->name);
    sn_tensor *logits = fixture_logits(model, row->name);
    expect_close(logits, expected(row->name, "logits"), 1e-5, 0);

    sn_backward(cx, sn_cross_entropy(cx, logits, IDS(2, 0, 1), NULL), NULL);
    const sn_dict *grads = take_gradients(model);
    sn_arch arch = sn_arch_named(cx, row->name);
    sn_hub_layout layout = {.family = sn_family_of(arch)->hub,
                            .spec = sn_lm_state(model)->spec,
                            .params = sn_module_params(cx, model)};
    expect(sn_dict_count(grads) == sn_dict_count(layout.params));
    for (int64_t i = 0; i < sn_dict_count(grads); i++) {
        const char *path = sn_dict_name(grads, i);
        set_case_name("%s", path);
        const char *their_name = sn_format(cx, "grad.%s", sn_hub_place(cx, &layout, path).name);
        sn_tensor *theirs = expected(row->name, their_name);
        expect(largest(theirs) > 1e-6 || sn_ends_with(path, "attn.k.bias"));
        expect_close(sn_dict_tensor_at(grads, i), theirs, 1e-4, 1e-7);
    }
}

TEST_ROWS(classifying_texts_gives_the_softmax_of_those_logits, classifiers)
{
    int64_t cut = 0;
    sn_tensor *ours =
        sn_classify(cx, open_fixture(row->name), pairs, &(sn_texts_opts){.cut = &cut});
    expect_close(ours, sn_softmax(cx, expected(row->name, "logits"), 1), 1e-5, 0);
    expect(cut == 1);
}

TEST_ROWS(padding_changes_no_result, classifiers)
{
    const int64_t length = 7;
    sn_module *model = open_fixture(row->name);
    sn_tensor *ids = sn_slice(cx, expected(row->name, "ids"), 0, 1, 2, 1);
    sn_tensor *segments = sn_slice(cx, expected(row->name, "segments"), 0, 1, 2, 1);
    sn_tensor *alone = logits_of(model, sn_slice(cx, ids, 1, 0, length, 1), NULL,
                                 sn_slice(cx, segments, 1, 0, length, 1));
    expect_close(alone, sn_slice(cx, fixture_logits(model, row->name), 0, 1, 2, 1), 1e-6, 0);
}

TEST_ROWS(an_export_has_the_labels_and_the_logits, classifiers)
{
    sn_module *model = open_fixture(row->name);
    sn_lm_export(cx, model, scratch("out"), NULL);
    sn_module *read = sn_lm_open(cx, scratch("out"), NULL);
    expect_text_is(sn_lm_labels(cx, read)[2], "wrong item");
    expect_same(fixture_logits(read, row->name), fixture_logits(model, row->name));
    expect_text(read_file(scratch("out/config.json"))->text, "ForSequenceClassification");
}

TEST(embeddings_are_pooled_and_scaled_as_the_folder_says)
{
    sn_tensor *ours = sn_embed(cx, open_fixture("sentences"), pairs, NULL);
    expect_close(ours, expected("sentences", "embeddings"), 1e-5, 0);
}

static const char *folder_with(const char *file, const char *text)
{
    sn_lm_export(cx, open_fixture("sentences"), scratch("model"), &(sn_export_opts){.force = true});
    write_text("model/modules.json", "[{\"path\": \"pool\", \"type\": \"models.Pooling\"}]");
    sn_make_folder(cx, scratch("model/pool"));
    write_text("model/pool/config.json", "{}");
    write_text(file, text);
    return scratch("model");
}

TEST(each_pooling_takes_its_own_states)
{
    const sn_texts one = {.count = 1, .at = firsts};
    sn_module *encoder = open_fixture("sentences");
    sn_framed framed = sn_encode_framed(cx, sn_lm_tokenizer(cx, encoder), firsts[0], NULL, 20);
    sn_tensor *ids = sn_tensor_new(cx, SN_I32, SN_DIMS(1, framed.count), framed.ids);
    sn_tensor *states = sn_forward(cx, encoder, ids, NULL);
    const struct {
        const char *mode;
        sn_tensor *vector;
    } cases[] = {{"cls_token", sn_select(cx, states, 1, 0)},
                 {"lasttoken", sn_select(cx, states, 1, -1)},
                 {"max_tokens", sn_max(cx, states, SN_DIMS(1), false)},
                 {"mean_tokens", sn_mean(cx, states, SN_DIMS(1), false)}};
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].mode);
        const char *config = sn_format(cx, "{\"pooling_mode_%s\": true}", cases[i].mode);
        sn_module *model = sn_lm_open(cx, folder_with("model/pool/config.json", config), NULL);
        expect_close(sn_embed(cx, model, one, NULL), cases[i].vector, 1e-5, 0);
    }
}

TEST(a_module_that_is_not_applied_is_named)
{
    const char *folder = folder_with("model/modules.json", "[{\"type\": \"models.Dense\"}]");
    sn_embed(cx, sn_lm_open(cx, folder, NULL), pairs, NULL);
    expect_error(SN_ERR_UNSUPPORTED, "models.Dense");
}

TEST(a_model_is_refused_for_a_task_that_is_not_its_own)
{
    sn_classify(cx, open_fixture("sentences"), pairs, NULL);
    expect_error(SN_ERR_STATE, "--task classify");
    sn_generate(cx, open_fixture("llama"), SN_TENSORS(IDS(1)), NULL,
                &(sn_generate_opts){.tokens = 1});
    expect_error(SN_ERR_STATE, "a classifier");
    sn_lm_loss(cx, open_fixture("sentences"), SHAPED(IDS(1), 1, 1), SHAPED(IDS(1), 1, 1));
    expect_error(SN_ERR_STATE, "an encoder");
    expect(!sn_lm_labels(cx, open_fixture("sentences")));
}

TEST(dropout_on_packed_texts_is_that_of_padded_ones)
{
    sn_module *model = open_fixture("sentences");
    sn_forward_opts opts = {.mask = expected("sentences", "mask")};
    sn_set_training(cx, true);
    sn_set_seed(cx, 1);
    sn_tensor *padded =
        sn_select(cx, sn_forward(cx, model, expected("sentences", "ids"), &opts), 1, 0);
    sn_set_seed(cx, 1);
    sn_tensor *packed = sn_pooled_states(cx, sn_lm_state(model), expected("sentences", "ids"),
                                         &opts, SN_POOL_FIRST);
    expect_close(packed, padded, 1e-5, 0);
}

typedef struct worker {
    pthread_t thread;
    sn_module *model;
    float probabilities[TEXTS * 3];
    sn_status status;
} worker;

static void *classify_often(void *argument)
{
    worker *self = argument;
    sn_ctx *own = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    for (int round = 0; round < 20; round++) {
        sn_tensor *result = sn_classify(own, self->model, pairs, NULL);
        sn_tensor_read(own, result, SN_F32, self->probabilities, SN_LENGTH(self->probabilities));
    }
    self->status = sn_error(own);
    sn_ctx_free(own);
    return NULL;
}

TEST(several_threads_share_one_model)
{
    sn_module *model = open_fixture("bert");
    worker workers[3];
    for (int i = 0; i < SN_LENGTH(workers); i++) {
        workers[i] = (worker){.model = model};
        expect(pthread_create(&workers[i].thread, NULL, classify_often, &workers[i]) == 0);
    }
    for (int i = 0; i < SN_LENGTH(workers); i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < SN_LENGTH(workers); i++) {
        expect(workers[i].status == SN_OK);
        expect_same(sn_tensor_new(cx, SN_F32, SN_DIMS(TEXTS, 3), workers[i].probabilities),
                    sn_classify(cx, model, pairs, NULL));
    }
}
