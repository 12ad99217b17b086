/* Our LoRA adapters in another program's layout.
 *
 * Where it fuses n of our linear layers into one, our n adapters become one of n times the rank:
 * its A stacks ours, and its B is block-diagonal. */
#include "models/formats/hub.h"
#include "models/rounding.h"
#include "nn/lora.h"

#include <string.h>

/* The whole of a factor of the layer at a path, fit to be stored. */
static sn_tensor *whole_factor(sn_ctx *cx, const char *layer, const char *name, sn_tensor *factor,
                               sn_dtype dtype)
{
    sn_tensor *whole = sn_unshard(cx, factor);
    sn_check_storable(cx, sn_format(cx, "%s." SN_LORA_PREFIX "%s", layer, name), whole, dtype);
    return whole;
}

/* The entry of their matrix, which starts as zeros. */
static sn_fused_adapter *entry_for(sn_ctx *cx, sn_fused_adapter *list, const char *path,
                                   sn_placement matrix, int64_t rank)
{
    sn_fused_adapter *entry = list;
    while (entry->a && strcmp(entry->matrix.name, matrix.name) != 0)
        entry++;
    if (!entry->a)
        *entry =
            (sn_fused_adapter){.path = path,
                               .matrix = matrix,
                               .a = sn_zeros(cx, SN_DIMS(matrix.parts * rank, matrix.shape.at[1])),
                               .b = sn_zeros(cx, SN_DIMS(matrix.shape.at[0], matrix.parts * rank))};
    return entry;
}

const sn_fused_adapter *sn_fuse_adapters(sn_ctx *cx, const sn_hub_layout *layout, sn_module *model,
                                         sn_dtype dtype)
{
    static const sn_fused_adapter none = {0};
    int64_t rank = sn_lora_of_config(cx, model->config).rank;
    const sn_dict *layers = sn_linear_layers(cx, model);
    sn_fused_adapter *list = sn_array(cx, sn_dict_count(layers) + 1, sizeof *list);
    for (int64_t i = 0; i < sn_dict_count(layers) && sn_ok(cx); i++) {
        const char *layer = sn_dict_name(layers, i);
        const sn_linear_layer *linear = sn_as_linear(sn_module_child(cx, model, layer));
        if (!linear || !linear->lora_a)
            continue;
        const char *path = sn_format(cx, "%s.weight", layer);
        sn_placement matrix = sn_hub_place(cx, layout, path);
        if (!sn_ok(cx))
            break;
        const sn_fused_adapter *fused = entry_for(cx, list, path, matrix, rank);
        int64_t first = matrix.part * rank;
        sn_tensor *our_rows = sn_view_slice(cx, fused->a, 0, first, rank, 1);
        sn_copy(cx, our_rows, whole_factor(cx, layer, "a", linear->lora_a, dtype));
        sn_tensor *our_columns = sn_view_slice(cx, fused->b, 1, first, rank, 1);
        sn_placement rows_of_b = sn_rows_of_factor(&matrix, rank);
        sn_placement_fill(cx, &rows_of_b, our_columns,
                          whole_factor(cx, layer, "b", linear->lora_b, dtype));
    }
    return sn_ok(cx) ? list : &none;
}
