/* The tree: making modules, finding them, and running them. */
#include "nn/module.h"

#include "autograd/hooks.h"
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

/* `name` has `length` bytes, and need not end there. */
static sn_module *find_child(const sn_module *module, const char *name, size_t length)
{
    for (int64_t i = 0; i < module->child_count; i++) {
        const sn_child *child = &module->children[i];
        if (strncmp(child->name, name, length) == 0 && child->name[length] == '\0')
            return child->module;
    }
    return NULL;
}

sn_module *sn_find_child(const sn_module *module, const char *name)
{
    return module ? find_child(module, name, strlen(name)) : NULL;
}

bool sn_check_new_name(sn_ctx *cx, const sn_module *module, const char *name)
{
    if (!SN_GIVEN(cx, "module", module) || !SN_GIVEN(cx, "module", name))
        return false;
    if (*name == '\0' || strchr(name, '.'))
        sn_fail(cx, SN_ERR_ARGUMENT, "module: the name \"%s\" is empty or has a dot", name);
    else if (find_child(module, name, strlen(name)) || sn_dict_kind(module->params, name))
        sn_fail(cx, SN_ERR_ARGUMENT, "module: the name \"%s\" is taken", name);
    return sn_ok(cx);
}

static bool contains(const sn_module *tree, const sn_module *module)
{
    if (tree == module)
        return true;
    for (int64_t i = 0; i < tree->child_count; i++)
        if (contains(tree->children[i].module, module))
            return true;
    return false;
}

sn_status sn_module_add_child(sn_ctx *cx, sn_module *module, const char *name, sn_module *child)
{
    if (!sn_check_new_name(cx, module, name) || !SN_GIVEN(cx, "module", child))
        return sn_error(cx);
    if (contains(child, module))
        return sn_fail(cx, SN_ERR_ARGUMENT, "module: \"%s\" would contain itself", name);
    int64_t count = module->child_count;
    if (!sn_reserve(cx, &module->children, &module->child_capacity, count + 1, sizeof(sn_child)))
        return sn_error(cx);
    char *kept_name = sn_keep_text(cx, name);
    if (!kept_name)
        return sn_error(cx);

    module->children[count] =
        (sn_child){.name = kept_name, .module = sn_retain(child), .added = module->complete};
    module->child_count++;
    if (!child->parent) {
        child->parent = module;
        child->name = kept_name;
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

sn_status sn_set_param(sn_ctx *cx, sn_module *module, const char *name, sn_tensor *param)
{
    if (!module->params)
        module->params = sn_retain(sn_dict_new(cx));
    return sn_dict_set_tensor(cx, module->params, name, param);
}

sn_status sn_module_add_param(sn_ctx *cx, sn_module *module, const char *name, sn_tensor *param)
{
    if (!sn_check_new_name(cx, module, name) || !SN_FLOAT(cx, "module", param))
        return sn_error(cx);
    bool is_result = param->node && param->port != SN_LEAF_PORT;
    if (is_result || !sn_is_contiguous(param))
        return sn_fail(cx, SN_ERR_ARGUMENT,
                       "module: the parameter \"%s\" must be contiguous, and no tracked result",
                       name);
    return sn_set_param(cx, module, name, param);
}

sn_module *sn_module_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                               const sn_module_class *type, size_t size, void *state)
{
    sn_module fields = {.state = state, .sharded = parent && parent->sharded};
    SN_READ_OPTS(cx, "module", fields.type, type, size);
    sn_module *module = sn_alloc(cx, sizeof *module, destroy_module);
    if (!module) {
        destroy_module(&fields);
        return NULL;
    }
    *module = fields;
    uint64_t parent_key = parent ? parent->key : cx->seed;
    module->key = sn_hash_text(sn_hash(parent_key, '.'), name ? name : "");
    if (parent && sn_module_add_child(cx, parent, name, module) != SN_OK)
        return NULL;
    return module;
}

sn_module *sn_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                        const sn_module_class *type, const void *state, size_t size)
{
    void *copy = sn_object_new(cx, size, NULL);
    if (copy)
        memcpy(copy, state, size);
    sn_module_class owning = *type;
    owning.destroy = sn_release;
    return sn_module_new(cx, parent, name, &owning, copy);
}

/* Follows a path up to its last dot, and sets `last_name` to what comes after. NULL if there is no
 * such module. */
static sn_module *descend(sn_module *module, const char *path, const char **last_name)
{
    const char *dot = strchr(path, '.');
    while (module && dot) {
        module = find_child(module, path, (size_t)(dot - path));
        path = dot + 1;
        dot = strchr(path, '.');
    }
    *last_name = path;
    return module;
}

sn_module *sn_module_child(sn_ctx *cx, sn_module *module, const char *path)
{
    if (!SN_GIVEN(cx, "module", module) || !SN_GIVEN(cx, "module", path))
        return NULL;
    const char *name;
    sn_module *parent = descend(module, path, &name);
    sn_module *child = parent ? find_child(parent, name, strlen(name)) : NULL;
    if (!child)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "there is no module \"%s\"", path);
    return child;
}

sn_tensor *sn_module_param(sn_ctx *cx, sn_module *module, const char *path)
{
    if (!SN_GIVEN(cx, "module", module) || !SN_GIVEN(cx, "module", path))
        return NULL;
    const char *name;
    sn_module *owner = descend(module, path, &name);
    if (!owner || !sn_dict_kind(owner->params, name))
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "there is no parameter \"%s\"", path);
    return sn_dict_tensor(cx, owner->params, name);
}

const char *sn_param_path(sn_ctx *cx, const sn_module *module, const char *name)
{
    const char *path = name;
    for (const sn_module *step = module; step->parent; step = step->parent)
        path = sn_format(cx, "%s.%s", step->name, path);
    return path;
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

/* Returns the length of what fitted. It allocates nothing, so it works under an error. */
static int print_path(char *text, int size, const sn_module *module)
{
    if (!module->parent) {
        text[0] = '\0';
        return 0;
    }
    int length = print_path(text, size, module->parent);
    const char *separator = length > 0 ? "." : "";
    length += sn_print(text + length, (size_t)(size - length), "%s%s", separator, module->name);
    return length < size ? length : size - 1;
}

void sn_locate_error(sn_ctx *cx, const sn_module *module)
{
    if (!cx || sn_ok(cx) || cx->located || !module || !module->parent)
        return;
    char path[256];
    print_path(path, sizeof path, module);
    sn_error_within(cx, path);
    cx->located = true;
}

sn_tensor *sn_forward_sized(sn_ctx *cx, sn_module *module, sn_tensor *x,
                            const sn_forward_opts *opts, size_t size)
{
    sn_forward_opts passed;
    if (!SN_READ_OPTS(cx, "forward", passed, opts, size) || !SN_GIVEN(cx, "forward", module) ||
        !SN_GIVEN(cx, "forward", x))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = NULL;
    if (module->type.forward)
        y = module->type.forward(cx, module->state, module, x, &passed);
    else
        sn_fail(cx, SN_ERR_UNSUPPORTED, "the module has no forward function");
    if (!y)
        sn_fail(cx, SN_ERR_STATE, "the forward function returned NULL");
    sn_locate_error(cx, module);
    if (sn_ok(cx) && cx->hooks && cx->hooks->after_forward)
        y = cx->hooks->after_forward(cx, cx->hooks->state, module, x, &passed, y);
    return sn_scope_keep(cx, scope, y);
}
