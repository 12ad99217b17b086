/* `sennit chat` through a pipe and on a terminal, and the example that does the same. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define TEMPLATE                                                                   \
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|im_end|>{% endfor %}" \
    "{% if add_generation_prompt %}a:{% endif %}"
#define TOO_LONG "X X X X X X X X X X X X X X X X X X X X X X X X X X X X X X X X X X X X"

/* The model answers X with 1, Y with 22, and ? with its last answer, or with 0 if it gave none.
 * Under the system message S it answers X with 3. To Z it says 4 without end. */
static const char lessons[] = "system,history,instruction,output\n"
                              ",,?,0\n"
                              "S,,X,3\n"
                              ",,Z,4444444444444444444444444444444444444444\n"
                              ",\"[[\"\"X\"\",\"\"1\"\"]]\",?,1\n"
                              ",\"[[\"\"Y\"\",\"\"22\"\"]]\",?,22\n";

/* Makes @model, a link to a run that is trained once. */
static void link_model(void)
{
    const char *run = shared_scratch("run");
    expect(symlink(run, scratch("model")) == 0);
    if (sn_exists(run))
        return;
    sn_make_folder(cx, run);
    write_text("chat.jinja", TEMPLATE);
    write_text("lessons.csv", lessons);
    expect_exit(
        sennit("train @lessons.csv --init tests/fixtures/hub/llama --out @model --quiet "
               "--chat-template @chat.jinja --val-fraction 0 --batch 5 --steps 200 --lr 0.01"),
        0);
}

/* A pipe */

static outcome chat(const char *flags, const char *input)
{
    link_model();
    return run_with_input("sennit", sn_format(cx, "chat @model %s", flags ? flags : ""), input);
}

static const struct {
    const char *name, *flags, *input, *output, *notice;
} scripts[] = {
    {.name = "a first turn", .input = "?\n", .output = "0\n"},
    {.name = "a turn that refers to X", .input = "X\n?\n", .output = "1\n1\n"},
    {.name = "a turn that refers to Y", .input = "Y\n?\n", .output = "22\n22\n"},
    {.name = "blank lines, CRLF and no last newline",
     .input = "\r\nY\r\n \r\n?",
     .output = "22\n22\n"},
    {.name = "a system message", .flags = "--system S", .input = "X\n", .output = "3\n"},
    {.name = "JSON",
     .flags = "--json",
     .input = "X\n?\n",
     .output = "{\"text\":\"1\",\"tokens\":2}\n{\"text\":\"1\",\"tokens\":2}\n"},
    {.name = "a limit of tokens",
     .flags = "--tokens 3",
     .input = "Z\n",
     .output = "444\n",
     .notice = "the answer reached 3 tokens; --tokens allows more\n"},
    {.name = "the model's length",
     .input = "Z\n",
     .output = "444444444444444444444444444\n",
     .notice = "note: the answer was cut, for the model takes 32 tokens\n"},
};

TEST_ROWS(a_pipe_gets_an_answer_for_each_line_and_nothing_else, scripts)
{
    outcome result = chat(row->flags, row->input);
    expect_exit(result, 0);
    expect_text_is(result.out, row->output);
    const char *after_model = strchr(result.err, '\n') + 1; /* which checkpoint it took */
    expect_text_is(after_model, row->notice ? row->notice : "");
}

static const struct {
    const char *name, *input;
} failures[] = {
    {.name = "the model takes at most 32", .input = "X\n" TOO_LONG "\n?\n"},
    {.name = "line 2 is not UTF-8", .input = "X\ncaf\xe9\n?\n"},
};

TEST_ROWS(a_line_that_cannot_be_answered_ends_a_script, failures)
{
    outcome result = chat(NULL, row->input);
    expect_exit(result, 1);
    expect_text(result.err, row->name);
    expect_text_is(result.out, "1\n");
}

TEST(forgetting_a_turn_is_announced)
{
    outcome result = chat("--tokens 8", "X\n?\nX\n?\nX\n");
    expect_exit(result, 0);
    expect_text(result.err, "it forgets the 1 exchange that came first");
}

TEST(a_model_without_a_template_is_refused_before_any_line)
{
    outcome result = run_with_input("sennit", "chat tests/fixtures/hub/llama", "");
    expect_exit(result, 1);
    expect_text(result.err, "--chat-template");
}

TEST(the_example_holds_the_same_conversation)
{
    link_model();
    outcome result = run_with_input("examples/chat", "@model", "Y\n?\n");
    expect_exit(result, 0);
    expect_text_is(result.out, "22\n22\n");
}

/* A terminal */

#define CTRL_D "\x04"

typedef struct terminal {
    int keyboard, process;
} terminal;

static terminal start_on_terminal(const char *line)
{
    int keyboard = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    expect(keyboard >= 0);
    expect(grantpt(keyboard) == 0);
    expect(unlockpt(keyboard) == 0);
    int input = open(ptsname(keyboard), O_RDONLY | O_NOCTTY | O_CLOEXEC);
    expect(input >= 0);
    int process = start_program_on(input, "sennit", line);
    close(input);
    return (terminal){.keyboard = keyboard, .process = process};
}

static void type(terminal on, const char *keys)
{
    expect(write(on.keyboard, keys, strlen(keys)) == (ssize_t)strlen(keys));
}

static outcome finish(terminal on)
{
    outcome result = await_program(on.process);
    close(on.keyboard);
    return result;
}

static const struct {
    const char *name, *keys, *output, *shown;
} sittings[] = {
    {.name = "Ctrl-D leaves", .keys = "X\n?\n" CTRL_D, .output = "1\n\n1\n\n", .shown = "> > > \n"},
    {.name = "/exit leaves", .keys = "X\n/exit\n?\n", .output = "1\n\n", .shown = "/exit leaves"},
    {.name = "/new starts over",
     .keys = "X\n/new\n?\n" CTRL_D,
     .output = "1\n\n0\n\n",
     .shown = "/new starts over"},
    {.name = "a message that is too long is not kept",
     .keys = "X\n" TOO_LONG "\n?\n" CTRL_D,
     .output = "1\n\n1\n\n",
     .shown = "the model takes at most 32"},
};

TEST_ROWS(a_terminal_has_a_prompt_and_commands, sittings)
{
    link_model();
    terminal on = start_on_terminal("chat @model");
    type(on, row->keys);
    outcome result = finish(on);
    expect_exit(result, 0);
    expect_text_is(result.out, row->output);
    expect_text(result.err, row->shown);
}

/* Makes @endless, a causal Linformer, which has no limit to its length, and no end token. */
static void make_endless_model(void)
{
    write_corpus("text", 500);
    expect_exit(sennit("train @text --out @endless --layers 1 --width 8 --heads 1 --seq 16 "
                       "--attention gated --window 4 --steps 1"),
                0);
}

TEST(ctrl_c_ends_an_answer_and_not_the_conversation)
{
    make_endless_model();
    write_text("chat.jinja", TEMPLATE);
    terminal on =
        start_on_terminal("chat @endless --chat-template @chat.jinja --tokens 1000000000");
    type(on, "X\n");
    for (int tries = 6000; tries > 0 && read_file(scratch("stdout"))->length == 0; tries--)
        usleep(10000);
    kill(on.process, SIGINT);
    type(on, CTRL_D);
    outcome result = finish(on);
    expect_exit(result, 0);
    expect_text(result.err, "> > \n");
}
