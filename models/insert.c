/* A user's layer among the blocks of a stock language model. */
#include "models/lm.h"

#define WHAT "insert"

/* Where among the stack's children a layer goes, to follow `place` stock blocks and the layers that
 * were inserted there before it. */
static int64_t index_of_place(const sn_module *blocks, int64_t place)
{
    int64_t index = 0;
    int64_t passed = 0;
    while (index < blocks->child_count) {
        if (!blocks->children[index].inserted) {
            if (passed == place)
                break;
            passed++;
        }
        index++;
    }
    return index;
}

/* The inserted layers in the order in which they run, as "conv at 0, gate at 4". Checkpoints hold
 * this text, so its words cannot change. */
static const char *describe_inserted(sn_ctx *cx, const sn_module *blocks)
{
    sn_buffer *text = sn_buffer_new(cx);
    const char *separator = "";
    int64_t place = 0;
    for (int64_t i = 0; i < blocks->child_count; i++) {
        const sn_child *child = &blocks->children[i];
        if (!child->inserted) {
            place++;
            continue;
        }
        sn_append(cx, text, "%s%s at %" PRId64, separator, child->name, place);
        separator = ", ";
    }
    return text ? text->text : "";
}

sn_status sn_lm_insert_layer(sn_ctx *cx, sn_module *model, int64_t place, const char *name,
                             sn_module *layer)
{
    const sn_lm *lm = sn_as_lm(cx, model);
    if (!lm || !SN_GIVEN(cx, WHAT, name) || !SN_GIVEN(cx, WHAT, layer) ||
        !sn_check_range(cx, WHAT, "place", place, 0, lm->body.layer_count))
        return sn_error(cx);
    if (!layer->type.forward)
        return sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": the layer \"%s\" has no forward function",
                       name);
    if (model->activations == SN_MEMORY_STREAM)
        return sn_fail(cx, SN_ERR_UNSUPPORTED,
                       WHAT ": the model is set to stream its activations, which it could not do "
                            "with the layer \"%s\"; choose another memory mode first",
                       name);

    sn_module *blocks = lm->body.blocks;
    if (sn_stack_insert(cx, blocks, index_of_place(blocks, place), name, layer) != SN_OK)
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_dict_set_text(cx, model->config, SN_INSERTED_KEY, describe_inserted(cx, blocks));
    sn_scope_close(cx, scope);
    if (!sn_ok(cx))
        sn_remove_child(blocks, name);
    return sn_error(cx);
}
