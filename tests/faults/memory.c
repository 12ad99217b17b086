/* Every allocation fails in turn, once and from then on. Each time the work must end in an error,
 * leak nothing, and succeed in the same context afterwards. The context under test is `c`. */
#include "tests/support/faults.h"
#include "tests/support/runs.h"

typedef struct allocator {
    int64_t fail_at; /* the number of the call that fails, from 1; 0 for none */
    bool lasting;    /* so do all that follow */
    int64_t calls;
    int64_t held_bytes;
} allocator;

static bool is_due(const allocator *host)
{
    if (host->fail_at == 0)
        return false;
    return host->lasting ? host->calls >= host->fail_at : host->calls == host->fail_at;
}

static void *allocate(void *state, size_t bytes, size_t alignment)
{
    allocator *host = state;
    host->calls++;
    void *memory;
    if (is_due(host) || posix_memalign(&memory, alignment, bytes) != 0)
        return NULL;
    host->held_bytes += (int64_t)bytes;
    return memory;
}

static void deallocate(void *state, void *memory, size_t bytes)
{
    allocator *host = state;
    host->held_bytes -= (int64_t)bytes;
    free(memory);
}

static sn_ctx *context_on(allocator *host, int64_t threads)
{
    return sn_ctx_new(&(sn_ctx_opts){
        .threads = threads,
        .allocate = allocate,
        .deallocate = deallocate,
        .allocator_state = host,
        .unpooled = true,
    });
}

/* Returns a number other than 0 that sums up its result. `model` is made once, and may be NULL. */
typedef double work(sn_ctx *c, sn_module *model);

typedef struct trial {
    allocator host;
    sn_ctx *c;
    sn_module *model;
    work *run;
} trial;

/* Does the work, and releases what it made in either context. */
static double attempt(trial *test)
{
    sn_scope tested = sn_scope_open(test->c);
    sn_scope own = sn_scope_open(cx);
    test->host.calls = 0;
    double result = test->run(test->c, test->model);
    sn_scope_close(test->c, tested);
    sn_scope_close(cx, own);
    return result;
}

static void expect_status(sn_ctx *c, sn_status status)
{
    if (sn_error(c) != status)
        FAIL("%s, not %s: %s", sn_status_name(sn_error(c)), sn_status_name(status),
             sn_error_message(c));
}

/* Moves the failure later until the work ends before it, which shows that the context is sound. */
static void sweep(trial *test, double expected, bool lasting)
{
    allocator *host = &test->host;
    int64_t held_before = host->held_bytes;
    host->lasting = lasting;
    for (host->fail_at = 1;; host->fail_at++) {
        set_case_name("allocation %" PRId64 "%s", host->fail_at, lasting ? " and all after" : "");
        double result = attempt(test);
        if (host->calls < host->fail_at) {
            expect_status(test->c, SN_OK);
            expect(result == expected);
            expect(host->fail_at > 20);
            return;
        }
        expect_status(test->c, SN_ERR_MEMORY);
        expect(host->held_bytes == held_before);
        sn_error_clear(test->c);
    }
}

static void fail_each_allocation(sn_module *(*make_model)(sn_ctx *c), work *run)
{
    FAULTS(); /* none, but this skips the syncs */
    trial test = {.run = run};
    test.c = context_on(&test.host, 1);
    test.model = make_model ? make_model(test.c) : NULL;
    double expected = attempt(&test);
    expect_status(test.c, SN_OK);
    expect(expected != 0);

    sweep(&test, expected, false);
    sweep(&test, expected, true);
    sn_ctx_free(test.c);
    expect(test.host.held_bytes == 0);
}

#define SHAPE .layers = 1, .width = 4, .heads = 1, .seq = 8, .vocab = 128

static sn_module *tiny(sn_ctx *c)
{
    return sn_lm_new(c, &(sn_lm_opts){SHAPE, .dropout = 0.1});
}

static double crc_of(sn_ctx *c, sn_module *model)
{
    return sn_dict_crc32(c, sn_module_params(c, model));
}

/* Models */

static double build_and_merge_lora(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){SHAPE, .arch = SN_ARCH_GPTJ});
    sn_lora_add(c, model, &(sn_lora_opts){.rank = 1, .targets = "q"});
    sn_lora_merge(c, model);
    return crc_of(c, model);
}

TEST(in_building_a_model_and_merging_lora)
{
    fail_each_allocation(NULL, build_and_merge_lora);
}

static double build_default_model(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    return (double)sn_module_size(c, tiny(c));
}

TEST(in_building_the_default_model)
{
    fail_each_allocation(NULL, build_default_model);
}

static double build_from_config(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    const char *config =
        "[{\"block_type\":\"encoder\",\"dim_model\":2,"
        "\"multi_head_config\":{\"num_heads\":1,\"attention\":{\"name\":\"scaled_dot_product\"}},"
        "\"feedforward_config\":"
        "{\"name\":\"MLP\",\"activation\":\"relu\",\"hidden_layer_multiplier\":1}}]";
    return (double)sn_module_size(c, sn_transformer_parse(c, NULL, NULL, config));
}

TEST(in_building_a_transformer_from_its_config)
{
    fail_each_allocation(NULL, build_from_config);
}

static double convolve_and_recur(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    sn_set_seed(c, 0);
    sn_module *model = sn_module_new(c, NULL, NULL, NULL, NULL);
    sn_conv_layer_opts causal = {.in = 2, .out = 2, .kernel = 2, .causal = true};
    sn_module *conv = sn_conv_layer_new(c, model, "conv", &causal);
    sn_module *gru = sn_gru_new(c, model, "gru", &(sn_recurrent_opts){.in = 2, .hidden = 2});
    sn_recurrent_opts deep = {.in = 2, .hidden = 2, .layers = 2};
    sn_module *lstm = sn_lstm_new(c, model, "lstm", &deep);

    sn_forward_opts masked = {.mask = sn_cast(c, sn_full(c, SN_DIMS(1, 3), 1), SN_I32)};
    sn_tensor *x = sn_require_grad(c, sn_normal(c, SN_DIMS(1, 3, 2), 1), true);
    sn_tensor *y = sn_forward(c, gru, sn_forward(c, conv, x, &masked), &masked);
    sn_recurrent_state state = {0};
    sn_recurrent_forward(c, lstm, y, NULL, &state);
    sn_tensor *loss = sn_sum(c, state.c, SN_ALL_AXES, false);
    sn_backward(c, loss, &(sn_backward_opts){.retain_graph = true});
    return sn_item(c, sn_l2_norm(c, sn_tensor_grad(x), SN_ALL_AXES, false));
}

TEST(in_a_convolution_a_gru_and_an_lstm)
{
    fail_each_allocation(NULL, convolve_and_recur);
}

/* Training */

static double step_with(sn_ctx *c, sn_module *model, sn_optim *optim)
{
    sn_set_seed(c, 0);
    sn_data *data = sn_data_windows(c, sn_randint(c, SN_DIMS(17), 128), &(sn_data_opts){.seq = 8});
    sn_trainer_opts opts = {
        .model = model, .optim = optim, .data = data, .val = data, .steps = 1, .clip = 1};
    sn_trainer_fit(c, sn_trainer_new(c, &opts));
    return crc_of(c, model);
}

static double rebuilt_step(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    sn_module *model = tiny(c);
    return step_with(c, model, sn_adamw_new(c, model, NULL));
}

TEST(in_a_step_of_adamw_with_rebuilt_activations)
{
    fail_each_allocation(NULL, rebuilt_step);
}

static double streamed_step(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    sn_lm_opts gated = {SHAPE, .attention = SN_ATTENTION_GATED, .window = 2, .rank = 2};
    sn_module *model = sn_lm_new(c, &gated);
    sn_module_set_memory_mode(c, model, SN_MEMORY_STREAM);
    sn_lm_set_segment(c, model, 5);
    return step_with(c, model, sn_sgd_new(c, model, NULL));
}

TEST(in_a_streamed_step_of_gated_slots)
{
    fail_each_allocation(NULL, streamed_step);
}

static double recomputed_step(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){SHAPE, .arch = SN_ARCH_LLAMA});
    sn_module_set_memory_mode(c, model, SN_MEMORY_RECOMPUTE);
    return step_with(c, model, sn_muon_new(c, model, NULL));
}

TEST(in_a_step_of_muon_with_recomputed_activations)
{
    fail_each_allocation(NULL, recomputed_step);
}

static sn_tensor *weight_as_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                                 double *weight, sn_dict *sums)
{
    (void)state;
    (void)batch;
    (void)weight;
    (void)sums;
    return sn_clone(c, sn_module_param(c, model, "w"));
}

static void add_every_callback(sn_ctx *c, sn_trainer *trainer, const char *dir)
{
    sn_model_checkpoint_opts keep_best = {.dir = dir, .monitor = "val/loss"};
    sn_step_checkpoint_opts keep_each = {.dir = dir, .every = 1};
    sn_trainer_add(c, trainer, sn_fdiff_new(c, &(sn_fdiff_opts){.train = true}));
    sn_trainer_add(c, trainer, sn_norm_tracker_new(c, NULL));
    sn_trainer_add(c, trainer, sn_early_stopping_new(c, NULL));
    sn_trainer_add(c, trainer, sn_jsonl_logger_new(c, dir));
    sn_trainer_add(c, trainer, sn_csv_logger_new(c, dir));
    sn_trainer_add(c, trainer, sn_tensorboard_logger_new(c, dir));
    sn_trainer_add(c, trainer, sn_model_checkpoint_new(c, &keep_best));
    sn_trainer_add(c, trainer, sn_step_checkpoint_new(c, &keep_each));
}

/* A run with every file that a run has, stopped and resumed. */
static double logged_run(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    const char *dir = scratch("run");
    remove_tree(dir);
    sn_module *model = sn_module_new(c, NULL, NULL, NULL, NULL);
    sn_tensor *weight = sn_param_new(c, model, "w", SN_SCALAR, NULL);
    sn_data *data = sn_data_windows(c, sn_zeros(c, SN_DIMS(2)), &(sn_data_opts){.seq = 1});
    for (int64_t stop = 1; stop <= 2; stop++) {
        sn_trainer_opts opts = {
            .model = model,
            .optim = sn_sgd_new(c, model, NULL),
            .data = data,
            .val = data,
            .steps = 2,
            .loss = weight_as_loss,
            .stop_after = stop,
            .resume = dir,
        };
        sn_trainer *trainer = sn_trainer_new(c, &opts);
        add_every_callback(c, trainer, dir);
        sn_trainer_fit(c, trainer);
    }
    return sn_item(c, weight);
}

TEST(in_logging_and_resuming)
{
    fail_each_allocation(NULL, logged_run);
}

/* Files of weights */

static double save_and_load(sn_ctx *c, sn_module *model)
{
    sn_module_save(c, model, scratch("m.ckpt.gz"));
    return crc_of(c, sn_lm_open(c, scratch("m.ckpt.gz"), NULL));
}

TEST(in_a_save_and_a_load)
{
    fail_each_allocation(tiny, save_and_load);
    expect_text_lacks(listing(scratch("."), ""), "draft");
}

static sn_module *gpt2_with_lora(sn_ctx *c)
{
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){SHAPE, .arch = SN_ARCH_GPT2});
    sn_lora_add(c, model, &(sn_lora_opts){.rank = 1, .targets = "v"});
    return model;
}

static double export_and_import(sn_ctx *c, sn_module *model)
{
    const char *base = scratch("out"); /* fresh adapters leave it the same */
    remove_tree(scratch("out"));
    sn_lm_export(c, model, scratch("out"), NULL);
    sn_lm_export(c, model, scratch("out"), &(sn_export_opts){.force = true});
    remove_tree(scratch("adapter"));
    sn_lm_export(c, model, scratch("adapter"), &(sn_export_opts){.adapter = true, .base = base});
    return crc_of(c, sn_lm_open(c, scratch("out"), NULL));
}

TEST(in_an_export_and_an_import)
{
    fail_each_allocation(gpt2_with_lora, export_and_import);
}

/* Generation */

static double generate(sn_ctx *c, sn_module *model)
{
    sn_set_seed(c, 0);
    sn_tensor *prompt = sn_randint(c, SN_DIMS(7), 128);
    sn_generate_opts opts = {.tokens = 3, .top_k = 5, .slide = true};
    sn_tensor *added;
    sn_generate(c, model, SN_TENSORS(prompt), &added, &opts);
    return sn_item(c, sn_l2_norm(c, sn_cast(c, added, SN_F32), SN_ALL_AXES, false));
}

TEST(in_generation)
{
    fail_each_allocation(tiny, generate);
}

/* Inserts a layer, trains through the hidden states, and generates without a cache. */
static double use_inserted_layer(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    sn_set_seed(c, 0);
    sn_module *model = tiny(c);
    sn_module *layer =
        sn_linear_layer_new(c, NULL, NULL, &(sn_linear_layer_opts){.in = 4, .out = 4});
    sn_lm_insert_layer(c, model, 1, "own", layer);
    sn_tensor *states = sn_lm_hidden_states(c, model, sn_randint(c, SN_DIMS(1, 3), 128), NULL);
    sn_backward(c, sn_sum(c, states, SN_ALL_AXES, false), NULL);
    sn_generate(c, model, SN_TENSORS(sn_randint(c, SN_DIMS(2), 128)), NULL,
                &(sn_generate_opts){.tokens = 1});
    return crc_of(c, model);
}

TEST(in_a_model_with_an_inserted_layer)
{
    fail_each_allocation(NULL, use_inserted_layer);
}

static sn_module *table_of_logits(sn_ctx *c)
{
    sn_module *module = sn_embedding_layer_new(
        c, NULL, NULL, &(sn_embedding_layer_opts){.vocab = 128, .width = 128});
    sn_dict_set_int(c, sn_module_config(c, module), "seq", 8);
    return module;
}

TEST(in_generation_with_a_module_of_ones_own)
{
    fail_each_allocation(table_of_logits, generate);
}

static double probe_causality(sn_ctx *c, sn_module *model)
{
    sn_set_seed(c, 0);
    const sn_dict *results = sn_causality_probe(c, model, &(sn_causality_opts){.length = 1});
    return sn_dict_real(c, results, "probed");
}

TEST(in_the_causality_probe)
{
    fail_each_allocation(tiny, probe_causality);
}

/* Text */

static sn_tensor *detached_mean(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)state, (void)self, (void)opts;
    return sn_add(c, x, sn_detach(c, sn_mean(c, x, SN_DIMS(1), true)));
}

static sn_module *leaky_model_of_ids(sn_ctx *c)
{
    sn_module *model = sn_sequential_new(c, NULL, NULL);
    sn_embedding_layer_new(c, model, "tokens", &(sn_embedding_layer_opts){.vocab = 5, .width = 2});
    sn_module_new(c, model, "mean", &(sn_module_class){.forward = detached_mean}, NULL);
    return model;
}

static double locate_leak(sn_ctx *c, sn_module *model)
{
    const sn_dict *result =
        sn_causality_probe(c, model, &(sn_causality_opts){.vocab = 5, .length = 3});
    const char *message = sn_dict_text(c, result, "message");
    return message ? (double)strlen(message) : 0;
}

TEST(in_finding_and_locating_a_leak)
{
    fail_each_allocation(leaky_model_of_ids, locate_leak);
}

static sn_module *llama(sn_ctx *c)
{
    return sn_lm_open(c, "tests/fixtures/hub/llama", NULL);
}

static double tokenize_and_decode(sn_ctx *c, sn_module *model)
{
    sn_tokenizer *tokenizer = sn_lm_tokenizer(c, model);
    sn_ids_write(c, scratch("a.npy"), sn_ids_open(c, scratch("a.txt"), tokenizer), tokenizer);
    sn_tensor *ids = sn_cast(c, sn_ids_open(c, scratch("a.npy"), tokenizer), SN_I32);
    int64_t decoded_bytes;
    int64_t streamed_bytes;
    sn_decode(c, tokenizer, ids, &decoded_bytes);
    sn_decoder_push(c, sn_decoder_new(c, tokenizer), 70, &streamed_bytes);
    return (double)(decoded_bytes + streamed_bytes);
}

TEST(in_tokenizing_and_decoding)
{
    write_corpus("a.txt", 60);
    fail_each_allocation(llama, tokenize_and_decode);
}

static double open_other_tokenizers(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    int64_t older_size = sn_tokenizer_size(sn_tokenizer_open(c, scratch(".")));
    return (double)(older_size + sn_tokenizer_size(sn_tokenizer_open(c, NULL)));
}

TEST(in_opening_a_tokenizer_of_the_older_form_or_of_bytes)
{
    write_text("vocab.json", "{\"a\":0,\"b\":1,\"ab\":2,\"<|endoftext|>\":3}");
    write_text("merges.txt", "#version: 0.2\na b\n");
    fail_each_allocation(NULL, open_other_tokenizers);
}

static double read_records(sn_ctx *c, sn_module *model)
{
    sn_records *records = sn_records_open(c, model, scratch("a.jsonl"), NULL);
    const int64_t both[] = {0, 1};
    return sn_dict_crc32(c, sn_data_fetch(c, sn_records_data(c, records, 0, 1), both, 2));
}

TEST(in_reading_records)
{
    write_text("a.jsonl",
               "{\"prompt\":\"the rope\",\"completion\":\" holds\"}\n{\"text\":\"a knot\"}");
    fail_each_allocation(llama, read_records);
}

static double read_tables(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    const char *const *names;
    sn_table_opts all = {.names = &names};
    sn_table_opts one = {.columns = SN_NAMES("B")};
    sn_dict *tables = sn_dict_new(c);
    sn_dict_set_tensor(c, tables, "all", sn_table_open(c, scratch("a.csv"), &all));
    sn_dict_set_tensor(c, tables, "one", sn_table_open(c, scratch("a.csv"), &one));
    sn_dict_set_tensor(c, tables, "array", sn_table_open(c, scratch("a.npy"), &all));
    return sn_dict_crc32(c, tables);
}

TEST(in_reading_tables)
{
    write_text("a.csv",
               "Title\nday;a;b\nMon;1,5;2\n\n\"a label that outgrows the first buffer\";3;4\n");
    sn_ids_write(cx, scratch("a.npy"), IDS(1, 2), NULL);
    fail_each_allocation(NULL, read_tables);
}

static double differentiate_small_ops(sn_ctx *c, sn_module *unused)
{
    (void)unused;
    sn_tensor *x = sn_require_grad(c, sn_reshape(c, sn_arange(c, SN_F32, 6), SN_DIMS(2, 3)), true);
    sn_tensor *y = sn_flip(c, sn_pad(c, sn_softplus(c, sn_sin(c, x)), 0, 1, 0, 1), 1);
    sn_tensor *sums =
        sn_logsumexp(c, sn_causal_mask(c, sn_transpose(c, y, 0, 1)), SN_DIMS(1), false);
    sn_tensor *least = sn_min(c, sn_log_sigmoid(c, sn_cos(c, y)), SN_DIMS(0), false);
    sn_tensor *losses[] = {
        sn_mse_loss(c, sums, least, NULL),
        sn_huber_loss(c, sums, least, 1, NULL),
        sn_binary_cross_entropy(c, sums, sn_exp(c, least), NULL),
    };
    sn_backward(c, sn_add(c, sn_add(c, losses[0], losses[1]), losses[2]), NULL);
    return sn_item(c, sn_l2_norm(c, sn_tensor_grad(x), SN_ALL_AXES, false));
}

TEST(in_the_small_ops_and_their_gradients)
{
    fail_each_allocation(NULL, differentiate_small_ops);
}

TEST(in_making_a_context_or_its_workers)
{
    for (int64_t call = 1; call <= 6; call++) {
        set_case_name("allocation %" PRId64, call);
        allocator host = {.fail_at = call, .lasting = true};
        sn_ctx *c = context_on(&host, 2);
        sn_exp(c, sn_zeros(c, SN_DIMS(100000)));
        expect_status(c, SN_ERR_MEMORY);
        sn_ctx_free(c);
        expect(host.held_bytes == 0);
    }
}
