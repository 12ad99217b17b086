/* Parsing expressions, by recursive descent. The functions stand in the order in which they bind,
 * the tightest first. */
#include "text/jinja/syntax.h"

#include <string.h>

typedef jinja_node *parse_function(jinja_parser *p);

/* Tokens */

static void advance(jinja_parser *p)
{
    p->j->line = p->token->line;
    if (p->token->next)
        p->token = p->token->next;
}

static bool sees_kind(const jinja_parser *p, jinja_token_kind kind)
{
    return sn_ok(p->j->cx) && p->token->kind == kind;
}

bool sn_jinja_sees(const jinja_parser *p, const char *spelling)
{
    return sn_ok(p->j->cx) && strcmp(p->token->spelling, spelling) == 0;
}

static bool sees_two(const jinja_parser *p, const char *first, const char *second)
{
    return sn_jinja_sees(p, first) && strcmp(p->token->next->spelling, second) == 0;
}

bool sn_jinja_accept(jinja_parser *p, const char *spelling)
{
    if (!sn_jinja_sees(p, spelling))
        return false;
    advance(p);
    return true;
}

/* The first of these symbols that is next, which it takes; or NULL. */
static const char *accept_any(jinja_parser *p, const char *const *symbols)
{
    for (; *symbols; symbols++)
        if (sn_jinja_accept(p, *symbols))
            return *symbols;
    return NULL;
}

static void fail_expecting(jinja_parser *p, const char *wanted)
{
    const jinja_token *token = p->token;
    const char *found = sn_format(p->j->cx, "\"%.80s\"", token->spelling);
    if (token->kind == TOKEN_END)
        found = "the end";
    else if (*token->spelling == '\0')
        found = sn_jinja_describe(p->j, token->value);
    p->j->line = token->line;
    sn_jinja_fail(p->j, "%s must come here, and not %s", wanted, found);
}

void sn_jinja_expect(jinja_parser *p, const char *spelling)
{
    if (!sn_jinja_accept(p, spelling))
        fail_expecting(p, sn_format(p->j->cx, "\"%s\"", spelling));
}

const char *sn_jinja_expect_name(jinja_parser *p)
{
    if (!sees_kind(p, TOKEN_NAME)) {
        fail_expecting(p, "a name");
        return "";
    }
    const char *name = p->token->spelling;
    advance(p);
    return name;
}

/* Nodes */

jinja_node *sn_jinja_node(jinja_parser *p, jinja_node_kind kind)
{
    jinja_node *node = sn_jinja_alloc(p->j, 1, sizeof *node);
    if (!node)
        node = &p->dummy;
    node->kind = kind;
    node->line = p->j->line;
    return node;
}

static jinja_node *applied_to(jinja_parser *p, jinja_node_kind kind, jinja_node *subject)
{
    jinja_node *node = sn_jinja_node(p, kind);
    node->subject = subject;
    return node;
}

static jinja_node *literal(jinja_parser *p, jinja_value value)
{
    jinja_node *node = sn_jinja_node(p, NODE_LITERAL);
    node->value = value;
    return node;
}

static jinja_node *operation(jinja_parser *p, const char *symbol, jinja_node *left,
                             jinja_node *right)
{
    jinja_node *node = applied_to(p, NODE_OPERATOR, left);
    node->name = symbol;
    node->operand = right;
    return node;
}

/* For every way in which an expression can hold another. */
static jinja_node *parse_nested(jinja_parser *p, parse_function *parse)
{
    if (!sn_jinja_descend(p->j))
        return &p->dummy;
    jinja_node *node = parse(p);
    p->j->depth--;
    return node;
}

/* Lists */

/* What `parse` reads, with commas between and perhaps after, through the closing bracket. It may
 * read two nodes, of which the second is the first's next. */
static jinja_node *parse_items(jinja_parser *p, parse_function *parse, const char *closing)
{
    jinja_node *first = NULL;
    jinja_node **end = &first;
    while (sn_ok(p->j->cx) && !sn_jinja_sees(p, closing)) {
        jinja_node *item = parse(p);
        *end = item;
        end = item->next ? &item->next->next : &item->next;
        if (!sn_jinja_accept(p, ","))
            break;
    }
    sn_jinja_expect(p, closing);
    return first;
}

static jinja_node *parse_entry(jinja_parser *p)
{
    jinja_node *key = sn_jinja_parse_expression(p);
    sn_jinja_expect(p, ":");
    key->next = sn_jinja_parse_expression(p);
    return key;
}

static jinja_node *parse_argument(jinja_parser *p)
{
    const char *keyword = NULL;
    if (sn_jinja_sees(p, "*") || sn_jinja_sees(p, "**"))
        sn_jinja_refuse(p->j, "argument", p->token->spelling);
    if (sees_kind(p, TOKEN_NAME) && sees_two(p, p->token->spelling, "=")) {
        keyword = sn_jinja_expect_name(p);
        advance(p);
    }
    jinja_node *argument = sn_jinja_parse_expression(p);
    argument->keyword = keyword;
    return argument;
}

jinja_node *sn_jinja_parse_tuple(jinja_parser *p, parse_function *parse)
{
    jinja_node *last = parse(p);
    if (!sn_jinja_sees(p, ","))
        return last;
    jinja_node *tuple = sn_jinja_node(p, NODE_TUPLE);
    tuple->items = last;
    while (sn_jinja_accept(p, ",") && !sn_jinja_sees(p, ")")) {
        last->next = parse(p);
        last = last->next;
    }
    return tuple;
}

/* The tightest */

/* Strings that follow each other are one. */
static jinja_node *parse_literal(jinja_parser *p)
{
    if (p->token->value.kind != JINJA_TEXT) {
        jinja_value number = p->token->value;
        advance(p);
        return literal(p, number);
    }
    jinja_builder text = {0};
    while (sees_kind(p, TOKEN_LITERAL) && p->token->value.kind == JINJA_TEXT) {
        sn_jinja_put(p->j, &text, p->token->value.text);
        advance(p);
    }
    return literal(p, sn_jinja_built(text));
}

static jinja_node *parse_name(jinja_parser *p)
{
    if (accept_any(p, SN_NAMES("true", "True")))
        return literal(p, jinja_bool(true));
    if (accept_any(p, SN_NAMES("false", "False")))
        return literal(p, jinja_bool(false));
    if (accept_any(p, SN_NAMES("none", "None")))
        return literal(p, jinja_none());
    const char *name = sn_jinja_expect_name(p);
    jinja_node *variable = sn_jinja_node(p, NODE_VARIABLE);
    variable->name = name;
    return variable;
}

static jinja_node *parse_container(jinja_parser *p, jinja_node_kind kind, parse_function *parse,
                                   const char *closing)
{
    jinja_node *container = sn_jinja_node(p, kind);
    container->items = parse_items(p, parse, closing);
    return container;
}

static jinja_node *parse_primary(jinja_parser *p)
{
    if (sees_kind(p, TOKEN_LITERAL))
        return parse_literal(p);
    if (sees_kind(p, TOKEN_NAME))
        return parse_name(p);
    if (sn_jinja_accept(p, "["))
        return parse_container(p, NODE_LIST, sn_jinja_parse_expression, "]");
    if (sn_jinja_accept(p, "{"))
        return parse_container(p, NODE_DICT, parse_entry, "}");
    if (!sn_jinja_accept(p, "(")) {
        fail_expecting(p, "a value");
        return &p->dummy;
    }
    if (sn_jinja_accept(p, ")"))
        return sn_jinja_node(p, NODE_TUPLE);
    jinja_node *inner = sn_jinja_parse_tuple(p, sn_jinja_parse_expression);
    sn_jinja_expect(p, ")");
    return inner;
}

static jinja_node *parse_bound(jinja_parser *p)
{
    bool is_absent = sn_jinja_sees(p, ":") || sn_jinja_sees(p, "]");
    return is_absent ? literal(p, jinja_none()) : sn_jinja_parse_expression(p);
}

static jinja_node *parse_subscript(jinja_parser *p, jinja_node *subject)
{
    jinja_node *node = applied_to(p, NODE_ITEM, subject);
    jinja_node *start = parse_bound(p);
    if (sn_jinja_accept(p, ":")) {
        jinja_node *stop = parse_bound(p);
        stop->next = sn_jinja_accept(p, ":") ? parse_bound(p) : literal(p, jinja_none());
        start->next = stop;
        node->kind = NODE_SLICE;
        node->items = start;
    } else {
        node->operand = start;
    }
    sn_jinja_expect(p, "]");
    return node;
}

static jinja_node *parse_attribute(jinja_parser *p, jinja_node *subject)
{
    bool is_index = sees_kind(p, TOKEN_LITERAL) && p->token->value.kind == JINJA_INT;
    jinja_node *node = applied_to(p, is_index ? NODE_ITEM : NODE_ATTRIBUTE, subject);
    if (is_index)
        node->operand = parse_literal(p);
    else
        node->name = sn_jinja_expect_name(p);
    return node;
}

static jinja_node *parse_postfix(jinja_parser *p)
{
    jinja_node *node = parse_primary(p);
    while (true) {
        if (sn_jinja_accept(p, ".")) {
            node = parse_attribute(p, node);
        } else if (sn_jinja_accept(p, "[")) {
            node = parse_subscript(p, node);
        } else if (sn_jinja_accept(p, "(")) {
            node = applied_to(p, NODE_CALL, node);
            node->items = parse_items(p, parse_argument, ")");
        } else {
            return node;
        }
    }
}

static jinja_node *parse_signed(jinja_parser *p)
{
    const char *sign = accept_any(p, SN_NAMES("-", "+"));
    if (!sign)
        return parse_postfix(p);
    return operation(p, sign, literal(p, jinja_int(0)), parse_nested(p, parse_signed));
}

/* A test may have one argument without brackets, as in `x is equalto 3`. */
static bool sees_bare_argument(const jinja_parser *p)
{
    if (sees_kind(p, TOKEN_NAME))
        return sn_name_index(SN_NAMES("and", "or", "else", "if"), p->token->spelling) < 0;
    return sees_kind(p, TOKEN_LITERAL) || sn_jinja_sees(p, "[") || sn_jinja_sees(p, "{");
}

static jinja_node *parse_named_call(jinja_parser *p, jinja_node_kind kind, jinja_node *subject)
{
    jinja_node *node = applied_to(p, kind, subject);
    node->name = sn_jinja_expect_name(p);
    if (sn_jinja_accept(p, "("))
        node->items = parse_items(p, parse_argument, ")");
    else if (kind == NODE_TEST && sees_bare_argument(p))
        node->items = parse_postfix(p);
    return node;
}

static jinja_node *parse_filtered(jinja_parser *p)
{
    jinja_node *node = parse_signed(p);
    while (true) {
        if (sn_jinja_accept(p, "|")) {
            node = parse_named_call(p, NODE_FILTER, node);
        } else if (sn_jinja_accept(p, "is")) {
            bool is_negated = sn_jinja_accept(p, "not");
            node = parse_named_call(p, NODE_TEST, node);
            if (is_negated)
                node = applied_to(p, NODE_NOT, node);
        } else {
            break;
        }
    }
    if (sn_jinja_accept(p, "**"))
        sn_jinja_refuse(p->j, "operator", "**");
    return node;
}

/* Operators */

/* What `parse` reads, with any of these symbols between, taken from the left. */
static jinja_node *parse_chain(jinja_parser *p, parse_function *parse, const char *const *symbols)
{
    jinja_node *node = parse(p);
    for (const char *symbol = accept_any(p, symbols); symbol; symbol = accept_any(p, symbols))
        node = operation(p, symbol, node, parse(p));
    return node;
}

static jinja_node *parse_product(jinja_parser *p)
{
    return parse_chain(p, parse_filtered, SN_NAMES("*", "/", "//", "%"));
}

static jinja_node *parse_concatenation(jinja_parser *p)
{
    return parse_chain(p, parse_product, SN_NAMES("~"));
}

static jinja_node *parse_sum(jinja_parser *p)
{
    return parse_chain(p, parse_concatenation, SN_NAMES("+", "-"));
}

static const char *accept_comparison(jinja_parser *p)
{
    if (!sees_two(p, "not", "in"))
        return accept_any(p, SN_NAMES("==", "!=", "<", "<=", ">", ">=", "in"));
    advance(p);
    advance(p);
    return "not in";
}

static jinja_node *logical(jinja_parser *p, jinja_node_kind kind, jinja_node *left,
                           jinja_node *right)
{
    jinja_node *node = applied_to(p, kind, left);
    node->operand = right;
    return node;
}

/* a < b < c is a < b and b < c. */
static jinja_node *parse_comparison(jinja_parser *p)
{
    jinja_node *left = parse_sum(p);
    jinja_node *all = NULL;
    for (const char *symbol = accept_comparison(p); symbol; symbol = accept_comparison(p)) {
        jinja_node *right = parse_sum(p);
        jinja_node *pair = operation(p, symbol, left, right);
        all = all ? logical(p, NODE_AND, all, pair) : pair;
        left = right;
    }
    return all ? all : left;
}

static jinja_node *parse_not(jinja_parser *p)
{
    if (sn_jinja_accept(p, "not"))
        return applied_to(p, NODE_NOT, parse_nested(p, parse_not));
    return parse_comparison(p);
}

static jinja_node *parse_and(jinja_parser *p)
{
    jinja_node *node = parse_not(p);
    while (sn_jinja_accept(p, "and"))
        node = logical(p, NODE_AND, node, parse_not(p));
    return node;
}

jinja_node *sn_jinja_parse_or(jinja_parser *p)
{
    jinja_node *node = parse_and(p);
    while (sn_jinja_accept(p, "or"))
        node = logical(p, NODE_OR, node, parse_and(p));
    return node;
}

static jinja_node *parse_choice(jinja_parser *p)
{
    jinja_node *node = sn_jinja_parse_or(p);
    while (sn_jinja_accept(p, "if")) {
        node = applied_to(p, NODE_CHOICE, node);
        node->condition = sn_jinja_parse_or(p);
        bool has_else = sn_jinja_accept(p, "else");
        node->otherwise =
            has_else ? sn_jinja_parse_expression(p) : literal(p, jinja_undefined("else"));
    }
    return node;
}

jinja_node *sn_jinja_parse_expression(jinja_parser *p)
{
    return parse_nested(p, parse_choice);
}
