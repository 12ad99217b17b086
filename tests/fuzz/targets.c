/* The fuzz targets. Each has a function that runs on some bytes, and one that makes its seed. */
#include "tests/fuzz/targets.h"

#include "base/file.h"
#include "base/lines.h"
#include "base/mapping.h"
#include "base/utf8.h"
#include "models/records.h"

#include <sennit/sennit.h>

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define GPT2 "tests/fixtures/hub/gpt2"

/* Writes a file, and returns its path. */
static const char *put(sn_ctx *c, const char *folder, const char *name, const char *bytes,
                       int64_t count)
{
    const char *path = sn_path(c, folder, name);
    sn_remove(c, path);
    sn_file_write(c, sn_file_open(c, path, O_WRONLY | O_CREAT), bytes, count);
    return path;
}

static void append_file(sn_ctx *c, sn_buffer *out, const char *path)
{
    const sn_mapping *file = sn_map_path(c, path);
    if (file)
        sn_append_bytes(c, out, file->bytes, file->size);
}

static const char *empty_run_folder(sn_ctx *c, const char *parent)
{
    const char *folder = sn_path(c, parent, "run");
    sn_make_folder(c, folder);
    for (const char *const *name = sn_list_folder(c, folder); *name; name++)
        sn_remove(c, sn_path(c, folder, *name));
    return folder;
}

static void use_model(sn_ctx *c, sn_module *model)
{
    sn_tensor *prompt = sn_tensor_new(c, SN_I32, SN_DIMS(2), NULL);
    sn_generate(c, model, SN_TENSORS(prompt), NULL, &(sn_generate_opts){.tokens = 2});
    if (model && sn_lm_has_text(c, model))
        sn_lm_tokenizer(c, model);
}

/* safetensors: a whole file */

static void run_safetensors(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    const char *path = put(c, folder, "file", bytes, count);
    sn_dict_crc32(c, sn_safetensors_read(c, path));
    sn_checkpoint_read(c, path);
}

static void seed_safetensors(sn_ctx *c, const char *folder, sn_buffer *out)
{
    sn_dict *content = sn_dict_new(c);
    sn_dict_set_tensor(c, content, "a", sn_normal(c, SN_DIMS(2, 3), 1));
    sn_dict_set_tensor(c, content, "b", sn_arange(c, SN_U8, 3));
    sn_dict_set_text(c, content, "text", "é%");
    sn_dict_set_real(c, content, "real", 0.5);
    sn_checkpoint_write(c, sn_path(c, folder, "seed"), content);
    append_file(c, out, sn_path(c, folder, "seed"));
}

/* checkpoint: checksums would turn nearly every mutated file away. So the input is lines of
 * "name=value", which take the place of a sound checkpoint's numbers and text. "name='..." is text
 * for certain, and "name=[n" makes a tensor. */

static void fit(sn_ctx *c, const char *folder, const char *resume, int64_t stop)
{
    sn_lm_opts shape = {.layers = 1, .width = 4, .heads = 1, .seq = 8, .vocab = 4};
    sn_module *model = sn_lm_new(c, &shape);
    sn_tensor *ids = sn_tensor_new(c, SN_I32, SN_DIMS(9), NULL);
    sn_data *data = sn_data_windows(c, ids, &(sn_data_opts){.seq = 8});
    sn_trainer_opts opts = {
        .model = model,
        .optim = sn_adamw_new(c, model, NULL),
        .data = data,
        .val = data,
        .steps = 3,
        .stop_after = stop,
        .resume = resume,
    };
    sn_model_checkpoint_opts keep_best = {.dir = folder, .monitor = "val/loss"};
    sn_step_checkpoint_opts keep_each = {.dir = folder, .every = 1};
    sn_trainer *trainer = sn_trainer_new(c, &opts);
    sn_trainer_add(c, trainer, sn_validate_every_new(c, 1));
    sn_trainer_add(c, trainer, sn_early_stopping_new(c, NULL));
    sn_trainer_add(c, trainer, sn_fdiff_new(c, NULL));
    sn_trainer_add(c, trainer, sn_model_checkpoint_new(c, &keep_best));
    sn_trainer_add(c, trainer, sn_step_checkpoint_new(c, &keep_each));
    sn_trainer_fit(c, trainer);
}

static const sn_dict *sound_checkpoint(sn_ctx *c, const char *folder)
{
    const char *run = sn_path(c, folder, "sound");
    const char *last = sn_path(c, run, "last.ckpt");
    if (!sn_exists(last))
        fit(c, run, NULL, 1);
    return sn_checkpoint_read(c, last);
}

/* The low three bits of `code` are the dtype, and the next six the length. */
static sn_tensor *tensor_for(sn_ctx *c, int64_t code)
{
    sn_dtype dtype = (sn_dtype)(code & 7);
    int64_t length = (code >> 3) & 63;
    return sn_arange(c, dtype, length);
}

static void set_line(sn_ctx *c, sn_dict *content, const char *line)
{
    size_t name_length = strcspn(line, "=");
    const char *name = sn_format(c, "%.*s", (int)name_length, line);
    const char *value = line[name_length] == '=' ? line + name_length + 1 : "";
    int64_t integer;
    double real;
    if (*value == '\'')
        sn_dict_set_text(c, content, name, value + 1);
    else if (*value == '[' && sn_parse_int(value + 1, &integer))
        sn_dict_set_tensor(c, content, name, tensor_for(c, integer));
    else if (sn_parse_int(value, &integer))
        sn_dict_set_int(c, content, name, integer);
    else if (sn_parse_real(value, &real))
        sn_dict_set_real(c, content, name, real);
    else
        sn_dict_set_text(c, content, name, value);
}

static void run_checkpoint(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    sn_dict *content = sn_dict_under(c, sound_checkpoint(c, folder), "");
    sn_lines lines = sn_lines_of(bytes, count);
    while (sn_next_line(&lines))
        set_line(c, content, sn_line_text(c, &lines));

    const char *run = empty_run_folder(c, folder);
    const char *last = sn_path(c, run, "last.ckpt");
    if (sn_checkpoint_write(c, last, content) != SN_OK)
        return;
    use_model(c, sn_lm_open(c, last, NULL));
    sn_error_clear(c);
    fit(c, run, run, 2);
}

static void seed_checkpoint(sn_ctx *c, const char *folder, sn_buffer *out)
{
    const sn_dict *content = sound_checkpoint(c, folder);
    for (int64_t i = 0; i < sn_dict_count(content); i++) {
        const char *name = sn_dict_name(content, i);
        sn_kind kind = sn_dict_kind(content, name);
        if (kind == SN_KIND_TEXT)
            sn_append(c, out, "%s='%s\n", name, sn_dict_text(c, content, name));
        else if (kind == SN_KIND_INT)
            sn_append(c, out, "%s=%" PRId64 "\n", name, sn_dict_int(c, content, name));
        else if (kind == SN_KIND_REAL)
            sn_append(c, out, "%s=%a\n", name, sn_dict_real(c, content, name));
    }
    /* Names that this checkpoint lacks, for the fuzzer to work from. */
    sn_append(c, out, "x.config.extra.end_ids=[9\n");
    sn_append(c, out, "x.config.lora.rank=1\n");
    sn_append(c, out, "x.config.extra.known_ids=3\n");
}

/* stacks: an xFormers config */

static void run_stacks(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    sn_module *model = sn_transformer_open(c, NULL, NULL, put(c, folder, "file", bytes, count));
    sn_forward(c, model, sn_tensor_new(c, SN_I32, SN_DIMS(1, 3), NULL), NULL);
}

static void seed_stacks(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    append_file(c, out, "examples/configs/encoder_decoder.json");
}

/* hub: all three JSON files of a Hugging Face folder at once, beside sound weights named "w" */

static void run_hub(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    if (!sn_exists(sn_path(c, folder, "w"))) {
        const sn_mapping *weights = sn_map_path(c, GPT2 "/model.safetensors");
        if (weights)
            put(c, folder, "w", weights->bytes, weights->size);
    }
    put(c, folder, "config.json", bytes, count);
    put(c, folder, "generation_config.json", bytes, count);
    put(c, folder, "model.safetensors.index.json", bytes, count);
    use_model(c, sn_lm_open(c, folder, NULL));
}

static void seed_hub(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    append_file(c, out, GPT2 "/config.json");
    const char *closing_brace = strrchr(out->text, '}');
    if (closing_brace)
        out->length = closing_brace - out->text;
    sn_append(c, out, ",\"weight_map\":{\"a\":\"w\"}");
    sn_append(c, out, ",\"x\":[\"llama\",\"gptj\",\"rope_parameters\"]}");
}

/* labelled: a sheet of texts with labels, for a classifier with WordPiece */

static void run_labelled(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    sn_module *model = sn_lm_open(c, "tests/fixtures/encoders/distilbert", NULL);
    sn_data *data = sn_lm_data_open(c, model, put(c, folder, "file.csv", bytes, count), NULL);
    if (data)
        sn_evaluate(c, model, data, &(sn_evaluate_opts){.samples = 4});
}

static void seed_labelled(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out, "Text;text_pair;Label\r\n\"Naïve; 東京\";cats;late\r\nunaffable;;2.0\r\n");
}

/* gguf: a whole file */

static void run_gguf(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    const char *path = put(c, folder, "file.gguf", bytes, count);
    use_model(c, sn_lm_open(c, path, &(sn_lm_open_opts){.weights = SN_WEIGHTS_STORED}));
}

static void seed_gguf(sn_ctx *c, const char *folder, sn_buffer *out)
{
    sn_lm_opts shape = {
        .arch = SN_ARCH_LLAMA, .layers = 1, .width = 32, .heads = 2, .hidden = 4, .seq = 8};
    shape.head = SN_HEAD_TIED;
    const char *path = sn_path(c, folder, "seed.gguf");
    sn_lm_export(c, sn_lm_new(c, &shape), path, &(sn_export_opts){.dtype = SN_Q4_0, .force = true});
    append_file(c, out, path);
}

/* tokenizer: a tokenizer.json; or failing that, a line of vocab.json and then merges.txt */

static sn_tokenizer *open_older_form(sn_ctx *c, const char *folder, const char *bytes,
                                     int64_t count)
{
    const char *newline = memchr(bytes, '\n', (size_t)count);
    int64_t vocab_bytes = newline ? newline - bytes : count;
    put(c, folder, "vocab.json", bytes, vocab_bytes);
    put(c, folder, "merges.txt", bytes + vocab_bytes, count - vocab_bytes);
    return sn_tokenizer_open(c, folder);
}

static void run_tokenizer(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    sn_tokenizer *tokenizer = sn_tokenizer_open(c, put(c, folder, "file", bytes, count));
    if (!tokenizer) {
        sn_error_clear(c);
        tokenizer = open_older_form(c, folder, bytes, count);
    }
    const char *text = "ab<e>a aab é\u0301 12\n";
    sn_decode(c, tokenizer, sn_encode(c, tokenizer, text, (int64_t)strlen(text), NULL), NULL);
}

static void seed_tokenizer(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out,
              "{\"added_tokens\":[{\"id\":5,\"content\":\"<e>\",\"special\":true}],"
              "\"normalizer\":{\"type\":\"Sequence\",\"normalizers\":[{\"type\":\"NFKC\"},"
              "{\"type\":\"Replace\",\"pattern\":{\"Regex\":\"[^a-e ]+\"},\"content\":\"b\"}]},"
              "\"pre_tokenizer\":{\"type\":\"Sequence\","
              "\"pretokenizers\":[{\"type\":\"Digits\"},{\"type\":\"ByteLevel\"}]},"
              "\"model\":{\"type\":\"BPE\",\"vocab\":\n"
              "{\"a\":0,\"b\":1,\"ab\":2,\"Ġ\":3,\"Ġa\":4},\"unk_token\":\"a\",\"merges\":[\"a "
              "b\",[\"Ġ\",\"a\"]]}}");
}

/* text: any bytes, which must decode to themselves and stream as UTF-8 */

#define MAX_STREAMED_IDS 200

static void run_text(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    (void)folder;
    sn_tokenizer *tokenizer = sn_tokenizer_open(c, GPT2);
    sn_tensor *ids = sn_encode(c, tokenizer, bytes, count, NULL);
    int64_t length;
    const char *text = sn_decode(c, tokenizer, ids, &length);
    if (!text || length != count || memcmp(text, bytes, (size_t)count) != 0)
        abort();

    sn_decoder *decoder = sn_decoder_new(c, tokenizer);
    for (int64_t i = 0; i < sn_imin(sn_tensor_count(ids), MAX_STREAMED_IDS); i++) {
        int32_t id = (int32_t)sn_item(c, sn_select(c, ids, 0, i));
        if (!sn_is_utf8(sn_decoder_push(c, decoder, id, NULL)))
            abort();
    }
}

static void seed_text(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out, "It's  the 12 ropes\r\n\n 日本 🙂<|endoftext|>\xff");
}

/* jinja: a chat template, which gets a chat with a tool */

#define FUZZED_CHAT                                                                         \
    "[{\"role\":\"system\",\"content\":\" é \"},{\"role\":\"user\",\"content\":\"a<b>\"}," \
    "{\"role\":\"assistant\",\"content\":\"c\",\"calls\":[{\"f\":[1,2.5,null,true]}]}]"

static void check_part(sn_ctx *c, void *state, sn_tensor *ids, bool is_answer)
{
    (void)state, (void)is_answer;
    if (!ids && sn_ok(c))
        abort();
}

static void run_jinja(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    (void)folder;
    const json_t *messages = sn_json_parse(c, FUZZED_CHAT, (int64_t)strlen(FUZZED_CHAT));
    const char *source = sn_format(c, "%.*s", (int)count, bytes);
    sn_chat chat = {
        .template = sn_chat_template_new(c, source, NULL), .messages = messages, .tools = messages};
    const sn_tokenizer *tokenizer = sn_tokenizer_open(c, NULL);
    if (tokenizer)
        sn_encode_chat(c, tokenizer, chat, check_part, NULL);
}

static void seed_jinja(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(
        c, out, "%s",
        "{#- a -#}{% macro f(x, y=2) %}{{ x * y ~ '\\u00e9' }}{% endmacro %}\n"
        "{% set ns = namespace(n=0) %}{% set t %}{{ tools | tojson(indent=1) }}{% endset %}"
        "{% for m in messages[::1] if m is mapping %}{% set ns.n = ns.n + loop.index % 2 %}"
        "{{ m.role }}:{{ m['content'].split('<')[-1] | trim if not m.calls else m }}"
        "{% for k, v in m.items() %}{% if k in ('a', 'b') %}{% break %}{% elif v %}."
        "{% endif %}{% endfor %}{% endfor %}"
        "{{ f(1.5) }}{{ messages | selectattr('role', 'ne', t[:2]) | map('string') | join }}");
}

/* ids: a file of ids, under each extension in turn */

static void run_ids(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    for (const char *const *name = SN_NAMES("a.gz", "a.bin", "a.npy"); *name; name++) {
        sn_error_clear(c);
        const char *path = put(c, folder, *name, bytes, count);
        sn_data *data = sn_data_open(c, path, &(sn_data_opts){.seq = 2, .vocab = 9});
        sn_data_fingerprint(c, data);
        int64_t last = sn_data_length(data) - 1;
        sn_data_fetch(c, data, &last, 1);
    }
}

static void seed_ids(sn_ctx *c, const char *folder, sn_buffer *out)
{
    sn_ids_write(c, sn_path(c, folder, "seed"), sn_arange(c, SN_U16, 8), NULL);
    append_file(c, out, sn_path(c, folder, "seed"));
}

/* records and record_sheet: JSON or CSV, and from a line that starts with "{%" on, the model's chat
 * template. The file is read as records, and then as prompts. */

#define SEED_TEMPLATE                                                                              \
    "{%for m in messages%}{{'<s>'+m.role+'\\n'+m.content}}{{m.reasoning_content}}{{m.tool_calls}}" \
    "</s>{%endfor%}{%if add_generation_prompt%}{{'<s>assistant\\n'}}{%endif%}"

static void read_records(sn_ctx *c, const char *folder, const char *name, const char *bytes,
                         int64_t count)
{
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){.layers = 1, .width = 2, .heads = 1, .seq = 64});
    const char *border = memmem(bytes, (size_t)count, "\n{%", 3);
    int64_t record_bytes = border ? border + 1 - bytes : count;
    if (border) {
        sn_tensor *template =
            sn_tensor_new(c, SN_U8, SN_DIMS(count - record_bytes), bytes + record_bytes);
        sn_dict *config = sn_module_config(c, model);
        sn_dict_set_tensor(c, config, "extra.file.chat_template.jinja", template);
    }
    const char *path = put(c, folder, name, bytes, record_bytes);
    sn_data *data = sn_records_data(c, sn_records_open(c, model, path, NULL), 0, 1);
    const int64_t first_and_last[] = {0, sn_data_length(data) - 1};
    sn_data_fetch(c, data, first_and_last, 2);
    sn_lm_prompts_read(c, model, path, NULL);
}

static void run_records(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    read_records(c, folder, "a.json", bytes, count);
}

static void seed_records(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(
        c, out, "%s",
        "{\"text\":\"ab\",\"x\":NaN}\n"
        "[{\"prompt\":\"a\",\"completion\":{\"b\":[1.5]},\"label\":true},\n"
        "{\"instruction\":\"a\",\"input\":\"b\",\"output\":\"c\",\"history\":[[\"d\",\"e\"]]}]\n"
        "{\"prompt\":\"a\",\"chosen\":\"b\",\"rejected\":\"c\",\"system\":\"d\"}\n"
        "{\"conversations\":[{\"from\":\"human\",\"value\":\"a\"},{\"from\":\"function_call\","
        "\"value\":\"{\\\"name\\\":\\\"f\\\"}\"}],\"tools\":\"[{\\\"name\\\":\\\"f\\\"}]\"}\n"
        "{\"messages\":[{\"role\":\"user\",\"content\":\"a\"},"
        "{\"role\":\"assistant\",\"weight\":1,\"content\":"
        "[{\"type\":\"reasoning\",\"text\":\"b\"},{\"type\":\"text\",\"text\":\"c\"}]}]}"
        "\n" SEED_TEMPLATE);
}

static void run_record_sheet(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    read_records(c, folder, "a.csv", bytes, count);
}

static void seed_record_sheet(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(
        c, out, "%s",
        "\xef\xbb\xbfTitle;;\r\n\r\nInstruction; OUTPUT;input;system;label;history;messages;\r\n"
        "a;\"b \"\"c\"\"\r\nd\";e;f;TRUE\n;;\ng;h;;;false;\"[[\"\"i\"\",\"\"j\"\"]]\"\n"
        "instruction;output\n"
        ";;;;;;\"[{\"\"role\"\":\"\"user\"\",\"\"content\"\":\"\"k\"\"}]\";l\n" SEED_TEMPLATE);
}

/* sheet and array: a table, whole and by a column's name. What is read must be finite. */

static void open_table(sn_ctx *c, const char *path, const char *const *columns)
{
    sn_error_clear(c);
    const char *const *names;
    sn_tensor *table =
        sn_table_open(c, path, &(sn_table_opts){.columns = columns, .names = &names});
    if (!table)
        return;
    double zeros = sn_item(c, sn_sum(c, sn_sub(c, table, table), SN_ALL_AXES, false));
    if (sn_ok(c) && (zeros != 0 || names[sn_tensor_dim(table, 1)] != NULL))
        abort();
}

static void run_table(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    bool is_array = count > 0 && bytes[0] == '\x93';
    const char *path = put(c, folder, is_array ? "a.npy" : "a.csv", bytes, count);
    open_table(c, path, SN_NAMES("0"));
    open_table(c, path, NULL);
}

static void seed_sheet(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out,
              "\xef\xbb\xbfTitle;;\r\n\r\nday;\"a \"\"b\"\"\";c;\r\n"
              "1.2.2024;1,5;-2e3\n;;\n\"Total\nx\";1,234; 7 ;\n");
}

/* template: the pattern of checkpoints' names. Two steps must leave two files in their folder. */

static sn_tensor *weight_as_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                                 double *weight, sn_dict *sums)
{
    (void)state;
    (void)batch;
    (void)weight;
    (void)sums;
    return sn_module_param(c, model, "w");
}

static void run_template(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    const char *run = empty_run_folder(c, folder);
    sn_module *model = sn_module_new(c, NULL, NULL, NULL, NULL);
    const sn_param_opts of_many_digits = {.constant = -1e15}; /* and not yet a divergence */
    sn_param_new(c, model, "w", SN_SCALAR, &of_many_digits);
    sn_trainer_opts opts = {
        .model = model,
        .optim = sn_sgd_new(c, model, NULL),
        .data = sn_data_windows(c, sn_zeros(c, SN_DIMS(2)), &(sn_data_opts){.seq = 1}),
        .steps = 2,
        .loss = weight_as_loss,
    };
    const char *template = sn_format(c, "%.*s", (int)count, bytes);
    sn_step_checkpoint_opts keep_each = {.dir = run, .every = 1, .name = template};
    sn_trainer *trainer = sn_trainer_new(c, &opts);
    sn_trainer_add(c, trainer, sn_step_checkpoint_new(c, &keep_each));
    if (sn_trainer_fit(c, trainer) != SN_OK)
        return;

    int64_t checkpoints = 0;
    for (const char *const *name = sn_list_folder(c, run); *name; name++)
        if (sn_has_extension(*name, ".ckpt"))
            checkpoints++;
    if (checkpoints != opts.steps)
        abort();
}

static void seed_template(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out, "../{step:06d}-{train/loss:.2f}{x}.ckpt.gz");
}

static const fuzz_target targets[] = {
    {.name = "safetensors", .run = run_safetensors, .seed = seed_safetensors},
    {.name = "checkpoint", .run = run_checkpoint, .seed = seed_checkpoint},
    {.name = "stacks", .run = run_stacks, .seed = seed_stacks},
    {.name = "hub", .run = run_hub, .seed = seed_hub},
    {.name = "gguf", .run = run_gguf, .seed = seed_gguf},
    {.name = "tokenizer", .run = run_tokenizer, .seed = seed_tokenizer},
    {.name = "text", .run = run_text, .seed = seed_text},
    {.name = "jinja", .run = run_jinja, .seed = seed_jinja},
    {.name = "ids", .run = run_ids, .seed = seed_ids},
    {.name = "records", .run = run_records, .seed = seed_records},
    {.name = "record_sheet", .run = run_record_sheet, .seed = seed_record_sheet},
    {.name = "labelled", .run = run_labelled, .seed = seed_labelled},
    {.name = "sheet", .run = run_table, .seed = seed_sheet},
    {.name = "array", .run = run_table, .seed = seed_ids},
    {.name = "template", .run = run_template, .seed = seed_template},
};

const fuzz_target *fuzz_target_at(int index)
{
    return index < SN_LENGTH(targets) ? &targets[index] : NULL;
}

const fuzz_target *fuzz_target_named(const char *name)
{
    for (int i = 0; i < SN_LENGTH(targets); i++)
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    return NULL;
}
