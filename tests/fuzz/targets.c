#include "tests/fuzz/targets.h"

#include "base/file.h"
#include "base/lines.h"
#include "base/mapping.h"
#include "base/utf8.h"

#include <sennit/sennit.h>

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define GPT2 "tests/fixtures/hub/gpt2"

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

static void use_model(sn_ctx *c, sn_module *model)
{
    sn_tensor *prompt = sn_tensor_new(c, SN_I32, SN_DIMS(2), NULL);
    sn_generate(c, model, SN_TENSORS(prompt), NULL, &(sn_generate_opts){.tokens = 2});
    sn_lm_tokenizer(c, model);
}

static void run_safetensors(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    const char *path = put(c, folder, "file", bytes, count);
    sn_dict_crc32(c, sn_safetensors_read(c, path));
    if (sn_error(c) == SN_OK)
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

/* Checksums would turn nearly every mutated checkpoint away. So the input is lines of "name=value",
 * which take the place of a sound checkpoint's numbers and text. "name=[n" makes a tensor. */

static void fit(sn_ctx *c, const char *folder, const char *resume, int64_t stop)
{
    sn_module *model =
        sn_lm_new(c, &(sn_lm_opts){.layers = 1, .width = 4, .heads = 1, .seq = 8, .vocab = 4});
    sn_data *data =
        sn_data_windows(c, sn_tensor_new(c, SN_I32, SN_DIMS(9), NULL), &(sn_data_opts){.seq = 8});
    sn_trainer *t = sn_trainer_new(c, &(sn_trainer_opts){.model = model,
                                                         .optim = sn_adamw_new(c, model, NULL),
                                                         .data = data,
                                                         .val = data,
                                                         .steps = 3,
                                                         .stop_after = stop,
                                                         .resume = resume});
    sn_trainer_add(c, t, sn_validate_every_new(c, 1));
    sn_trainer_add(c, t, sn_early_stopping_new(c, NULL));
    sn_trainer_add(c, t, sn_fdiff_new(c, NULL));
    sn_trainer_add(c, t,
                   sn_model_checkpoint_new(
                       c, &(sn_model_checkpoint_opts){.dir = folder, .monitor = "val/loss"}));
    sn_trainer_add(
        c, t, sn_step_checkpoint_new(c, &(sn_step_checkpoint_opts){.dir = folder, .every = 1}));
    sn_trainer_fit(c, t);
}

static const sn_dict *sound_checkpoint(sn_ctx *c, const char *folder)
{
    const char *run = sn_path(c, folder, "sound"), *last = sn_path(c, run, "last.ckpt");
    if (!sn_exists(last))
        fit(c, run, NULL, 1);
    return sn_checkpoint_read(c, last);
}

static const char *emptied(sn_ctx *c, const char *folder)
{
    sn_make_folder(c, folder);
    for (const char *const *name = sn_list_folder(c, folder); *name; name++)
        sn_remove(c, sn_path(c, folder, *name));
    return folder;
}

static void set_line(sn_ctx *c, sn_dict *content, const char *line)
{
    const char *name = sn_format(c, "%.*s", (int)strcspn(line, "="), line),
               *value = line + strlen(name) + (strchr(line, '=') != NULL);
    int64_t integer;
    double real;
    if (*value == '[' && sn_parse_int(value + 1, &integer))
        sn_dict_set_tensor(c, content, name,
                           sn_arange(c, (sn_dtype)(integer & 7), integer >> 3 & 63));
    else if (sn_parse_int(value, &integer))
        sn_dict_set_int(c, content, name, integer);
    else if (sn_parse_real(value, &real))
        sn_dict_set_real(c, content, name, real);
    else
        sn_dict_set_text(c, content, name, value + (*value == '\''));
}

static void run_checkpoint(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    sn_dict *content = sn_dict_under(c, sound_checkpoint(c, folder), "");
    for (sn_lines lines = sn_lines_of(bytes, count); sn_next_line(&lines);)
        set_line(c, content, sn_format(c, "%.*s", (int)lines.length, lines.text));
    const char *run = emptied(c, sn_path(c, folder, "run")), *last = sn_path(c, run, "last.ckpt");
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
        if (sn_dict_kind(content, name) == SN_KIND_TEXT)
            sn_append(c, out, "%s='%s\n", name, sn_dict_text(c, content, name));
        else if (sn_dict_kind(content, name) == SN_KIND_INT)
            sn_append(c, out, "%s=%" PRId64 "\n", name, sn_dict_int(c, content, name));
        else if (sn_dict_kind(content, name) == SN_KIND_REAL)
            sn_append(c, out, "%s=%a\n", name, sn_dict_real(c, content, name));
    }
    sn_append(c, out,
              "x.config.extra.end_ids=[9\nx.config.lora.rank=1\nx.config.extra.known_ids=3\n");
}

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

static void run_hub(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    const sn_mapping *weights =
        sn_exists(sn_path(c, folder, "w")) ? NULL : sn_map_path(c, GPT2 "/model.safetensors");
    if (weights)
        put(c, folder, "w", weights->bytes, weights->size);
    for (const char *const *name =
             SN_NAMES("config.json", "generation_config.json", "model.safetensors.index.json");
         *name; name++)
        put(c, folder, *name, bytes, count);
    use_model(c, sn_lm_open(c, folder, NULL));
}

static void seed_hub(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    append_file(c, out, GPT2 "/config.json");
    while (out->length > 0 && out->text[--out->length] != '}')
        continue;
    sn_append(c, out,
              ",\"weight_map\":{\"a\":\"w\"},\"x\":[\"llama\",\"gptj\",\"rope_parameters\"]}");
}

static void run_tokenizer(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    sn_tokenizer *tokenizer = sn_tokenizer_open(c, put(c, folder, "file", bytes, count));
    if (!tokenizer) { /* the older form, in two halves */
        const char *middle = memchr(bytes, '\n', (size_t)count);
        sn_error_clear(c);
        put(c, folder, "vocab.json", bytes, middle ? middle - bytes : 0);
        put(c, folder, "merges.txt", middle, middle ? bytes + count - middle : 0);
        tokenizer = sn_tokenizer_open(c, folder);
    }
    sn_decode(c, tokenizer, sn_encode(c, tokenizer, "ab<e>a aab", 10, NULL), NULL);
}

static void seed_tokenizer(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out,
              "{\"added_tokens\":[{\"id\":5,\"content\":\"<e>\",\"special\":true}],\"pre_"
              "tokenizer\":{\"type\":\"Sequence\","
              "\"pretokenizers\":[{\"type\":\"Digits\"},{\"type\":\"ByteLevel\"}]},\"model\":{"
              "\"type\":\"BPE\",\"vocab\":\n"
              "{\"a\":0,\"b\":1,\"ab\":2,\"Ġ\":3,\"Ġa\":4},\"merges\":[\"a b\",[\"Ġ\",\"a\"]]}}");
}

static void run_text(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    (void)folder;
    sn_tokenizer *tokenizer = sn_tokenizer_open(c, GPT2);
    sn_decoder *decoder = sn_decoder_new(c, tokenizer);
    sn_tensor *ids = sn_encode(c, tokenizer, bytes, count, NULL);
    int64_t length;
    const char *text = sn_decode(c, tokenizer, ids, &length);
    if (!text || length != count || memcmp(text, bytes, (size_t)count) != 0)
        abort();
    for (int64_t i = 0; i < sn_imin(sn_tensor_count(ids), 200); i++)
        if (!sn_is_utf8(
                sn_decoder_push(c, decoder, (int32_t)sn_item(c, sn_select(c, ids, 0, i)), NULL)))
            abort();
}

static void seed_text(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out, "It's  the 12 ropes\r\n\n 日本 🙂<|endoftext|>\xff");
}

static void run_ids(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    for (const char *const *name = SN_NAMES("a.gz", "a.bin", "a.npy"); *name; name++) {
        sn_error_clear(c);
        sn_data *data = sn_data_open(c, put(c, folder, *name, bytes, count),
                                     &(sn_data_opts){.seq = 2, .vocab = 9});
        sn_data_fingerprint(c, data);
        sn_data_fetch(c, data, (int64_t[]){sn_data_length(data) - 1}, 1);
    }
}

static void seed_ids(sn_ctx *c, const char *folder, sn_buffer *out)
{
    sn_ids_write(c, sn_path(c, folder, "seed"), sn_arange(c, SN_U16, 8), NULL);
    append_file(c, out, sn_path(c, folder, "seed"));
}

/* A last line that starts with "{%" is the model's chat template. */
static void run_records(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    const char *template = memmem(bytes, (size_t)count, "\n{%", 3);
    sn_module *model = sn_lm_new(c, &(sn_lm_opts){.layers = 1, .width = 2, .heads = 1, .seq = 64});
    template = template ? template + 1 : NULL;
    if (template)
        sn_dict_set_tensor(c, sn_module_config(c, model), "extra.file.chat_template.jinja",
                           sn_tensor_new(c, SN_U8, SN_DIMS(bytes + count - template), template));
    sn_data *data = sn_records_data(
        c,
        sn_records_open(c, model,
                        put(c, folder, "file", bytes, template ? template - bytes : count), NULL),
        0, 1);
    sn_data_fetch(c, data, (int64_t[]){0, sn_data_length(data) - 1}, 2);
}

static void seed_records(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out, "%s",
              "{\"text\":\"ab\"}\n{\"prompt\":\"a\",\"completion\":\"b\"}\n{\"messages\":[{"
              "\"role\":\"user\",\"content\":\"a\"},"
              "{\"role\":\"assistant\",\"content\":\"b\"}]}\n{%for message in "
              "messages%}{{'<|im_start|>'+message['role']+'\\n'+"
              "message['content']+'<|im_end|>'+'\\n'}}{%endfor%}{%if "
              "add_generation_prompt%}{{'<|im_start|>assistant\\n'}}{%endif%}");
}

static sn_tensor *plain_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                             double *weight, sn_dict *sums)
{
    (void)state, (void)batch, (void)weight, (void)sums;
    return sn_module_param(c, model, "w");
}

static void run_template(sn_ctx *c, const char *folder, const char *bytes, int64_t count)
{
    const char *run = emptied(c, sn_path(c, folder, "run"));
    sn_module *model = sn_module_new(c, NULL, NULL, NULL, NULL);
    sn_param_new(c, model, "w", SN_SCALAR, &(sn_param_opts){.constant = -1e30});
    sn_trainer *t =
        sn_trainer_new(c, &(sn_trainer_opts){.model = model,
                                             .optim = sn_sgd_new(c, model, NULL),
                                             .data = sn_data_windows(c, sn_zeros(c, SN_DIMS(2)),
                                                                     &(sn_data_opts){.seq = 1}),
                                             .steps = 2,
                                             .loss = plain_loss});
    sn_trainer_add(
        c, t,
        sn_step_checkpoint_new(
            c, &(sn_step_checkpoint_opts){
                   .dir = run, .every = 1, .name = sn_format(c, "%.*s", (int)count, bytes)}));
    if (sn_trainer_fit(c, t) != SN_OK)
        return;
    int64_t files = 0;
    for (const char *const *name = sn_list_folder(c, run); *name; name++)
        files += sn_has_extension(*name, ".ckpt");
    if (files != 2) /* both, and in that folder */
        abort();
}

static void seed_template(sn_ctx *c, const char *folder, sn_buffer *out)
{
    (void)folder;
    sn_append(c, out, "../{step:06d}-{train/loss:.2f}{x}.ckpt.gz");
}

#define TARGET(name)                   \
    {                                  \
#name, run_##name, seed_##name \
    }

const fuzz_target *fuzz_target_at(int index)
{
    static const fuzz_target targets[] = {
        TARGET(safetensors), TARGET(checkpoint), TARGET(stacks),
        TARGET(hub),         TARGET(tokenizer),  TARGET(text),
        TARGET(ids),         TARGET(records),    TARGET(template)};
    return index < SN_LENGTH(targets) ? &targets[index] : NULL;
}

const fuzz_target *fuzz_target_named(const char *name)
{
    int index = 0;
    while (fuzz_target_at(index) && strcmp(fuzz_target_at(index)->name, name) != 0)
        index++;
    return fuzz_target_at(index);
}
