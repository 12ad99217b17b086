/* A template's tokens and its tree. lexer.c makes the first, and parse_statements.c and
 * parse_expressions.c the second, which render.c and evaluate.c walk. */
#ifndef SN_TEXT_JINJA_SYNTAX_H
#define SN_TEXT_JINJA_SYNTAX_H

#include "text/jinja/value.h"

/* Tokens */

typedef enum jinja_token_kind {
    TOKEN_END,  /* of the template */
    TOKEN_DATA, /* the text between tags */
    TOKEN_NAME,
    TOKEN_LITERAL,
    TOKEN_SYMBOL, /* an operator, a bracket, or one of {{ }} {% %} */
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    int line;
    const char *spelling; /* of a name or a symbol; otherwise "" */
    jinja_value value;    /* of data or a literal */
    struct jinja_token *next;
} jinja_token;

/* A list that ends with TOKEN_END; NULL under an error. */
jinja_token *sn_jinja_lex(jinja *j, const char *source);

/* The tree */

/* Beside each kind are the fields that it uses. */
typedef enum jinja_node_kind {
    /* Expressions */
    NODE_LITERAL,   /* value */
    NODE_VARIABLE,  /* name */
    NODE_LIST,      /* [items] */
    NODE_TUPLE,     /* (items) */
    NODE_DICT,      /* {items}, which are keys and values in turn */
    NODE_ATTRIBUTE, /* subject.name */
    NODE_ITEM,      /* subject[operand] */
    NODE_SLICE,     /* subject[items], which are three */
    NODE_CALL,      /* subject(items) */
    NODE_FILTER,    /* subject | name(items) */
    NODE_TEST,      /* subject is name(items) */
    NODE_OPERATOR,  /* subject name operand */
    NODE_NOT,       /* not subject */
    NODE_AND,       /* subject and operand */
    NODE_OR,        /* subject or operand */
    NODE_CHOICE,    /* subject if condition else otherwise */

    /* Statements */
    NODE_PRINT,      /* subject */
    NODE_IF,         /* if condition: body, else: otherwise */
    NODE_FOR,        /* for target in subject if condition: body, else: otherwise */
    NODE_SET,        /* set target = subject, or if there is none what the body writes */
    NODE_MACRO,      /* macro name(items): body. An item's subject is its default. */
    NODE_GENERATION, /* body */
    NODE_BREAK,
    NODE_CONTINUE,
} jinja_node_kind;

typedef struct jinja_node {
    jinja_node_kind kind;
    int line;
    const char *name;
    const char *keyword; /* of an argument, or NULL */
    jinja_value value;
    struct jinja_node *subject, *operand, *condition, *target, *otherwise;
    struct jinja_node *items, *body; /* the first of each */
    struct jinja_node *next;         /* among items or statements */
} jinja_node;

/* An object. */
struct sn_template {
    jinja *arena; /* which holds the tree */
    const jinja_node *body;
};

/* Parsing. Under an error the parser sees only the template's end, and its nodes are a dummy. */

typedef struct jinja_parser {
    jinja *j;
    const jinja_token *token; /* the next one */
    int64_t loops;            /* that a break would be inside */
    jinja_node dummy;
} jinja_parser;

jinja_node *sn_jinja_node(jinja_parser *p, jinja_node_kind kind);
bool sn_jinja_sees(const jinja_parser *p, const char *spelling);
bool sn_jinja_accept(jinja_parser *p, const char *spelling);
void sn_jinja_expect(jinja_parser *p, const char *spelling);
const char *sn_jinja_expect_name(jinja_parser *p);

jinja_node *sn_jinja_parse_expression(jinja_parser *p);
jinja_node *sn_jinja_parse_or(jinja_parser *p); /* an expression with no `if` of its own */

/* What `parse` reads; or a tuple of several, if there are commas. */
jinja_node *sn_jinja_parse_tuple(jinja_parser *p, jinja_node *(*parse)(jinja_parser *));

/* Rendering */

typedef struct jinja_variable {
    const char *name;
    jinja_value value;
    struct jinja_variable *next;
} jinja_variable;

/* Each round of a loop, and each call of a macro, has a scope of its own. */
typedef struct jinja_scope {
    jinja_variable *variables;
    struct jinja_scope *outer;
} jinja_scope;

jinja_value sn_jinja_evaluate(jinja *j, jinja_scope *scope, const jinja_node *expression);
jinja_value sn_jinja_call_macro(jinja *j, jinja_value macro, const jinja_call *call);

#endif
