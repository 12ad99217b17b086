/* The memory of a template or of a rendering, its limits, and its errors. */
#include "text/jinja/value.h"

#define BLOCK_BYTES (1 << 14)
#define ALIGNMENT 16
#define CHARACTERS_PER_STEP 32

/* An object, with `size` bytes after its header. */
typedef struct jinja_block {
    struct jinja_block *older;
    int64_t used, size;
    _Alignas(ALIGNMENT) char bytes[];
} jinja_block;

static void destroy_jinja(void *object)
{
    jinja *j = object;
    while (j->blocks) {
        jinja_block *newest = j->blocks;
        j->blocks = newest->older;
        sn_release(newest);
    }
}

jinja *sn_jinja_new(sn_ctx *cx)
{
    jinja *j = sn_alloc(cx, sizeof *j, destroy_jinja);
    if (j)
        *j = (jinja){.cx = cx, .line = 1};
    return j;
}

static void fail_at_limit(jinja *j, const char *limit)
{
    sn_fail(j->cx, SN_ERR_RANGE, "line %d: it needs more than the limit of %s", j->line, limit);
}

static bool add_block(jinja *j, int64_t size)
{
    j->bytes += size;
    if (j->bytes > (int64_t)SN_JINJA_MAX_MIB << 20) {
        fail_at_limit(j, sn_format(j->cx, "%d MiB", SN_JINJA_MAX_MIB));
        return false;
    }
    sn_scope scope = sn_scope_open(j->cx);
    jinja_block *block = sn_retain(sn_alloc(j->cx, sizeof *block + (size_t)size, NULL));
    sn_scope_close(j->cx, scope);
    if (!block)
        return false;
    block->older = j->blocks;
    block->size = size;
    j->blocks = block;
    return true;
}

void *sn_jinja_alloc(jinja *j, int64_t count, size_t each)
{
    if (!sn_ok(j->cx))
        return NULL;
    int64_t size = sn_round_up(count * (int64_t)each, ALIGNMENT);
    bool fits = j->blocks && j->blocks->used + size <= j->blocks->size;
    if (!fits && !add_block(j, sn_imax(size, BLOCK_BYTES)))
        return NULL;
    void *memory = j->blocks->bytes + j->blocks->used;
    j->blocks->used += size;
    return memory;
}

jinja_value sn_jinja_fail(jinja *j, const char *format, ...)
{
    char problem[400];
    va_list args;
    va_start(args, format);
    sn_vprint(problem, sizeof problem, format, args);
    va_end(args);
    sn_fail(j->cx, SN_ERR_FORMAT, "line %d: %s", j->line, problem);
    return jinja_undefined("");
}

jinja_value sn_jinja_refuse(jinja *j, const char *what, const char *name)
{
    sn_fail(j->cx, SN_ERR_UNSUPPORTED, "line %d: the %s \"%.80s\" is not supported", j->line, what,
            name);
    return jinja_undefined("");
}

bool sn_jinja_spend(jinja *j, int64_t steps)
{
    j->steps += steps;
    if (j->steps > SN_JINJA_MAX_STEPS && sn_ok(j->cx))
        fail_at_limit(j, sn_counted(j->cx, SN_JINJA_MAX_STEPS, "step"));
    return sn_ok(j->cx);
}

bool sn_jinja_spend_on_text(jinja *j, int64_t characters)
{
    return sn_jinja_spend(j, characters / CHARACTERS_PER_STEP);
}

bool sn_jinja_descend(jinja *j)
{
    if (j->depth == SN_JINJA_MAX_DEPTH)
        fail_at_limit(j, sn_format(j->cx, "%d levels of nesting", SN_JINJA_MAX_DEPTH));
    if (!sn_jinja_spend(j, 1))
        return false;
    j->depth++;
    return true;
}
