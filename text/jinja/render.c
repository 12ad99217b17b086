/* Running a template's statements, and noting which part of the output is whose. */
#include "base/utf8.h"
#include "text/jinja/syntax.h"

#include <string.h>

/* Where statements write. Ranges count characters until the end, when they become bytes. */
typedef struct output {
    jinja_builder text;

    /* These are NULL in a macro or a `set` block, whose text is only a value. */
    sn_range *turns;       /* [messages] */
    jinja_list *generated; /* starts and ends in turn */
    bool in_turn;
} output;

typedef enum flow {
    GO_ON,
    NEXT_ROUND,
    LEAVE_LOOP
} flow;

static flow run(jinja *j, jinja_scope *scope, const jinja_node *statements, output *out);

/* Variables */

/* It lies in the arena, since a macro may outlive the block that defined it. Under an error it is
 * the outer one. */
static jinja_scope *new_scope(jinja *j, jinja_scope *outer)
{
    jinja_scope *scope = sn_jinja_alloc(j, 1, sizeof *scope);
    if (!scope)
        return outer;
    scope->outer = outer;
    return scope;
}

static void define(jinja *j, jinja_scope *scope, const char *name, jinja_value value)
{
    jinja_variable *variable = sn_jinja_alloc(j, 1, sizeof *variable);
    if (!variable)
        return;
    *variable = (jinja_variable){.name = name, .value = value, .next = scope->variables};
    scope->variables = variable;
}

static void assign(jinja *j, jinja_scope *scope, const jinja_node *target, jinja_value value);

static void unpack(jinja *j, jinja_scope *scope, const jinja_node *target, jinja_list values)
{
    const jinja_node *name = target->items;
    int64_t i = 0;
    for (; name && i < values.count && sn_jinja_spend(j, 1); i++) {
        assign(j, scope, name, values.at[i]);
        name = name->next;
    }
    if (name || i < values.count)
        sn_jinja_fail(j, "there are not as many names as values");
}

static void assign(jinja *j, jinja_scope *scope, const jinja_node *target, jinja_value value)
{
    if (target->kind == NODE_VARIABLE) {
        define(j, scope, target->name, value);
    } else if (target->kind == NODE_TUPLE) {
        unpack(j, scope, target, sn_jinja_items(j, value));
    } else {
        jinja_value holder = sn_jinja_evaluate(j, scope, target->subject);
        if (holder.kind != JINJA_NAMESPACE)
            sn_jinja_fail(j, "only a namespace has attributes to set, and this is %s",
                          sn_jinja_describe(j, holder));
        sn_jinja_set(j, holder, sn_jinja_string(j, target->name), value);
    }
}

/* Blocks whose text is a value */

static jinja_value text_of_block(jinja *j, jinja_scope *scope, const jinja_node *body)
{
    output own = {0};
    run(j, scope, body, &own);
    return sn_jinja_built(own.text);
}

jinja_value sn_jinja_call_macro(jinja *j, jinja_value macro, const jinja_call *call)
{
    const jinja_node *parameters = macro.macro.node->items;
    int64_t count = 0;
    for (const jinja_node *parameter = parameters; parameter; parameter = parameter->next)
        count++;
    const char **names = sn_jinja_alloc(j, count + 1, sizeof *names);
    jinja_value *arguments =
        sn_jinja_alloc(j, count, sizeof *arguments); /* undefined, with no name */
    if (!arguments)
        return jinja_undefined("");
    const jinja_node *parameter = parameters;
    for (int64_t i = 0; i < count; i++) {
        names[i] = parameter->name;
        parameter = parameter->next;
    }
    sn_jinja_bind(j, call, names, arguments);

    jinja_scope *scope = new_scope(j, macro.macro.scope);
    parameter = parameters;
    for (int64_t i = 0; i < count; i++) {
        jinja_value value = arguments[i];
        if (value.kind == JINJA_UNDEFINED && !value.name)
            value = parameter->subject ? sn_jinja_evaluate(j, scope, parameter->subject)
                                       : jinja_undefined(names[i]);
        define(j, scope, names[i], value);
        parameter = parameter->next;
    }
    return text_of_block(j, scope, macro.macro.node->body);
}

/* Loops */

static jinja_list items_of_loop(jinja *j, jinja_scope *scope, const jinja_node *loop)
{
    jinja_list all = sn_jinja_items(j, sn_jinja_evaluate(j, scope, loop->subject));
    if (!loop->condition)
        return all;
    jinja_list chosen = {0};
    for (int64_t i = 0; i < all.count && sn_ok(j->cx); i++) {
        jinja_scope *trial = new_scope(j, scope);
        assign(j, trial, loop->target, all.at[i]);
        if (sn_jinja_truth(sn_jinja_evaluate(j, trial, loop->condition)))
            sn_jinja_append(j, &chosen, all.at[i]);
    }
    return chosen;
}

/* What the outermost loop over the messages writes in a round is that message's turn. Of
 * several such loops, the one that writes the most for it counts. */
static flow run_round(jinja *j, jinja_scope *scope, const jinja_node *body, jinja_value item,
                      output *out)
{
    int64_t message = item.kind == JINJA_DICT ? item.dict->message : 0;
    if (message == 0 || !out->turns || out->in_turn)
        return run(j, scope, body, out);
    int64_t start = out->text.count;
    out->in_turn = true;
    flow next = run(j, scope, body, out);
    out->in_turn = false;
    sn_range *turn = &out->turns[message - 1];
    if (out->text.count - start > turn->end - turn->start)
        *turn = (sn_range){.start = start, .end = out->text.count};
    return next;
}

static flow run_for(jinja *j, jinja_scope *scope, const jinja_node *loop, output *out)
{
    jinja_list *items = sn_jinja_alloc(j, 1, sizeof *items);
    if (!items)
        return GO_ON;
    *items = items_of_loop(j, scope, loop);
    if (items->count == 0)
        return run(j, new_scope(j, scope), loop->otherwise, out);
    for (int64_t i = 0; i < items->count && sn_ok(j->cx); i++) {
        jinja_scope *round = new_scope(j, scope);
        define(j, round, "loop",
               (jinja_value){.kind = JINJA_LOOP, .loop = {.items = items, .index = i}});
        assign(j, round, loop->target, items->at[i]);
        if (run_round(j, round, loop->body, items->at[i], out) == LEAVE_LOOP)
            break;
    }
    return GO_ON;
}

/* Statements */

static void run_generation(jinja *j, jinja_scope *scope, const jinja_node *block, output *out)
{
    jinja_list *generated = out->generated;
    if (!generated) {
        sn_jinja_refuse(j, "tag in a macro or another such block", "generation");
        return;
    }
    sn_jinja_append(j, generated, jinja_int(out->text.count));
    out->generated = NULL;
    run(j, new_scope(j, scope), block->body, out);
    out->generated = generated;
    sn_jinja_append(j, generated, jinja_int(out->text.count));
}

static void run_set(jinja *j, jinja_scope *scope, const jinja_node *set)
{
    jinja_value value = set->subject ? sn_jinja_evaluate(j, scope, set->subject)
                                     : text_of_block(j, new_scope(j, scope), set->body);
    assign(j, scope, set->target, value);
}

static flow run_statement(jinja *j, jinja_scope *scope, const jinja_node *node, output *out)
{
    switch (node->kind) {
    case NODE_IF: {
        bool holds = sn_jinja_truth(sn_jinja_evaluate(j, scope, node->condition));
        return run(j, scope, holds ? node->body : node->otherwise, out);
    }
    case NODE_FOR: return run_for(j, scope, node, out);
    case NODE_BREAK: return LEAVE_LOOP;
    case NODE_CONTINUE: return NEXT_ROUND;
    case NODE_SET: run_set(j, scope, node); break;
    case NODE_GENERATION: run_generation(j, scope, node, out); break;
    case NODE_MACRO:
        define(j, scope, node->name,
               (jinja_value){.kind = JINJA_MACRO, .macro = {.node = node, .scope = scope}});
        break;
    default:
        sn_jinja_put(j, &out->text, sn_jinja_str(j, sn_jinja_evaluate(j, scope, node->subject)));
    }
    return GO_ON;
}

static flow run(jinja *j, jinja_scope *scope, const jinja_node *statements, output *out)
{
    if (!sn_jinja_descend(j))
        return LEAVE_LOOP;
    flow next = GO_ON;
    for (const jinja_node *node = statements; node && next == GO_ON && sn_jinja_spend(j, 1);
         node = node->next) {
        j->line = node->line;
        next = run_statement(j, scope, node, out);
    }
    j->depth--;
    return next;
}

/* The whole */

/* Templates make control tokens of roles, so a role is markup. */
static jinja_value messages_of(jinja *j, const json_t *json)
{
    jinja_value messages = sn_jinja_of_json(j, json, JINJA_WORDS);
    for (int64_t i = 0; i < (int64_t)json_array_size(json) && sn_ok(j->cx); i++) {
        jinja_value message = messages.list.at[i];
        if (message.kind != JINJA_DICT)
            continue;
        message.dict->message = i + 1;
        const json_t *role = json_object_get(json_array_get(json, (size_t)i), "role");
        if (role)
            sn_jinja_set(j, message, sn_jinja_string(j, "role"), sn_jinja_of_json(j, role, 0));
    }
    return messages;
}

static void define_input(jinja *j, jinja_scope *scope, const sn_template_input *input)
{
    json_t *variables = (json_t *)input->variables;
    for (void *at = json_object_iter(variables); at; at = json_object_iter_next(variables, at))
        define(j, scope, json_object_iter_key(at),
               sn_jinja_of_json(j, json_object_iter_value(at), 0));
    define(j, scope, "add_generation_prompt", jinja_bool(input->add_generation_prompt));
    define(j, scope, "documents", jinja_none());
    define(j, scope, "tools", sn_jinja_of_json(j, input->tools, JINJA_WORDS));
    define(j, scope, "messages", messages_of(j, input->messages));
}

/* offsets: [characters + 1], is set to where each starts */
static void encode_output(sn_ctx *cx, jinja_builder text, int32_t *offsets, sn_rendering *result)
{
    sn_buffer *bytes = sn_buffer_new(cx);
    for (int64_t i = 0; i < text.count && sn_ok(cx); i++) {
        sn_append_character(cx, bytes, jinja_code(text.at[i]));
        offsets[i + 1] = (int32_t)bytes->length;
    }
    bool *is_words = sn_array(cx, offsets[text.count] + 1, sizeof *is_words);
    if (!is_words)
        return;
    for (int64_t i = 0; i < text.count; i++)
        for (int64_t byte = offsets[i]; byte < offsets[i + 1]; byte++)
            is_words[byte] = (text.at[i] & JINJA_WORDS) != 0;
    result->text = bytes->text;
    result->length = bytes->length;
    result->is_words = is_words;
}

static sn_rendering finish(sn_ctx *cx, const output *out, int64_t messages)
{
    sn_rendering result = {
        .text = "", .turns = out->turns, .generated_count = out->generated->count / 2};
    sn_range *generated = sn_array(cx, result.generated_count, sizeof *generated);
    int32_t *offsets = sn_array(cx, out->text.count + 1, sizeof *offsets);
    if (offsets)
        encode_output(cx, out->text, offsets, &result);
    if (!offsets || !sn_ok(cx))
        return (sn_rendering){.text = ""};
    for (int64_t i = 0; i < messages; i++)
        out->turns[i] =
            (sn_range){.start = offsets[out->turns[i].start], .end = offsets[out->turns[i].end]};
    const jinja_value *ends = out->generated->at;
    for (int64_t i = 0; i < result.generated_count; i++)
        generated[i] = (sn_range){.start = offsets[ends[2 * i].integer],
                                  .end = offsets[ends[2 * i + 1].integer]};
    result.generated = generated;
    return result;
}

sn_rendering sn_template_render(sn_ctx *cx, const sn_template *template,
                                const sn_template_input *input)
{
    int64_t messages = (int64_t)json_array_size(input->messages);
    jinja_list generated = {0};
    output out = {.turns = sn_array(cx, messages, sizeof(sn_range)), .generated = &generated};
    jinja *j = sn_jinja_new(cx);
    if (!j)
        return (sn_rendering){.text = ""};
    j->now = input->now;
    jinja_scope globals = {0};
    define_input(j, &globals, input);
    run(j, &globals, template->body, &out);
    return finish(cx, &out, messages);
}
