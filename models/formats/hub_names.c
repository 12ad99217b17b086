/* From the path of one of our parameters to its place in a Hugging Face file. */
#include "models/formats/hub.h"

#include <stdlib.h>
#include <string.h>

#define OUR_BLOCKS "blocks."

/* A path such as "blocks.3.attn.q.weight", taken apart. */
typedef struct path_parts {
    const sn_hub_module *table;
    const char *our_block;   /* "blocks.3.", or "" outside the blocks */
    const char *their_block; /* likewise */
    const char *module;      /* "attn.q" */
    const char *leaf;        /* ".weight" */
    int64_t key_heads;       /* of that block, or 1 */
} path_parts;

static path_parts take_apart(sn_ctx *cx, const sn_hub_layout *layout, const char *path)
{
    path_parts parts = {
        .table = layout->family->outer_modules, .our_block = "", .their_block = "", .key_heads = 1};
    const char *rest = path;
    if (sn_starts_with(path, OUR_BLOCKS)) {
        char *end;
        int64_t layer = strtoll(path + strlen(OUR_BLOCKS), &end, 10);
        if (*end == '.' && layer >= 0 && layer < layout->spec->layer_count) {
            parts.table = layout->family->block_modules;
            parts.our_block = sn_format(cx, OUR_BLOCKS "%" PRId64 ".", layer);
            parts.their_block = sn_format(cx, "%s.%" PRId64 ".", layout->family->blocks, layer);
            parts.key_heads = layout->spec->layers[layer].attention.key_heads;
            rest = end + 1;
        }
    }
    const char *dot = strrchr(rest, '.');
    parts.leaf = dot ? dot : rest;
    parts.module = sn_format(cx, "%.*s", (int)(parts.leaf - rest), rest);
    return parts;
}

/* What every causal family calls its classifier. */
static const sn_hub_module causal_classifier[] = {{.ours = "classifier", .theirs = "score"}, {0}};

static const sn_hub_module *find_module(const sn_hub_module *table, const char *ours)
{
    for (const sn_hub_module *module = table; module->ours; module++)
        if (strcmp(module->ours, ours) == 0)
            return module;
    return strcmp(ours, causal_classifier->ours) == 0 ? causal_classifier : NULL;
}

const char *sn_hub_outer_name(const sn_hub_family *family, const char *ours)
{
    const sn_hub_module *module = find_module(family->outer_modules, ours);
    return module ? module->theirs : "";
}

/* The shape of the like-named parameter of a module in the same block. */
static sn_dims shape_in(sn_ctx *cx, const sn_hub_layout *layout, const path_parts *parts,
                        const sn_hub_module *module)
{
    const char *path = sn_format(cx, "%s%s%s", parts->our_block, module->ours, parts->leaf);
    return sn_tensor_whole_shape(sn_dict_tensor(cx, layout->params, path));
}

static void check_fused_alike(sn_ctx *cx, const sn_hub_module *one, const sn_hub_module *other)
{
    if (one->transposed != other->transposed || one->by_head != other->by_head)
        sn_fail(
            cx, SN_ERR_STATE,
            "the family's table fuses %s and %s in %s, but they differ in transposed or by_head",
            one->ours, other->ours, one->theirs);
}

sn_placement sn_hub_place(sn_ctx *cx, const sn_hub_layout *layout, const char *path)
{
    path_parts parts = take_apart(cx, layout, path);
    const sn_hub_module *module = find_module(parts.table, parts.module);
    if (!module) {
        sn_fail(cx, SN_ERR_UNSUPPORTED, "%s has no equivalent in %s", path,
                layout->family->architecture);
        return (sn_placement){.name = "", .groups = 1};
    }
    if (module == causal_classifier)
        parts.table = causal_classifier;
    sn_placement placement = {
        .name = sn_format(cx, "%s%s%s", parts.their_block, module->theirs, parts.leaf),
        .shape = shape_in(cx, layout, &parts, module),
        .transposed = module->transposed,
        .groups = module->by_head ? parts.key_heads : 1,
    };
    placement.rows = placement.shape.at[0] / placement.groups;

    int64_t all_rows = 0;
    for (const sn_hub_module *other = parts.table; other->ours; other++) {
        if (strcmp(other->theirs, module->theirs) != 0)
            continue;
        check_fused_alike(cx, module, other);
        if (other == module) {
            placement.first_row = all_rows / placement.groups;
            placement.part = placement.parts;
        }
        all_rows += shape_in(cx, layout, &parts, other).at[0];
        placement.parts++;
    }
    placement.shape.at[0] = all_rows;
    return placement;
}

const char *sn_their_module(sn_ctx *cx, const sn_placement *matrix)
{
    const char *dot = strrchr(matrix->name, '.');
    return sn_format(cx, "%.*s", dot ? (int)(dot - matrix->name) : 0, matrix->name);
}

sn_placement sn_rows_of_factor(const sn_placement *matrix, int64_t rank)
{
    sn_placement rows = *matrix; /* B's rows lie as the matrix's do, and are never last */
    rows.shape = SN_DIMS(matrix->shape.at[0], rank);
    rows.transposed = false;
    return rows;
}
