/* The tree: making modules, finding them, and running them. */
#include "nn/module.h"

#include "base/hash.h"

#include <string.h>

static void disown(const sn_module *module, sn_child child)
{
    if (child.module->parent == module)
        child.module->parent = NULL;
    sn_release(child.name);
    sn_release(child.module);
}

static void destroy_module(void *object)
{
    sn_module *module = object;
    if (module->type.destroy)
        module->type.destroy(module->state);
    for (int64_t i = 0; i < module->child_count; i++)
        disown(module, module->children[i]);
    sn_release(module->children);
    sn_release(module->params);
    sn_release(module->config);
}

static sn_module *find_child(const sn_module *module, const char *name, size_t length)
{
    for (int64_t i = 0; i < module->child_count; i++)
        if (strncmp(module->children[i].name, name, length) == 0 &&
            !module->children[i].name[length])
            return module->children[i].module;
    return NULL;
}

static bool check_name(sn_ctx *cx, const sn_module *module, const char *name)
{
    return SN_GIVEN(cx, "module", module) && SN_GIVEN(cx, "module", name) &&
           SN_CHECK(cx, *name && !strchr(name, '.'), SN_ERR_ARGUMENT,
                    "module: the name \"%s\" is empty or has a dot", name) &&
           SN_CHECK(cx,
                    !find_child(module, name, strlen(name)) && !sn_dict_kind(module->params, name),
                    SN_ERR_ARGUMENT, "module: the name \"%s\" is taken", name);
}

static bool contains(const sn_module *tree, const sn_module *module)
{
    bool found = tree == module;
    for (int64_t i = 0; !found && i < tree->child_count; i++)
        found = contains(tree->children[i].module, module);
    return found;
}

sn_status sn_module_add_child(sn_ctx *cx, sn_module *module, const char *name, sn_module *child)
{
    if (!check_name(cx, module, name) || !SN_GIVEN(cx, "module", child) ||
        !SN_CHECK(cx, !contains(child, module), SN_ERR_ARGUMENT,
                  "module: \"%s\" would contain itself", name) ||
        !sn_reserve(cx, &module->children, &module->child_capacity, module->child_count + 1,
                    sizeof(sn_child)))
        return sn_error(cx);
    char *kept = sn_keep_text(cx, name);
    if (!kept)
        return sn_error(cx);
    module->children[module->child_count++] = (sn_child){kept, sn_retain(child)};
    if (!child->parent) {
        child->parent = module;
        child->name = kept;
    }
    return SN_OK;
}

void sn_remove_child(sn_module *module, const char *name)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < module->child_count; i++)
        if (strcmp(module->children[i].name, name) == 0)
            disown(module, module->children[i]);
        else
            module->children[kept++] = module->children[i];
    module->child_count = kept;
}

sn_status sn_module_add_param(sn_ctx *cx, sn_module *module, const char *name, sn_tensor *param)
{
    if (!check_name(cx, module, name) || !SN_FLOAT(cx, "module", param) ||
        !SN_CHECK(cx, sn_is_contiguous(param) && (!param->node || param->port == SN_LEAF_PORT),
                  SN_ERR_ARGUMENT,
                  "module: the parameter \"%s\" must be contiguous, and no tracked result", name))
        return sn_error(cx);
    if (!module->params)
        module->params = sn_retain(sn_dict_new(cx));
    return sn_dict_set_tensor(cx, module->params, name, param);
}

sn_module *sn_module_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                               const sn_module_class *type, size_t size, void *state)
{
    sn_module draft = {
        .state = state, .blank = parent && parent->blank, .split = parent && parent->split};
    SN_READ_OPTS(cx, "module", draft.type, type, size);
    sn_module *module = sn_alloc(cx, sizeof *module, destroy_module);
    if (!module) {
        destroy_module(&draft);
        return NULL;
    }
    *module = draft;
    module->key = sn_hash_text(sn_hash(parent ? parent->key : cx->seed, '.'), name ? name : "");
    return !parent || sn_module_add_child(cx, parent, name, module) == SN_OK ? module : NULL;
}

sn_module *sn_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                        const sn_module_class *type, const void *state, size_t size)
{
    void *copy = sn_object_new(cx, size, NULL);
    sn_module_class owning = *type;
    owning.destroy = sn_release;
    return sn_module_new(cx, parent, name, &owning, copy ? memcpy(copy, state, size) : NULL);
}

/* Follows the path up to its last dot, and leaves `path` at what comes after. */
static sn_module *descend(sn_module *module, const char **path)
{
    for (const char *dot; module && (dot = strchr(*path, '.')); *path = dot + 1)
        module = find_child(module, *path, (size_t)(dot - *path));
    return module;
}

sn_module *sn_module_child(sn_ctx *cx, sn_module *module, const char *path)
{
    if (!SN_GIVEN(cx, "module", module) || !SN_GIVEN(cx, "module", path))
        return NULL;
    const char *name = path;
    module = descend(module, &name);
    module = module ? find_child(module, name, strlen(name)) : NULL;
    return module ? module : SN_REFUSE(cx, SN_ERR_ARGUMENT, "there is no module \"%s\"", path);
}

sn_tensor *sn_module_param(sn_ctx *cx, sn_module *module, const char *path)
{
    if (!SN_GIVEN(cx, "module", module) || !SN_GIVEN(cx, "module", path))
        return NULL;
    const char *name = path;
    module = descend(module, &name);
    if (!module || !sn_dict_kind(module->params, name))
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "there is no parameter \"%s\"", path);
    return sn_dict_tensor(cx, module->params, name);
}

sn_dict *sn_module_config(sn_ctx *cx, sn_module *module)
{
    if (!SN_GIVEN(cx, "module", module))
        return NULL;
    if (!module->config && sn_block_of(module)->owner != cx)
        return sn_dict_new(cx); /* another context's module is only read */
    if (!module->config)
        module->config = sn_retain(sn_dict_new(cx));
    return module->config;
}

/* Allocates nothing, so it works under an error. */
static int print_path(char *text, int size, const sn_module *module)
{
    if (!module->parent)
        return sn_print(text, (size_t)size, "%s", "");
    int length = print_path(text, size, module->parent);
    length +=
        sn_print(text + length, (size_t)(size - length), "%s%s", length ? "." : "", module->name);
    return length < size ? length : size - 1;
}

void sn_locate_error(sn_ctx *cx, const sn_module *module)
{
    char path[256];
    if (!cx || sn_ok(cx) || cx->located || !module || print_path(path, sizeof path, module) == 0)
        return;
    sn_error_within(cx, path);
    cx->located = true;
}

sn_tensor *sn_forward_sized(sn_ctx *cx, sn_module *module, sn_tensor *x,
                            const sn_forward_opts *opts, size_t size)
{
    sn_forward_opts o;
    if (!SN_READ_OPTS(cx, "forward", o, opts, size) || !SN_GIVEN(cx, "forward", module) ||
        !SN_GIVEN(cx, "forward", x))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = NULL;
    if (SN_CHECK(cx, module->type.forward, SN_ERR_UNSUPPORTED,
                 "the module has no forward function"))
        y = module->type.forward(cx, module->state, module, x, &o);
    if (!y)
        sn_fail(cx, SN_ERR_STATE, "the forward function returned NULL");
    sn_locate_error(cx, module);
    return sn_scope_keep(cx, scope, y);
}
