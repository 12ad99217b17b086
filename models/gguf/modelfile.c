/* Ollama's Modelfile. Ollama has templates in Go's language, and otherwise guesses one. So the
 * model's own is given some chats, and what it writes around their words becomes a Go template. */
#include "models/gguf/gguf.h"

#include "base/utf8.h"
#include "models/lm.h"
#include "text/tokenizer.h"

#include <string.h>

#define WORDS "Wq7words7qW" /* of every message */
#define MAX_MESSAGES 3

/* What a template writes before each message's words, and after the last one's. */
typedef struct gaps {
    const char *at[MAX_MESSAGES + 1];
    bool found;
} gaps;

/* Ollama adds the start token itself. */
static const char *without_start(sn_codec codec, const char *text)
{
    if (codec.tokenizer->start_count == 0)
        return text;
    sn_span start = codec.tokenizer->tokens[codec.tokenizer->start_ids[0]].name;
    bool has_start =
        strncmp(text, sn_span_bytes(codec.tokenizer, start), (size_t)start.length) == 0;
    return has_start ? text + start.length : text;
}

/* They are not found if the template refuses these roles, or leaves a message out. */
static gaps gaps_around(sn_ctx *cx, sn_module *model, const char *const *roles)
{
    sn_codec codec = sn_lm_state(model)->codec;
    json_t *messages = sn_json_root(cx, json_array());
    for (const char *const *role = roles; *role; role++)
        sn_json_append(cx, messages, json_pack("{s:s, s:s}", "role", *role, "content", WORDS));
    sn_chat chat = {.template = codec.chat, .messages = messages};
    if (sn_dict_kind(model->config, SN_CHAT_DATE))
        chat.date = sn_dict_text(cx, model->config, SN_CHAT_DATE);
    gaps result = {0};
    if (!sn_ok(cx))
        return result;
    const char *rest = without_start(codec, sn_render_chat(cx, chat, true).text);
    if (sn_error(cx) != SN_ERR_MEMORY)
        sn_error_clear(cx);
    size_t count = json_array_size(messages);
    for (size_t i = 0; i < count; i++) {
        const char *words = strstr(rest, WORDS);
        if (!words)
            return result;
        result.at[i] = sn_format(cx, "%.*s", (int)(words - rest), rest);
        rest = words + strlen(WORDS);
    }
    result.at[count] = rest;
    result.found = !strstr(rest, WORDS);
    return result;
}

/* A string of JSON is one of Go too, and never has three quotes in a row. */
static const char *quoted(sn_ctx *cx, const char *text)
{
    json_t *string = sn_json_root(cx, sn_json_string(cx, text));
    return sn_json_line(cx, string);
}

static void put_opening(sn_ctx *cx, sn_module *model, gaps dialogue, sn_buffer *out)
{
    gaps system = gaps_around(cx, model, SN_NAMES("system", "user"));
    if (!system.found) /* then it leads the first question */
        system = (gaps){.at = {dialogue.at[0], "\n\n"}};
    sn_append(cx, out, "{{- if .System }}{{ %s }}{{ .System }}{{ %s }}\n", quoted(cx, system.at[0]),
              quoted(cx, system.at[1]));
    sn_append(cx, out, "{{- else }}{{ %s }}{{ end }}\n", quoted(cx, dialogue.at[0]));
}

static void put_template(sn_ctx *cx, sn_module *model, sn_buffer *out)
{
    sn_codec codec = sn_lm_state(model)->codec;
    gaps dialogue = {0};
    if (codec.chat && codec.tokenizer)
        dialogue = gaps_around(cx, model, SN_NAMES("user", "assistant", "user"));
    if (!dialogue.found) {
        if (codec.chat)
            sn_notice(cx, "note: the chat template has no form for Ollama, so the Modelfile passes "
                          "prompts on as they are");
        sn_append(cx, out, "TEMPLATE {{ .Prompt }}\n");
        return;
    }
    sn_append(cx, out, "TEMPLATE \"\"\"");
    put_opening(cx, model, dialogue, out);
    sn_append(cx, out,
              "{{- range $i, $message := .Messages }}\n"
              "{{- $last := eq (len (slice $.Messages $i)) 1 }}\n"
              "{{- if eq .Role \"assistant\" }}{{ .Content }}{{ if not $last }}{{ %s }}{{ end }}\n"
              "{{- else if ne .Role \"system\" }}{{ .Content }}{{ if $last }}{{ %s }}{{ else }}{{ "
              "%s }}{{ end }}\n"
              "{{- end }}\n"
              "{{- end }}\"\"\"\n",
              quoted(cx, dialogue.at[2]), quoted(cx, dialogue.at[3]), quoted(cx, dialogue.at[1]));
}

static void put_stops(sn_ctx *cx, sn_module *model, sn_buffer *out)
{
    const sn_tokenizer *tokenizer = sn_lm_state(model)->codec.tokenizer;
    const sn_tensor *ends = sn_packed(cx, sn_end_ids(cx, model->config));
    for (int64_t i = 0; tokenizer && i < sn_tensor_count(ends); i++) {
        int32_t id = ((const int32_t *)ends->data)[i];
        if (id < 0 || id >= tokenizer->size)
            continue;
        sn_span name = tokenizer->tokens[id].name;
        const char *text = sn_format(cx, "%.*s", name.length, sn_span_bytes(tokenizer, name));
        if (sn_is_utf8(text) && !strpbrk(text, "\"\r\n")) /* a Modelfile has no escapes */
            sn_append(cx, out, "PARAMETER stop \"%s\"\n", text);
    }
}

const char *sn_modelfile_text(sn_ctx *cx, sn_module *model, const char *gguf_path)
{
    const char *name = sn_base_name(gguf_path);
    if (strpbrk(name, "\"\r\n"))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "export: a Modelfile cannot name a file with a quote or a line break");
    sn_buffer *out = sn_buffer_new(cx);
    sn_append(cx, out, "FROM \"./%s\"\n", name);
    put_template(cx, model, out);
    put_stops(cx, model, out);
    return out ? out->text : "";
}
