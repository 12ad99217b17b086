/* Finding the module in which a leak begins. Calls end from the inside out, so the first to end
 * that leaks by itself is the innermost. A module is judged only if its input and its output have
 * the rows and positions of the model's; otherwise the blame goes to the one around it. */
#include "nn/causality/probe.h"

typedef struct call {
    sn_bound *bound;
    sn_tensor *input, *output;
} call;

/* The calls of sn_forward() in one run, in the order in which they ended. An object. */
typedef struct calls {
    call *at;
    int64_t count, capacity;
} calls;

static void destroy_calls(void *object)
{
    calls *all = object;
    for (int64_t i = 0; i < all->count; i++) {
        sn_release(all->at[i].bound);
        sn_release(all->at[i].input);
        sn_release(all->at[i].output);
    }
    sn_release(all->at);
}

/* It keeps copies, since a module may go on to change a tensor in place. */
static sn_tensor *note_call(sn_ctx *cx, void *state, sn_module *module, sn_tensor *x,
                            const sn_forward_opts *opts, sn_tensor *y)
{
    calls *all = state;
    call ended = {.bound = sn_bind(cx, module, opts),
                  .input = sn_copy_as(cx, x, x->dtype),
                  .output = sn_copy_as(cx, y, y->dtype)};
    if (!sn_ok(cx) || !sn_reserve(cx, &all->at, &all->capacity, all->count + 1, sizeof ended))
        return NULL;
    sn_retain(ended.bound);
    sn_retain(ended.input);
    sn_retain(ended.output);
    all->at[all->count] = ended;
    all->count++;
    return y;
}

typedef struct search {
    const sn_probe *probe;
    const sn_leak *leak;
    int64_t rows, tokens;
    const calls *base, *changed; /* `changed` is NULL if only a gradient shows the leak */
} search;

static sn_tensor *run_with(sn_ctx *cx, const search *job, sn_tensor *input, const sn_hooks *hooks)
{
    bool was_recording = sn_set_recording(cx, false);
    cx->hooks = hooks;
    sn_tensor *output =
        sn_run_probed(cx, job->probe, job->probe->module, input, NULL, job->leak->mode);
    cx->hooks = NULL;
    sn_set_recording(cx, was_recording);
    return output;
}

static const calls *calls_for(sn_ctx *cx, const search *job, sn_tensor *input)
{
    calls *all = sn_alloc(cx, sizeof *all, destroy_calls);
    run_with(cx, job, input, &(sn_hooks){.after_forward = note_call, .state = all});
    return sn_ok(cx) ? all : NULL;
}

/* Is it [rows, length, ...], or the same with those two axes joined? */
static bool has_tokens(const search *job, const sn_tensor *t)
{
    if (sn_tensor_count(t) == 0)
        return false;
    if (sn_tensor_dim(t, 0) == job->rows && sn_tensor_dim(t, 1) == job->probe->length)
        return true;
    return job->changed && sn_tensor_dim(t, 0) == job->tokens;
}

/* By changes */

typedef struct patch {
    int64_t calls_left; /* that end before the one whose output is replaced */
    sn_tensor *output;
} patch;

static sn_tensor *apply_patch(sn_ctx *cx, void *state, sn_module *module, sn_tensor *x,
                              const sn_forward_opts *opts, sn_tensor *y)
{
    (void)cx, (void)module, (void)x, (void)opts;
    patch *plan = state;
    plan->calls_left--;
    return plan->calls_left == -1 ? plan->output : y;
}

static bool differ(sn_ctx *cx, const search *job, sn_tensor *a, sn_tensor *b, sn_tokens watched)
{
    return sn_compare_tokens(cx, job->probe, a, b, watched, job->tokens).token != SN_NO_TOKEN;
}

/* A module may look ahead and be harmless, as a centred convolution is if its result is shifted. So
 * what it leaked is put into the base run, where it must move the output that leaks. */
static bool reaches_the_output(sn_ctx *cx, const search *job, int64_t index)
{
    const sn_leak *leak = job->leak;
    sn_tokens leaked = leak->watched;
    if (leak->input / job->probe->length == leak->output / job->probe->length)
        leaked.end = leak->output + 1;
    patch plan = {.calls_left = index,
                  .output = sn_splice(cx, job->base->at[index].output,
                                      job->changed->at[index].output, leaked, job->tokens)};
    sn_hooks hooks = {.after_forward = apply_patch, .state = &plan};
    sn_tensor *patched = run_with(cx, job, leak->base, &hooks);
    sn_tensor *unpatched = job->base->at[job->base->count - 1].output;
    sn_tokens only_output = {.first = leak->output, .end = leak->output + 1};
    return differ(cx, job, unpatched, patched, only_output);
}

/* A model may take another way for another input. From there on its calls cannot be compared. */
static bool are_alike(const call *a, const call *b)
{
    return a->bound->module == b->bound->module && sn_same_dims(a->input->shape, b->input->shape) &&
           sn_same_dims(a->output->shape, b->output->shape) && a->output->dtype == b->output->dtype;
}

static bool leaks_a_change(sn_ctx *cx, const search *job, int64_t index)
{
    const call *base = &job->base->at[index];
    if (index >= job->changed->count || !are_alike(base, &job->changed->at[index]))
        return false;
    const call *changed = &job->changed->at[index];
    sn_tokens watched = job->leak->watched;
    return !differ(cx, job, base->input, changed->input, watched) &&
           differ(cx, job, base->output, changed->output, watched) &&
           reaches_the_output(cx, job, index);
}

/* The search */

static bool leaks_by_itself(sn_ctx *cx, const search *job, int64_t index)
{
    const call *base = &job->base->at[index];
    if (!has_tokens(job, base->input) || !has_tokens(job, base->output))
        return false;
    if (job->changed)
        return leaks_a_change(cx, job, index);
    return sn_part_has_gradient(cx, job->probe, base->bound, base->input, job->leak);
}

/* NULL if the module is not in the tree. */
static const char *path_in(sn_ctx *cx, const sn_module *tree, const sn_module *module)
{
    if (tree == module)
        return "";
    for (int64_t i = 0; i < tree->child_count; i++) {
        const char *inner = path_in(cx, tree->children[i].module, module);
        if (inner)
            return sn_format(cx, "%s%s%s", tree->children[i].name, *inner ? "." : "", inner);
    }
    return NULL;
}

const char *sn_locate_leak(sn_ctx *cx, const sn_probe *probe, const sn_leak *leak)
{
    int64_t rows = sn_tensor_dim(leak->base, 0);
    search job = {.probe = probe, .leak = leak, .rows = rows, .tokens = rows * probe->length};
    job.base = calls_for(cx, &job, leak->base);
    if (leak->changed)
        job.changed = calls_for(cx, &job, leak->changed);

    /* The last call is that of the probed module. */
    for (int64_t i = 0; sn_ok(cx) && i < job.base->count - 1; i++) {
        sn_scope scope = sn_scope_open(cx);
        bool leaks = leaks_by_itself(cx, &job, i);
        sn_scope_close(cx, scope);
        const char *path = leaks ? path_in(cx, probe->module, job.base->at[i].bound->module) : NULL;
        if (path)
            return path;
    }
    return "";
}
