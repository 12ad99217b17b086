/* Every allocation fails in turn, once and from then on. Each time the work must end in an error,
 * leak nothing, and succeed in the same context afterwards. */
#include "tests/support/faults.h"
#include "tests/support/runs.h"

typedef struct heap {
    int64_t calls, fail_at, held;
    bool lasting;
} heap;

static void *allocate(void *state, size_t bytes, size_t alignment)
{
    heap *h = state;
    void *memory;
    h->calls++;
    if ((h->fail_at && (h->lasting ? h->calls >= h->fail_at : h->calls == h->fail_at)) ||
        posix_memalign(&memory, alignment, bytes) != 0)
        return NULL;
    h->held += (int64_t)bytes;
    return memory;
}

static void deallocate(void *state, void *memory, size_t bytes)
{
    ((heap *)state)->held -= (int64_t)bytes;
    free(memory);
}

/* Returns a number that sums up its result. */
typedef double work(sn_ctx *c, void *prepared);

static void fail_each_allocation(void *(*prepare)(sn_ctx *c), work *run)
{
    FAULTS();
    heap h = {0};
    sn_ctx *c = sn_ctx_new(&(sn_ctx_opts){.threads = 1,
                                          .allocate = allocate,
                                          .deallocate = deallocate,
                                          .allocator_state = &h,
                                          .unpooled = true});
    void *prepared = prepare ? prepare(c) : NULL;
    sn_scope scope = sn_scope_open(c), own = sn_scope_open(cx);
    double expected = run(c, prepared);
    sn_scope_close(c, scope);
    if (sn_error(c) != SN_OK || expected == 0)
        FAIL("without faults: %s", sn_error_message(c));
    int64_t held = h.held, n;
    for (int lasting = 0; lasting <= 1; lasting++) {
        for (n = 1;; n++, sn_scope_close(cx, own)) {
            h = (heap){.fail_at = n, .held = h.held, .lasting = lasting};
            double result = run(c, prepared);
            sn_scope_close(c, scope);
            if (h.calls < n && result == expected && sn_error(c) == SN_OK)
                break; /* which is the proof that the context still works */
            if (sn_error(c) != SN_ERR_MEMORY || h.calls < n || h.held != held)
                FAIL("allocation %" PRId64 " of %" PRId64 ": %" PRId64
                     " bytes leaked, and the error is \"%s\"",
                     n, h.calls, h.held - held, sn_error_message(c));
            sn_error_clear(c);
        }
        expect(n > 20);
    }
    sn_ctx_free(c);
    expect(h.held == 0);
}

#define SHAPE .layers = 1, .width = 4, .heads = 1, .seq = 8, .vocab = 128

static void *tiny(sn_ctx *c)
{
    return sn_lm_new(c, &(sn_lm_opts){SHAPE, .dropout = 0.1});
}

static double build(sn_ctx *c, void *unused)
{
    (void)unused;
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){SHAPE, .arch = SN_ARCH_GPTJ});
    sn_lora_add(c, model, &(sn_lora_opts){.rank = 1, .targets = "q"});
    sn_lora_merge(c, model);
    return sn_dict_crc32(c, sn_module_params(c, model)) + (double)sn_module_size(c, tiny(c)) +
           (double)sn_module_size(
               c, sn_transformer_parse(
                      c, NULL, NULL,
                      "[{\"block_type\":\"encoder\",\"dim_model\":2,\"multi_head_config\":{\"num_"
                      "heads\":1,\"attention\":{\"name\":\"scaled_dot_product\"}},"
                      "\"feedforward_config\":{\"name\":\"MLP\",\"activation\":\"relu\",\"hidden_"
                      "layer_multiplier\":1}}]"));
}

TEST(in_building_a_model)
{
    fail_each_allocation(NULL, build);
}

static double step_with(sn_ctx *c, sn_module *model, sn_optim *optim)
{
    sn_set_seed(c, 0);
    sn_data *data = sn_data_windows(c, sn_randint(c, SN_DIMS(17), 128), &(sn_data_opts){.seq = 8});
    sn_trainer_fit(
        c,
        sn_trainer_new(
            c,
            &(sn_trainer_opts){
                .model = model, .optim = optim, .data = data, .val = data, .steps = 1, .clip = 1}));
    return sn_dict_crc32(c, sn_module_params(c, model));
}

static double rebuilt_step(sn_ctx *c, void *unused)
{
    (void)unused;
    sn_module *model = tiny(c);
    return step_with(c, model, sn_adamw_new(c, model, NULL));
}

static double recomputed_step(sn_ctx *c, void *unused)
{
    (void)unused;
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){SHAPE, .arch = SN_ARCH_LLAMA});
    sn_module_set_memory_mode(c, model, SN_MEMORY_RECOMPUTE);
    return step_with(c, model, sn_muon_new(c, model, NULL));
}

TEST(in_a_step)
{
    fail_each_allocation(NULL, rebuilt_step);
    fail_each_allocation(NULL, recomputed_step);
}

static sn_tensor *weight_as_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                                 double *weight, sn_dict *sums)
{
    (void)state, (void)batch, (void)weight, (void)sums;
    return sn_clone(c, sn_module_param(c, model, "w"));
}

/* A run with every file that a run has, stopped and resumed. */
static double logged_run(sn_ctx *c, void *unused)
{
    (void)unused;
    const char *dir = scratch("run");
    remove_tree(dir);
    sn_module *model = sn_module_new(c, NULL, NULL, NULL, NULL);
    sn_tensor *w = sn_param_new(c, model, "w", SN_SCALAR, NULL);
    sn_data *data = sn_data_windows(c, sn_zeros(c, SN_DIMS(2)), &(sn_data_opts){.seq = 1});
    for (int64_t stop = 1; stop <= 2; stop++) {
        sn_trainer *t = sn_trainer_new(c, &(sn_trainer_opts){.model = model,
                                                             .optim = sn_sgd_new(c, model, NULL),
                                                             .data = data,
                                                             .val = data,
                                                             .steps = 2,
                                                             .loss = weight_as_loss,
                                                             .stop_after = stop,
                                                             .resume = dir});
        sn_callback *callbacks[] = {
            sn_fdiff_new(c, &(sn_fdiff_opts){.train = true}),
            sn_norm_tracker_new(c, NULL),
            sn_early_stopping_new(c, NULL),
            sn_jsonl_logger_new(c, dir),
            sn_csv_logger_new(c, dir),
            sn_tensorboard_logger_new(c, dir),
            sn_model_checkpoint_new(c,
                                    &(sn_model_checkpoint_opts){.dir = dir, .monitor = "val/loss"}),
            sn_step_checkpoint_new(c, &(sn_step_checkpoint_opts){.dir = dir, .every = 1})};
        for (int i = 0; i < SN_LENGTH(callbacks); i++)
            sn_trainer_add(c, t, callbacks[i]);
        sn_trainer_fit(c, t);
    }
    return sn_item(c, w);
}

TEST(in_logging_and_resuming)
{
    fail_each_allocation(NULL, logged_run);
}

static double save_and_load(sn_ctx *c, void *model)
{
    sn_module_save(c, model, scratch("m.ckpt.gz"));
    return sn_dict_crc32(c, sn_module_params(c, sn_lm_open(c, scratch("m.ckpt.gz"), NULL)));
}

TEST(in_a_save_and_a_load)
{
    fail_each_allocation(tiny, save_and_load);
    expect(!strstr(listing(scratch("."), ""), "draft"));
}

static void *adapted(sn_ctx *c)
{
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){SHAPE, .arch = SN_ARCH_GPT2});
    sn_lora_add(c, model, &(sn_lora_opts){.rank = 1, .targets = "v"});
    return model;
}

static double export_and_import(sn_ctx *c, void *model)
{
    remove_tree(scratch("out"));
    sn_lm_export(c, model, scratch("out"), NULL);
    sn_lm_export(c, model, scratch("out"), &(sn_export_opts){.force = true, .adapter = true});
    return sn_dict_crc32(c, sn_module_params(c, sn_lm_open(c, scratch("out"), NULL)));
}

TEST(in_an_export_and_an_import)
{
    fail_each_allocation(adapted, export_and_import);
}

static double generate(sn_ctx *c, void *model)
{
    sn_tensor *added;
    sn_set_seed(c, 0);
    sn_generate(c, model, SN_TENSORS(sn_randint(c, SN_DIMS(7), 128)), &added,
                &(sn_generate_opts){.tokens = 3, .top_k = 5, .slide = true});
    return sn_item(c, sn_l2_norm(c, sn_cast(c, added, SN_F32), SN_ALL_AXES, false)) +
           sn_dict_real(c, sn_causality_probe(c, model, &(sn_causality_opts){.length = 1}),
                        "probed");
}

TEST(in_generation_and_the_causality_probe)
{
    fail_each_allocation(tiny, generate);
}

static void *llama(sn_ctx *c)
{
    write_text("a.jsonl",
               "{\"prompt\":\"the rope\",\"completion\":\" holds\"}\n{\"text\":\"a knot\"}");
    return sn_lm_open(c, "tests/fixtures/hub/llama", NULL);
}

static double read_data(sn_ctx *c, void *model)
{
    sn_tokenizer *tokenizer = sn_lm_tokenizer(c, model);
    sn_ids_write(c, scratch("a.npy"), sn_ids_open(c, scratch("a.jsonl"), tokenizer), tokenizer);
    sn_tensor *ids = sn_cast(c, sn_ids_open(c, scratch("a.npy"), tokenizer), SN_I32);
    int64_t whole, piece;
    sn_decode(c, tokenizer, ids, &whole);
    sn_decoder_push(c, sn_decoder_new(c, tokenizer), 70, &piece);
    sn_data *data = sn_records_data(c, sn_records_open(c, model, scratch("a.jsonl"), NULL), 0, 1);
    return sn_dict_crc32(c, sn_data_fetch(c, data, (int64_t[]){0, 1}, 2)) + (double)(whole + piece);
}

TEST(in_reading_text_and_records)
{
    fail_each_allocation(llama, read_data);
}

TEST(in_making_a_context_or_its_workers)
{
    for (int64_t n = 1; n <= 6; n++) {
        heap h = {.fail_at = n, .lasting = true};
        sn_ctx *c = sn_ctx_new(&(sn_ctx_opts){.threads = 2,
                                              .allocate = allocate,
                                              .deallocate = deallocate,
                                              .allocator_state = &h,
                                              .unpooled = true});
        sn_exp(c, sn_zeros(c, SN_DIMS(100000)));
        expect(sn_error(c) == SN_ERR_MEMORY);
        sn_ctx_free(c);
        expect(h.held == 0);
    }
}
