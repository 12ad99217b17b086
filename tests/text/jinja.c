/* Templates: against what transformers rendered, and at their limits. */
#include "tests/support/rows.h"

#include "text/jinja/jinja.h"

static json_t *json_of(const char *text)
{
    return sn_json_parse(cx, text, (int64_t)strlen(text));
}

static sn_rendering render(const char *source, const sn_template_input *input)
{
    const sn_template *template = sn_template_parse(cx, source);
    return template ? sn_template_render(cx, template, input) : (sn_rendering){.text = ""};
}

#define CHAT \
    "[{\"role\":\"user\",\"content\":\" é<a> \"},{\"role\":\"assistant\",\"content\":\"b\"}]"

static sn_rendering render_chat(const char *source)
{
    return render(source, &(sn_template_input){.messages = json_of(CHAT)});
}

TEST(every_construct_renders_as_in_transformers)
{
    const json_t *fixture = sn_json_read(cx, "tests/fixtures/text/templates.json");
    const json_t *cases = json_object_get(fixture, "cases");
    sn_template_input input = {.messages = json_object_get(fixture, "messages"),
                               .tools = json_object_get(fixture, "tools"),
                               .add_generation_prompt = true};
    expect(json_array_size(cases) > 15);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *one = json_array_get(cases, i);
        set_case_name("%s", json_string_value(json_object_get(one, "name")));
        sn_rendering ours = render(json_string_value(json_object_get(one, "source")), &input);
        expect_ok();
        expect_text_is(ours.text, json_string_value(json_object_get(one, "text")));
    }
}

TEST(a_file_saved_on_windows_renders_as_a_clean_one)
{
    expect_text_is(
        render_chat("\xef\xbb\xbf{% if true %}\r\na\r\n{{ 'b\r\n' }}{% endif %}c\r\n").text,
        "a\nb\nc");
}

TEST(the_date_is_the_one_that_is_given)
{
    sn_template_input input = {.now = {.tm_year = 124, .tm_mon = 6, .tm_mday = 26}};
    expect_text_is(render("{{ strftime_now('%d %b %Y') }}", &input).text, "26 Jul 2024");
}

/* Whose text it is */

/* With ^ for each byte of a message's words. */
static const char *with_words_marked(sn_rendering rendered)
{
    sn_buffer *marked = sn_buffer_new(cx);
    for (int64_t i = 0; i < rendered.length; i++)
        sn_append(cx, marked, "%c", rendered.is_words[i] ? '^' : rendered.text[i]);
    return marked->text;
}

static const struct {
    const char *name; /* an expression of the first message, m */
    const char *marked;
} origins[] = {
    {.name = "'<' + m.role + '>' + m.content", .marked = "<user>^^^^^^^"},
    {.name = "m.content | trim | upper ~ '.'", .marked = "^^^^^."},
    {.name = "m.content.split('<') | join('<')", .marked = "^^^<^^^"},
    {.name = "m.content.replace('a', '-')[::-1]", .marked = "^^-^^^^"},
    {.name = "m | tojson", .marked = "{\"^^^^\": \"user\", \"^^^^^^^\": \"^^^^^^^\"}"},
};

TEST_ROWS(the_words_of_a_message_are_known_through_any_operation, origins)
{
    const char *source = sn_format(cx, "{%% set m = messages[0] %%}{{ %s }}", row->name);
    expect_text_is(with_words_marked(render_chat(source)), row->marked);
}

static const char *text_in(sn_rendering rendered, sn_range range)
{
    return sn_format(cx, "%.*s", (int)(range.end - range.start), rendered.text + range.start);
}

TEST(a_turn_is_what_a_loop_writes_at_its_message)
{
    sn_rendering rendered = render_chat("{% for m in messages[::-1] %}{% endfor %}begin"
                                        "{% for m in messages %}({{ m.content }}){% endfor %}end");
    expect(rendered.turns != NULL);
    expect_text_is(text_in(rendered, rendered.turns[0]), "( é<a> )");
    expect_text_is(text_in(rendered, rendered.turns[1]), "(b)");
}

TEST(generation_blocks_are_located)
{
    sn_rendering rendered =
        render_chat("é{% generation %}a{% endgeneration %}-{% generation %}bc{% endgeneration %}");
    expect(rendered.generated_count == 2);
    expect_text_is(text_in(rendered, rendered.generated[0]), "a");
    expect_text_is(text_in(rendered, rendered.generated[1]), "bc");
}

/* Errors */

#define DOUBLING "{% set ns = namespace(s='ab') %}{% for i in range(40) %}"

static const struct {
    const char *name; /* the message */
    const char *source;
    sn_status status;
} errors[] = {
    {.name = "line 2: the tag \"include\" is not supported",
     .source = "\n{% include 'passwd' %}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "line 3: the filter \"wordwrap\" is not supported",
     .source = "{{ 'a\n' }}\n{{ 'a' | wordwrap }}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "line 1: the test \"callable\" is not supported",
     .source = "{{ 1 is callable }}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "line 1: the method \"format\" is not supported",
     .source = "{{ '{}'.format(1) }}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "line 1: the method \"append\" is not supported",
     .source = "{{ [].append(1) }}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "line 1: the function \"open\" is not supported",
     .source = "{{ open('x') }}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "line 1: the tojson argument \"default\" is not supported",
     .source = "{{ 1 | tojson(default=1) }}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "operator on a safe string",
     .source = "{{ 'a' | safe + '<' }}",
     .status = SN_ERR_UNSUPPORTED},
    {.name = "line 2: it refuses this chat: No user",
     .source = "\n{{ raise_exception('No ' + messages[0].role) }}",
     .status = SN_ERR_FORMAT},
    {.name = "line 1: \"+\" cannot take a string and the undefined \"name\"",
     .source = "{{ 'a' + messages[0].name }}",
     .status = SN_ERR_FORMAT},
    {.name = "line 1: the undefined \"x\" has no \"y\"",
     .source = "{{ x.y }}",
     .status = SN_ERR_FORMAT},
    {.name = "line 1: it divides by zero", .source = "{{ 1 % 0 }}", .status = SN_ERR_FORMAT},
    {.name = "line 1: an integer is beyond 64 bits",
     .source = "{{ 9223372036854775807 + 1 }}",
     .status = SN_ERR_FORMAT},
    {.name = "line 1: there are not as many names as values",
     .source = "{% set a, b = [1] %}",
     .status = SN_ERR_FORMAT},
    {.name = "line 2: this block has no \"endfor\"",
     .source = "\n{% for x in y %}\na",
     .status = SN_ERR_FORMAT},
    {.name = "line 1: \"endif\" must come here, and not \"endfor\"",
     .source = "{% if x %}{% endfor %}",
     .status = SN_ERR_FORMAT},
    {.name = "line 1: \"endif\" belongs to no block",
     .source = "{% endif %}",
     .status = SN_ERR_FORMAT},
    {.name = "line 1: \"{{\" has no \"}}\"", .source = "{{ a\n\n", .status = SN_ERR_FORMAT},
    {.name = "line 1: a string has no end", .source = "{{ 'a }}\n\n", .status = SN_ERR_FORMAT},
    {.name = "line 1: \"“\" has no meaning in a tag",
     .source = "{{ “a” }}",
     .status = SN_ERR_FORMAT},
    {.name = "need a loop around them", .source = "{% break %}", .status = SN_ERR_FORMAT},
    {.name = "line 1 is not UTF-8", .source = "caf\xe9", .status = SN_ERR_FORMAT},
    {.name = "the limit of 200 levels of nesting",
     .source = "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
     .status = SN_ERR_RANGE},
    {.name = "the limit of 33,554,432 characters",
     .source = DOUBLING "{% set ns.s = ns.s + ns.s %}{% endfor %}",
     .status = SN_ERR_RANGE},
    {.name = "the limit of 20,000,000 steps",
     .source = DOUBLING "{% set ns.s = [ns.s, ns.s] %}{% endfor %}{{ ns.s == ns.s }}",
     .status = SN_ERR_RANGE},
};

TEST_ROWS(a_template_that_cannot_be_rendered_is_an_error_with_its_line, errors)
{
    render_chat(row->source);
    expect_error(row->status, row->name);
}

TEST(brackets_beyond_the_limit_of_nesting_are_refused)
{
    sn_buffer *source = sn_buffer_new(cx);
    sn_append(cx, source, "{{ ");
    for (int i = 0; i < 5000; i++)
        sn_append(cx, source, "([");
    sn_append(cx, source, " }}");
    render_chat(source->text);
    expect_error(SN_ERR_RANGE, "levels of nesting");
}
