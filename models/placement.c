/* Views through a placement, and passing a model's weights through them to a sink. */
#include "models/placement.h"

#include "models/rounding.h"
#include "nn/lora.h"

#include <string.h>

static bool is_stored_transposed(const sn_placement *placement)
{
    return placement->transposed && placement->shape.rank == 2;
}

sn_dims sn_placement_shape(const sn_placement *placement)
{
    sn_dims shape = placement->shape;
    return is_stored_transposed(placement) ? SN_DIMS(shape.at[1], shape.at[0]) : shape;
}

sn_tensor *sn_placement_view(sn_ctx *cx, const sn_placement *placement, sn_tensor *theirs)
{
    if (is_stored_transposed(placement))
        theirs = sn_view_transpose(cx, theirs);
    if (placement->groups == 1)
        return sn_view_slice(cx, theirs, 0, placement->first_row, placement->rows, 1);

    sn_dims shape = placement->shape;
    sn_dims grouped = SN_DIMS(placement->groups, shape.at[0] / placement->groups);
    for (int64_t axis = 1; axis < shape.rank; axis++)
        grouped.at[grouped.rank++] = shape.at[axis];
    sn_tensor *groups = sn_view_reshape(cx, theirs, grouped);
    return sn_view_slice(cx, groups, 1, placement->first_row, placement->rows, 1);
}

void sn_placement_fill(sn_ctx *cx, const sn_placement *placement, sn_tensor *theirs,
                       sn_tensor *ours)
{
    sn_tensor *place = sn_placement_view(cx, placement, theirs);
    sn_copy(cx, place, sn_view_reshape(cx, ours, sn_tensor_shape(place)));
}

typedef struct placed_model {
    sn_module *model;
    const sn_sink *sink;
    const sn_dict *params;
    const sn_placement *placements; /* of each parameter */
    sn_update_sums update;          /* of the adapters that have been merged so far */
} placed_model;

/* The whole of a parameter, with any adapter merged in, and fit to be stored in `dtype`. */
static sn_tensor *finished_param(sn_ctx *cx, placed_model *placed, int64_t index, sn_dtype dtype)
{
    const char *path = sn_dict_name(placed->params, index);
    sn_tensor *base = sn_dict_tensor_at(placed->params, index);
    sn_tensor *merged = sn_merged_param(cx, placed->model, path);
    sn_tensor *whole = sn_unshard(cx, merged);
    if (whole && whole->dtype != SN_F32 && (whole->dtype != dtype || !sn_is_quantised(dtype)))
        whole = sn_float_copy(cx, whole);
    if (sn_tensor_dtype(whole) == SN_F32)
        sn_check_storable(cx, path, whole, dtype);
    if (merged != base && dtype != SN_F32)
        sn_measure_update(cx, &placed->update, sn_unshard(cx, base), whole, dtype);
    const sn_sink *sink = placed->sink;
    return sink->adapt ? sink->adapt(cx, sink->state, path, whole) : whole;
}

/* An sn_producer: one tensor of the file, from the parameters that lie in it. */
static sn_tensor *assemble(sn_ctx *cx, void *state, const char *name, sn_tensor *outline)
{
    placed_model *placed = state;
    sn_tensor *theirs = sn_empty(cx, outline->dtype, outline->shape);
    for (int64_t i = 0; i < sn_dict_count(placed->params) && sn_ok(cx); i++) {
        const sn_placement *placement = &placed->placements[i];
        if (strcmp(placement->name, name) != 0)
            continue;
        sn_placement_fill(cx, placement, theirs, finished_param(cx, placed, i, outline->dtype));
    }
    return theirs;
}

void sn_sink_weights(sn_ctx *cx, sn_module *model, const sn_sink *sink)
{
    const sn_dict *params = sn_base_params(cx, model);
    sn_placement *placements = sn_array(cx, sn_dict_count(params), sizeof *placements);
    sn_dict *outlines = sn_dict_new(cx);
    sn_tensor *element = sn_scalar(cx, 0);
    for (int64_t i = 0; i < sn_dict_count(params) && sn_ok(cx); i++) {
        placements[i] = sink->place(cx, sink->state, sn_dict_name(params, i));
        sn_tensor *outline = sn_view_expand(cx, element, sn_placement_shape(&placements[i]));
        if (outline)
            outline->dtype =
                sink->dtype_of ? sink->dtype_of(sink->state, &placements[i]) : sink->dtype;
        sn_dict_set_tensor(cx, outlines, placements[i].name, outline);
    }
    placed_model placed = {
        .model = model, .sink = sink, .params = params, .placements = placements};
    sink->write(cx, sink->state, outlines, assemble, &placed);
    if (sn_rank(cx, SN_GROUP_WORLD) == 0)
        sn_report_lost_update(cx, placed.update, sink->dtype);
}
