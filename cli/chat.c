/* `sennit chat`: a conversation, with a turn for each line of stdin. */
#include "base/answer_length.h"
#include "base/lines.h"
#include "base/utf8.h"
#include "cli/sampling.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct chat_options {
    const char *system, *base, *chat_template;
    sampling_options sampling;
    sn_weights weights;
} chat_options;

#define OPTIONS chat_options
static const flag flags[] = {
    GROUP("conversation"),
    FLAG("system", system, TEXT, "TEXT", "the system message; default: the model's"),
    FLAG("tokens", sampling.tokens, POSITIVE, "N", "the most tokens of an answer; default 1024"),
    GROUP("model"),
    BASE_FLAG(base),
    READ_WEIGHTS_FLAG,
    TEMPLATE_FLAG(chat_template),
    GROUP("sampling, by default as the model's generation_config.json says"),
    SAMPLING_FLAGS,
    {0},
};

typedef struct session {
    const args *call;
    sn_module *model;
    sn_conversation *talk;
    sn_generate_opts opts;
    bool is_interactive;
    int64_t tokens; /* of the present answer */
} session;

/* In a terminal, Ctrl-C ends an answer and not the conversation. */
static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
    (void)number;
    interrupted = 1;
}

static bool on_token(sn_ctx *cx, void *state, int64_t row, int32_t id)
{
    (void)cx;
    (void)row;
    (void)id;
    session *chat = state;
    chat->tokens++;
    return !interrupted;
}

static bool on_text(sn_ctx *cx, void *state, int64_t row, const char *text, int64_t count)
{
    (void)row;
    const session *chat = state;
    return chat->call->json || print_words(cx, text, count);
}

static void take_turn(sn_ctx *cx, session *chat, const char *line)
{
    chat->tokens = 0;
    interrupted = 0;
    if (chat->is_interactive)
        signal(SIGINT, interrupt);
    const char *answer = sn_conversation_say(cx, chat->talk, line, &chat->opts);
    if (chat->is_interactive)
        signal(SIGINT, SIG_DFL);
    if (!sn_ok(cx))
        return;

    if (chat->call->json) {
        json_t *result = new_result(cx);
        put_text(cx, result, "text", answer);
        put_number(cx, result, "tokens", (double)chat->tokens);
        print_json(cx, result);
    } else {
        fputs(chat->is_interactive ? "\n\n" : "\n", stdout);
    }
    fflush(stdout);
    if (chat->tokens == chat->opts.tokens)
        sn_notice(cx, "the answer reached %s; --tokens allows more",
                  sn_counted(cx, chat->tokens, "token"));
}

/* The next line without its end, in the current scope; or NULL if there is none. */
static const char *read_line(sn_ctx *cx, int64_t number)
{
    char *bytes = NULL;
    size_t room = 0;
    ssize_t count = getline(&bytes, &room, stdin);
    const char *text = NULL;
    if (count > 0 && sn_utf8_span(bytes, count) < count) {
        sn_refuse_encoding(cx, number);
    } else if (count > 0) {
        sn_lines lines = sn_lines_of(bytes, count);
        text = sn_next_line(&lines) && !sn_line_is_blank(&lines) ? sn_line_text(cx, &lines) : "";
    }
    free(bytes);
    return text;
}

static void start_over(sn_ctx *cx, session *chat)
{
    const chat_options *options = chat->call->options;
    SN_HOLD(chat->talk, sn_conversation_new(cx, chat->model, options->system));
}

/* A person can try again after a message that was too long, and a script must know. */
static void forgive_error(sn_ctx *cx, const session *chat)
{
    if (!chat->is_interactive || sn_error(cx) != SN_ERR_SHAPE)
        return;
    fprintf(stderr, "sennit: %s\n", sn_error_message(cx));
    sn_error_clear(cx);
}

static void converse(sn_ctx *cx, session *chat)
{
    if (chat->is_interactive)
        fputs("Ctrl-C ends an answer, /new starts over, and Ctrl-D or /exit leaves.\n\n", stderr);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t number = 1; sn_ok(cx) && !ferror(stdout); number++) {
        if (chat->is_interactive)
            fputs("> ", stderr);
        const char *line = read_line(cx, number);
        if (!line || (chat->is_interactive && strcmp(line, "/exit") == 0))
            break;
        if (chat->is_interactive && strcmp(line, "/new") == 0)
            start_over(cx, chat);
        else if (*line != '\0')
            take_turn(cx, chat, line);
        forgive_error(cx, chat);
        sn_scope_close(cx, scope);
    }
    if (chat->is_interactive && feof(stdin))
        fputc('\n', stderr);
}

static int run(sn_ctx *cx, args *call)
{
    const chat_options *options = call->options;
    check_sampling_flags(cx, call, &options->sampling);
    sn_lm_open_opts how = {.base = options->base,
                           .weights = options->weights,
                           .chat_template = options->chat_template};
    sn_module *model = open_model(cx, call, how, 0);
    if (!model)
        return EXIT_FAILED;
    session chat = {
        .call = call,
        .model = model,
        .opts = sampling_opts(cx, &options->sampling, model, true, SN_DEFAULT_ANSWER_TOKENS),
        .is_interactive = isatty(STDIN_FILENO) && !call->json};
    chat.opts.on_token = on_token;
    chat.opts.on_text = on_text;
    chat.opts.state = &chat;
    start_over(cx, &chat);
    sn_error_within(cx, call->operands[0]);
    if (sn_ok(cx)) {
        announce_other_style(cx, model, true);
        converse(cx, &chat);
    }
    sn_release(chat.talk);
    return 0;
}

const command chat_command = {
    .name = "chat",
    .operands = "MODEL",
    .summary = "Talk to a model, a turn for each line.",
    .example = "sennit chat run --system 'Be brief.'",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(chat_options),
    .run = run,
};
