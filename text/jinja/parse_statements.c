/* Parsing a template's statements. */
#include "base/utf8.h"
#include "text/jinja/syntax.h"

#include <string.h>

#define ENDINGS SN_NAMES("elif", "else", "endif", "endfor", "endset", "endmacro", "endgeneration")

static jinja_node *parse_statement(jinja_parser *p);

static bool sees_ending(const jinja_parser *p)
{
    return sn_jinja_sees(p, "{%") && sn_name_index(ENDINGS, p->token->next->spelling) >= 0;
}

/* Up to the end of the template, or to a tag that ends a block. */
static jinja_node *parse_statements(jinja_parser *p)
{
    if (!sn_jinja_descend(p->j))
        return NULL;
    jinja_node *first = NULL;
    jinja_node **end = &first;
    while (sn_ok(p->j->cx) && p->token->kind != TOKEN_END && !sees_ending(p)) {
        *end = parse_statement(p);
        end = &(*end)->next;
    }
    p->j->depth--;
    return first;
}

/* From the "%}" that opens a block through the "{%" of the tag after it. */
static jinja_node *parse_block(jinja_parser *p, const jinja_node *owner, const char *ending)
{
    sn_jinja_expect(p, "%}");
    jinja_node *body = parse_statements(p);
    if (!sn_jinja_accept(p, "{%")) {
        p->j->line = owner->line;
        sn_jinja_fail(p->j, "this block has no \"%s\"", ending);
    }
    return body;
}

/* A block that runs apart from any loop around it, through the name that ends it. */
static jinja_node *parse_own_block(jinja_parser *p, const jinja_node *owner, const char *ending)
{
    int64_t loops = p->loops;
    p->loops = 0;
    jinja_node *body = parse_block(p, owner, ending);
    p->loops = loops;
    sn_jinja_expect(p, ending);
    return body;
}

static jinja_node *parse_if(jinja_parser *p)
{
    jinja_node *first = sn_jinja_node(p, NODE_IF);
    jinja_node *branch = first;
    while (true) {
        branch->condition = sn_jinja_parse_tuple(p, sn_jinja_parse_or);
        branch->body = parse_block(p, first, "endif");
        if (!sn_jinja_accept(p, "elif"))
            break;
        branch->otherwise = sn_jinja_node(p, NODE_IF);
        branch = branch->otherwise;
    }
    if (sn_jinja_accept(p, "else"))
        branch->otherwise = parse_block(p, first, "endif");
    sn_jinja_expect(p, "endif");
    return first;
}

/* A name, a namespace's attribute, or several in brackets. */
static jinja_node *parse_target(jinja_parser *p)
{
    if (sn_jinja_accept(p, "(") && sn_jinja_descend(p->j)) {
        jinja_node *inner = sn_jinja_parse_tuple(p, parse_target);
        sn_jinja_expect(p, ")");
        p->j->depth--;
        return inner;
    }
    jinja_node *variable = sn_jinja_node(p, NODE_VARIABLE);
    variable->name = sn_jinja_expect_name(p);
    if (!sn_jinja_accept(p, "."))
        return variable;
    jinja_node *attribute = sn_jinja_node(p, NODE_ATTRIBUTE);
    attribute->subject = variable;
    attribute->name = sn_jinja_expect_name(p);
    return attribute;
}

static jinja_node *parse_for(jinja_parser *p)
{
    jinja_node *loop = sn_jinja_node(p, NODE_FOR);
    loop->target = sn_jinja_parse_tuple(p, parse_target);
    sn_jinja_expect(p, "in");
    loop->subject = sn_jinja_parse_tuple(p, sn_jinja_parse_or);
    if (sn_jinja_accept(p, "if"))
        loop->condition = sn_jinja_parse_expression(p);
    if (sn_jinja_accept(p, "recursive"))
        sn_jinja_refuse(p->j, "kind of loop", "recursive");
    p->loops++;
    loop->body = parse_block(p, loop, "endfor");
    p->loops--;
    if (sn_jinja_accept(p, "else"))
        loop->otherwise = parse_block(p, loop, "endfor");
    sn_jinja_expect(p, "endfor");
    return loop;
}

static jinja_node *parse_set(jinja_parser *p)
{
    jinja_node *set = sn_jinja_node(p, NODE_SET);
    set->target = sn_jinja_parse_tuple(p, parse_target);
    if (sn_jinja_accept(p, "="))
        set->subject = sn_jinja_parse_tuple(p, sn_jinja_parse_expression);
    else
        set->body = parse_own_block(p, set, "endset");
    return set;
}

static jinja_node *parse_macro(jinja_parser *p)
{
    jinja_node *macro = sn_jinja_node(p, NODE_MACRO);
    macro->name = sn_jinja_expect_name(p);
    sn_jinja_expect(p, "(");
    jinja_node **end = &macro->items;
    while (sn_ok(p->j->cx) && !sn_jinja_sees(p, ")")) {
        jinja_node *parameter = sn_jinja_node(p, NODE_VARIABLE);
        parameter->name = sn_jinja_expect_name(p);
        if (sn_jinja_accept(p, "="))
            parameter->subject = sn_jinja_parse_expression(p);
        *end = parameter;
        end = &parameter->next;
        if (!sn_jinja_accept(p, ","))
            break;
    }
    sn_jinja_expect(p, ")");
    macro->body = parse_own_block(p, macro, "endmacro");
    return macro;
}

static jinja_node *parse_generation(jinja_parser *p)
{
    jinja_node *generation = sn_jinja_node(p, NODE_GENERATION);
    generation->body = parse_own_block(p, generation, "endgeneration");
    return generation;
}

static jinja_node *parse_jump(jinja_parser *p, jinja_node_kind kind)
{
    if (p->loops == 0)
        sn_jinja_fail(p->j, "\"break\" and \"continue\" need a loop around them");
    return sn_jinja_node(p, kind);
}

/* Between "{%" and the last "%}". */
static jinja_node *parse_tag(jinja_parser *p)
{
    if (sn_jinja_accept(p, "if"))
        return parse_if(p);
    if (sn_jinja_accept(p, "for"))
        return parse_for(p);
    if (sn_jinja_accept(p, "set"))
        return parse_set(p);
    if (sn_jinja_accept(p, "macro"))
        return parse_macro(p);
    if (sn_jinja_accept(p, "generation"))
        return parse_generation(p);
    if (sn_jinja_accept(p, "break"))
        return parse_jump(p, NODE_BREAK);
    if (sn_jinja_accept(p, "continue"))
        return parse_jump(p, NODE_CONTINUE);
    sn_jinja_refuse(p->j, "tag", sn_jinja_expect_name(p));
    return &p->dummy;
}

static jinja_node *parse_statement(jinja_parser *p)
{
    p->j->line = p->token->line;
    if (sn_jinja_accept(p, "{%")) {
        jinja_node *statement = parse_tag(p);
        sn_jinja_expect(p, "%}");
        return statement;
    }
    jinja_node *print = sn_jinja_node(p, NODE_PRINT);
    if (sn_jinja_accept(p, "{{")) {
        print->subject = sn_jinja_parse_tuple(p, sn_jinja_parse_expression);
        sn_jinja_expect(p, "}}");
    } else {
        print->subject = sn_jinja_node(p, NODE_LITERAL);
        print->subject->value = p->token->value;
        p->token = p->token->next;
    }
    return print;
}

static void destroy_template(void *object)
{
    sn_template *template = object;
    sn_release(template->arena);
}

sn_template *sn_template_parse(sn_ctx *cx, const char *source)
{
    int64_t size = (int64_t)strlen(source);
    if (!SN_CHECK(cx, size <= SN_JINJA_MAX_SOURCE_BYTES, SN_ERR_RANGE,
                  "it is larger than the limit of %s",
                  sn_size_text(cx, SN_JINJA_MAX_SOURCE_BYTES)) ||
        !sn_check_utf8(cx, source, size))
        return NULL;
    sn_template *template = sn_alloc(cx, sizeof *template, destroy_template);
    jinja *j = sn_jinja_new(cx);
    jinja_parser p = {.j = j, .token = j ? sn_jinja_lex(j, source) : NULL};
    if (!p.token)
        return NULL;
    template->arena = sn_retain(j);
    template->body = parse_statements(&p);
    if (sn_jinja_accept(&p, "{%"))
        sn_jinja_fail(j, "\"%s\" belongs to no block", p.token->spelling);
    return sn_ok(cx) ? template : NULL;
}
