/* Records as people have them: each shape and container, and what is scored in it. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include "base/temp_file.h"

#define LLAMA "tests/fixtures/hub/llama"
#define END "<|im_end|>"
#define TURN "{{ m.role[0] }}:"
#define EXTRAS                                                                          \
    "{% if m.reasoning_content %}({{ m.reasoning_content }}){% endif %}{% for call in " \
    "m.tool_calls %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}"
#define TEMPLATE(extras)                                                       \
    "{% for m in messages %}" TURN extras "{{ m.content }}" END "{% endfor %}" \
    "{% if add_generation_prompt %}a:{% endif %}"

#define USER "{'role':'user','content':'Q'}"
#define ANSWER "{'role':'assistant','content':'A'}"
#define CALL                                                                              \
    "{'messages':[" USER ",{'role':'assistant','content':null,'tool_calls':[{'function':" \
    "{'name':'f','arguments':'{\\'x\\':1}'}}]}]}"
#define EMPTY_CALL                                                                                 \
    "{'messages':[" USER ",{'role':'assistant','content':'','tool_calls':[{'function':{'name':'f'" \
    ",'arguments':'{}'}}]},{'role':'tool','content':'R'}," ANSWER "]}"
#define LONG_PROMPT "{'prompt':'Q Q Q Q Q Q Q Q Q Q Q Q','completion':'A'}"
#define SYSTEM_ONLY "{'messages':[{'role':'system','content':'S'}]}"
#define THOUGHT \
    "{'messages':[" USER ",{'role':'assistant','content':'A','reasoning_content':'so'}]}"
#define PAIR "{'prompt':'Q','completion':'A'}"
#define AS_PAIR "Q[[A<|end|>]]"
#define AS_CHAT "u:Q" END "a:[[A" END "]]"

/* A dry run on a file in which ' stands for ". */
static outcome dry_run(const char *name, const char *content, const char *template,
                       const char *flags)
{
    char *text = (char *)sn_format(cx, "%s", content);
    for (char *c = strchr(text, '\''); c; c = strchr(c, '\''))
        *c = '"';
    write_text(name, text);
    write_text("chat.jinja", template);
    return sennit("train @%s --init " LLAMA " --chat-template @chat.jinja --out @run "
                  "--val-fraction 0 --batch 1 --dry-run %s",
                  name, flags ? flags : "");
}

static const struct {
    const char *name, *file, *content, *flags, *shown, *notice;
} shapes[] = {
    {.name = "a pair as a chat", .content = PAIR, .flags = "--chat", .shown = AS_CHAT},
    {.name = "Alpaca",
     .content = "{'instruction':'Q','input':'I','output':'A','system':'S','history':[['x','y']]}",
     .shown = "s:S" END "u:x" END "a:[[y" END "]]u:Q\n  I" END "a:[[A" END "]]"},
    {.name = "a field that is not read",
     .content = "{'instruction':'Q','input':'I','output':'A'}",
     .flags = "--prompt-field instruction --completion-field output",
     .shown = AS_PAIR,
     .notice = "fields not read: input"},
    {.name = "ShareGPT",
     .content = "{'conversations':[{'from':'human','value':'Q'},{'from':'gpt','value':'A'}]}",
     .shown = AS_CHAT,
     .notice = "1 record (ShareGPT; through the chat template): 1 used"},
    {.name = "a list of parts",
     .content =
         "{'messages':[" USER ",{'role':'assistant','content':[{'type':'text','text':'A'}]}]}",
     .shown = AS_CHAT},
    {.name = "two lists of messages",
     .content = "{'prompt':[" USER "],'completion':[" ANSWER "]}",
     .shown = AS_CHAT},
    {.name = "a bare list of messages", .content = "[" USER "," ANSWER "]", .shown = AS_CHAT},
    {.name = "a developer",
     .content = "{'messages':[{'role':'developer','content':'S'}," USER "," ANSWER "]}",
     .shown = "s:S" END AS_CHAT},
    {.name = "a weight of zero",
     .content = "{'messages':[" USER ",{'role':'assistant','content':'B','weight':0}," USER
                "," ANSWER "]}",
     .shown = "u:Q" END "a:B" END AS_CHAT},
    {.name = "a loss_weight of zero",
     .content = "{'messages':[" USER ",{'role':'assistant','content':'B','loss_weight':0.0}," USER
                ",{'role':'assistant','content':'A','loss_weight':1.0}]}",
     .shown = "u:Q" END "a:B" END AS_CHAT},
    {.name = "a tool call with empty words",
     .content = EMPTY_CALL,
     .shown = "a:[[f{}" END "]]t:R" END "a:[[A" END "]]"},
    {.name = "a top-level system message",
     .content = "{'system':'S','messages':[" USER "," ANSWER "]}",
     .shown = "s:S" END AS_CHAT},
    {.name = "a tool call", .content = CALL, .shown = "a:[[f{\"x\": 1}" END "]]"},
    {.name = "reasoning", .content = THOUGHT, .shown = "a:[[(so)A" END "]]"},
    {.name = "a preference",
     .content = "{'prompt':'Q','chosen':'A','rejected':'B'}",
     .shown = AS_CHAT,
     .notice = "only the preferred answers"},
    {.name = "a label that is false",
     .content = "{'prompt':'Q','completion':'B','label':false}\n" PAIR,
     .shown = AS_PAIR,
     .notice = "1 left out (1 labelled false)"},
    {.name = "nothing to score",
     .content = "{'messages':[" USER "]}\n" PAIR,
     .shown = AS_PAIR,
     .notice = "1 left out (1 with nothing to score)"},
    {.name = "a system message alone",
     .content = SYSTEM_ONLY "\n" PAIR,
     .shown = AS_PAIR,
     .notice = "1 used, 1 left out (1 with nothing to score)"},
    {.name = "a prompt that leaves no room",
     .content = LONG_PROMPT "\n" PAIR,
     .flags = "--seq 8",
     .shown = AS_PAIR,
     .notice = "1 used, 1 left out (1 with a prompt that fills --seq)"},
    {.name = "an answer that is cut",
     .content = "{'prompt':'Q','completion':'AAAAAAAA'}",
     .flags = "--seq 3",
     .shown = "Q[[AAA]]",
     .notice = "1 used, 1 of them cut to 3 tokens"},
    {.name = "a number", .content = "{'prompt':'Q','completion':42}", .shown = "Q[[42<|end|>]]"},
    {.name = "an object",
     .content = "{'prompt':'Q','completion':{'a':[1,0.1]}}",
     .shown = "Q[[{\"a\": [1, 0.1]}<|end|>]]"},
    {.name = "null columns",
     .content = "{'prompt':'Q','completion':'A','messages':null,'text':null}",
     .shown = AS_PAIR},
    {.name = "odd values in unread fields",
     .content = "{'x':'\\ud800','y':NaN,'z':1,'z':2,'prompt':'Q','completion':'A'}",
     .shown = AS_PAIR},
    {.name = "one object on several lines",
     .content = "{\n  'prompt': 'Q',\n  'completion': 'A'\n}\n",
     .shown = AS_PAIR},
    {.name = "a wrapped list", .content = "{\n'data': [\n" PAIR "\n]\n}", .shown = AS_PAIR},
    {.name = "its own end token",
     .content = "{'prompt':'Q','completion':'A" END "'}",
     .shown = "Q[[A" END "]]"},
    {.name = "a trailing space",
     .content = "{'prompt':'Q ','completion':'A'}",
     .shown = "Q [[A<|end|>]]",
     .notice = "the prompt ends with a space"},
    {.name = "CSV", .file = "data.csv", .content = "prompt,completion\nQ,A\n", .shown = AS_PAIR},
    {.name = "a sheet as it is saved",
     .file = "data.csv",
     .content = "\xef\xbb\xbfMy pairs;\r\n;\r\nPrompt; COMPLETION\r\n;\r\nQ;'A'\r\nR;\r\n",
     .shown = AS_PAIR,
     .notice = "1 with an empty cell"},
    {.name = "a cell that starts with a space",
     .file = "data.csv",
     .content = "prompt,completion\nQ, A\n",
     .shown = "Q[[ A<|end|>]]"},
    {.name = "a space after every separator",
     .file = "data.csv",
     .content = "prompt, completion\nQ, A\n",
     .shown = AS_PAIR,
     .notice = "that space is dropped"},
    {.name = "a space that starts a row, or is in quotes",
     .file = "data.csv",
     .content = "prompt, completion\n Q, ' A'\n",
     .shown = "   Q[[ A<|end|>]]"},
    {.name = "TSV by its flag",
     .file = "data",
     .content = "question\tanswer\nQ\tA\n",
     .flags = "--format tsv",
     .shown = AS_CHAT},
};

TEST_ROWS(each_shape_scores_its_answer, shapes)
{
    const char *file = row->file ? row->file : "data.json";
    outcome result = dry_run(file, row->content, TEMPLATE(EXTRAS), row->flags);
    expect_exit(result, 0);
    expect_text(result.out, sn_format(cx, "%s\n", row->shown));
    if (row->notice)
        expect_text(result.err, row->notice);
}

static const struct {
    const char *name, *file, *content, *flags;
} refusals[] = {
    {.name = "drops the tool calls of message 2, so", .content = EMPTY_CALL},
    {.name = "no record with a token to score in its first 32 (1 with nothing to score)",
     .content = SYSTEM_ONLY},
    {.name = "(1 with a prompt that fills --seq); give a larger --seq",
     .content = LONG_PROMPT,
     .flags = "--seq 8"},
    {.name = "(1 labelled false)", .content = "{'prompt':'Q','completion':'B','label':false}"},
    {.name = "--text-field, --prompt-field, --completion-field and --messages-field name others",
     .content = "{'left':'Q','right':'A'}"},
    {.name = "drops the tool calls of message 2", .content = CALL},
    {.name = "drops the reasoning of message 2", .content = THOUGHT},
    {.name = "its fields are left, right, but", .content = "{'left':'Q','right':'A'}"},
    {.name = "\"prompt\" must be a string, but is missing (other fields: id)",
     .content = "{'prompt':null,'completion':'A','id':1}"},
    {.name = "line 1: not valid JSON", .content = "{'text':'a'\n{'text':'b'}\n"},
    {.name = "several lists of records (a, b)", .content = "{'a':[" PAIR "],'b':[" PAIR "]}"},
    {.name = "\"text\": it is there twice", .content = "{'text':'a','text':'b'}"},
    {.name = "\"messages\" ends in an answer already",
     .content = "{'messages':[" USER "," ANSWER "],'chosen':'B','rejected':'C'}"},
    {.name = "weight must be 0 or 1",
     .content = "{'messages':[" USER ",{'role':'assistant','content':'B','weight':0.5}]}"},
    {.name = "of the type \"image\"",
     .content = "{'messages':[{'role':'user','content':[{'type':'image'}]}]}"},
    {.name = "line 2: it has 3 cells",
     .file = "data.csv",
     .content = "prompt,completion\na,b,c\nd,e\n"},
    {.name = "line 2 is not UTF-8",
     .file = "data.csv",
     .content = "prompt,completion\ncaf\xe9,b\n"},
};

TEST_ROWS(what_cannot_be_learnt_as_it_is_meant_is_refused, refusals)
{
    const char *file = row->file ? row->file : "data.json";
    outcome result = dry_run(file, row->content, TEMPLATE(""), row->flags);
    expect_exit(result, 1);
    expect_text(result.err, row->name);
}

TEST(a_sheet_with_no_known_column_stays_text)
{
    outcome result = dry_run("data.csv", "day,rain\n1,20\n2,30\n3,40\n", TEMPLATE(""), "--seq 4");
    expect_exit(result, 0);
    expect_text(result.err, "it is read as plain text");
}

TEST(a_dry_run_shows_a_record_of_each_kind)
{
    outcome result = dry_run("data.json", PAIR "\n" CALL, TEMPLATE(EXTRAS), NULL);
    expect_text(result.out, AS_PAIR);
    expect_text(result.out, "a:[[f{");
}

TEST(a_field_that_many_records_leave_unread_is_listed_once)
{
    const char *records = "{'text':'a','source':1}\n{'text':'b','source':2}\n";
    expect(count_of(dry_run("data.json", records, TEMPLATE(""), NULL).err, "source") == 1);
}

/* A dry run shows a marker and its spelling alike, so these count the scored tokens. */
static const struct {
    const char *name, *record;
    int64_t tokens;
} markers[] = {
    {.name = "a pair keeps it as one token",
     .record = "{\"prompt\":\"Q\",\"completion\":\"A" END "A\"}",
     .tokens = 4},
    {.name = "a text keeps it as one token", .record = "{\"text\":\"QA" END "A\"}", .tokens = 4},
    {.name = "a message spells it, in six tokens",
     .record = "[{\"role\":\"user\",\"content\":\"Q\"},"
               "{\"role\":\"assistant\",\"content\":\"A" END "A\"}]",
     .tokens = 9},
};

TEST_ROWS(a_marker_among_words_is_markup_except_in_a_message, markers)
{
    write_text("data.json", row->record);
    write_text("chat.jinja", TEMPLATE(""));
    outcome result = sennit("eval " LLAMA " @data.json --chat-template @chat.jinja --json");
    expect(numeric_field(result, "tokens") == (double)row->tokens);
}

/* Containers */

#define JSON_PAIRS \
    "{\"prompt\":\"Q\",\"completion\":\"A\"}\n{\"prompt\":\"R\",\"completion\":\"B\"}\n"

static const struct {
    const char *name, *content; /* the name is also the extension, and the --format */
} containers[] = {
    {.name = "jsonl", .content = JSON_PAIRS},
    {.name = "json",
     .content =
         "[{\"prompt\":\"Q\",\"completion\":\"A\"},\n{\"prompt\":\"R\",\"completion\":\"B\"}]"},
    {.name = "csv", .content = "prompt,completion\nQ,A\nR,B\n"},
    {.name = "tsv", .content = "prompt\tcompletion\nQ\tA\nR\tB\n"},
};

static void expect_score_of_plain_file(outcome result)
{
    write_text("plain.jsonl", JSON_PAIRS);
    expect(numeric_field(result, "records") == 2);
    expect_text_is(result.out, sennit("eval " LLAMA " @plain.jsonl --json").out);
}

TEST_ROWS(a_gzipped_file_gives_what_the_plain_one_does, containers)
{
    const char *name = sn_format(cx, "data.%s.gz", row->name);
    sn_write_whole(cx, scratch(name), row->content, (int64_t)strlen(row->content));
    expect_score_of_plain_file(sennit("eval " LLAMA " @%s --json", name));
}

TEST_ROWS(a_pipe_with_its_format_gives_what_a_file_does, containers)
{
    const char *line = sn_format(cx, "eval " LLAMA " /dev/stdin --format %s --json", row->name);
    expect_score_of_plain_file(run_with_input("sennit", line, row->content));
}
