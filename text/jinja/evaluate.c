/* The value of an expression. */
#include "text/jinja/syntax.h"

#include <string.h>

#define NAMES_PER_STEP 8

/* A later definition hides an earlier one. */
static const jinja_variable *find_variable(jinja *j, const jinja_scope *scope, const char *name)
{
    int64_t passed = 0;
    const jinja_variable *found = NULL;
    for (; scope && !found; scope = scope->outer) {
        found = scope->variables;
        while (found && strcmp(found->name, name) != 0) {
            found = found->next;
            passed++;
        }
    }
    sn_jinja_spend(j, passed / NAMES_PER_STEP);
    return found;
}

static jinja_value look_up(jinja *j, const jinja_scope *scope, const char *name)
{
    const jinja_variable *variable = find_variable(j, scope, name);
    if (variable)
        return variable->value;
    if (sn_jinja_is_function(name))
        return (jinja_value){.kind = JINJA_FUNCTION, .name = name};
    return jinja_undefined(name);
}

static jinja_list evaluate_items(jinja *j, jinja_scope *scope, const jinja_node *items)
{
    jinja_list values = {0};
    for (const jinja_node *item = items; item; item = item->next)
        sn_jinja_append(j, &values, sn_jinja_evaluate(j, scope, item));
    return values;
}

static jinja_value evaluate_dict(jinja *j, jinja_scope *scope, const jinja_node *node)
{
    jinja_list keys_and_values = evaluate_items(j, scope, node->items);
    jinja_value dict = sn_jinja_new_dict(j, JINJA_DICT);
    for (int64_t i = 0; i + 1 < keys_and_values.count; i += 2)
        sn_jinja_set(j, dict, keys_and_values.at[i], keys_and_values.at[i + 1]);
    return dict;
}

/* The arguments of a node. Under an error it has none. */
static jinja_call call_of(jinja *j, jinja_scope *scope, const jinja_node *node, const char *name)
{
    jinja_call call = {.name = name, .values = evaluate_items(j, scope, node->items)};
    call.keywords = sn_jinja_alloc(j, call.values.count, sizeof *call.keywords);
    j->line = node->line;
    if (!call.keywords)
        return (jinja_call){.name = name};
    const jinja_node *argument = node->items;
    for (int64_t i = 0; i < call.values.count; i++) {
        call.keywords[i] = argument->keyword;
        argument = argument->next;
    }
    return call;
}

static jinja_value evaluate_call(jinja *j, jinja_scope *scope, const jinja_node *node)
{
    const jinja_node *callee = node->subject;
    if (callee->kind == NODE_ATTRIBUTE) {
        jinja_value self = sn_jinja_evaluate(j, scope, callee->subject);
        jinja_call call = call_of(j, scope, node, callee->name);
        return sn_jinja_call_method(j, self, &call);
    }
    jinja_value function = sn_jinja_evaluate(j, scope, callee);
    if (function.kind == JINJA_MACRO) {
        jinja_call call = call_of(j, scope, node, function.macro.node->name);
        return sn_jinja_call_macro(j, function, &call);
    }
    if (function.kind != JINJA_FUNCTION && function.kind != JINJA_UNDEFINED)
        return sn_jinja_fail(j, "%s cannot be called", sn_jinja_describe(j, function));
    jinja_call call = call_of(j, scope, node, function.name);
    return sn_jinja_call_function(j, &call);
}

/* The kinds that begin with the value of their subject. */
static jinja_value apply_to(jinja *j, jinja_scope *scope, const jinja_node *node,
                            jinja_value subject)
{
    switch (node->kind) {
    case NODE_NOT: return jinja_bool(!sn_jinja_truth(subject));
    case NODE_AND:
        return sn_jinja_truth(subject) ? sn_jinja_evaluate(j, scope, node->operand) : subject;
    case NODE_OR:
        return sn_jinja_truth(subject) ? subject : sn_jinja_evaluate(j, scope, node->operand);
    case NODE_ATTRIBUTE: return sn_jinja_attribute(j, subject, node->name);
    case NODE_ITEM: return sn_jinja_item(j, subject, sn_jinja_evaluate(j, scope, node->operand));
    case NODE_OPERATOR:
        return sn_jinja_operate(j, node->name, subject, sn_jinja_evaluate(j, scope, node->operand));
    default: break;
    }
    jinja_call call = call_of(j, scope, node, node->name);
    if (!sn_ok(j->cx))
        return subject;
    if (node->kind == NODE_FILTER)
        return sn_jinja_filter(j, subject, &call);
    if (node->kind == NODE_TEST)
        return jinja_bool(sn_jinja_test(j, subject, &call));
    const jinja_value *bounds = call.values.at;
    if (!bounds)
        return subject;
    return sn_jinja_slice(j, subject, bounds[0], bounds[1], bounds[2]);
}

static jinja_value evaluate_node(jinja *j, jinja_scope *scope, const jinja_node *node)
{
    switch (node->kind) {
    case NODE_LITERAL: return node->value;
    case NODE_VARIABLE: return look_up(j, scope, node->name);
    case NODE_LIST: return jinja_of_list(evaluate_items(j, scope, node->items), JINJA_PLAIN);
    case NODE_TUPLE: return jinja_of_list(evaluate_items(j, scope, node->items), JINJA_TUPLE);
    case NODE_DICT: return evaluate_dict(j, scope, node);
    case NODE_CALL: return evaluate_call(j, scope, node);
    case NODE_CHOICE: {
        bool holds = sn_jinja_truth(sn_jinja_evaluate(j, scope, node->condition));
        return sn_jinja_evaluate(j, scope, holds ? node->subject : node->otherwise);
    }
    default: return apply_to(j, scope, node, sn_jinja_evaluate(j, scope, node->subject));
    }
}

jinja_value sn_jinja_evaluate(jinja *j, jinja_scope *scope, const jinja_node *expression)
{
    j->line = expression->line;
    if (!sn_jinja_descend(j))
        return jinja_undefined("");
    jinja_value value = evaluate_node(j, scope, expression);
    j->depth--;
    return sn_ok(j->cx) ? value : jinja_undefined("");
}
