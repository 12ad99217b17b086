/* The members of an options struct, to and from a dictionary. */
#include "ckpt/members.h"

#include "base/strings.h"

bool sn_member_is_set(const void *options, const sn_member *member)
{
    const void *value = sn_member_in(options, member);
    switch (member->type) {
    case SN_MEMBER_INT: return *(const int64_t *)value != 0;
    case SN_MEMBER_REAL: return *(const double *)value != 0;
    case SN_MEMBER_FLAG: return *(const bool *)value;
    case SN_MEMBER_CHOICE: return *(const int *)value != 0;
    case SN_MEMBER_TEXT: return *(const char *const *)value != NULL;
    }
    return false;
}

static void write_choice(sn_ctx *cx, sn_dict *dict, const sn_member *member, int index)
{
    int count = 0;
    while (member->choices[count])
        count++;
    if (sn_check_range(cx, "options", member->key, index, 0, count - 1))
        sn_dict_set_text(cx, dict, member->key, member->choices[index]);
}

void sn_member_write(sn_ctx *cx, sn_dict *dict, const void *options, const sn_member *member)
{
    const void *value = sn_member_in(options, member);
    const char *key = member->key;
    switch (member->type) {
    case SN_MEMBER_INT: sn_dict_set_int(cx, dict, key, *(const int64_t *)value); break;
    case SN_MEMBER_REAL: sn_dict_set_real(cx, dict, key, *(const double *)value); break;
    case SN_MEMBER_FLAG: sn_dict_set_int(cx, dict, key, *(const bool *)value ? 1 : 0); break;
    case SN_MEMBER_CHOICE: write_choice(cx, dict, member, *(const int *)value); break;
    case SN_MEMBER_TEXT: sn_dict_set_text(cx, dict, key, *(const char *const *)value); break;
    }
}

static int read_choice(sn_ctx *cx, const sn_dict *dict, const sn_member *member)
{
    const char *name = sn_dict_text(cx, dict, member->key);
    if (!name)
        return 0;
    int index = sn_name_index(member->choices, name);
    if (index >= 0)
        return index;
    sn_fail(cx, SN_ERR_UNSUPPORTED, "%s is \"%s\", but must be %s", member->key, name,
            sn_join_names(cx, member->choices));
    return 0;
}

void sn_member_read(sn_ctx *cx, const sn_dict *dict, void *options, const sn_member *member)
{
    void *value = sn_member_in(options, member);
    const char *key = member->key;
    if (!sn_dict_kind(dict, key))
        return;
    switch (member->type) {
    case SN_MEMBER_INT: *(int64_t *)value = sn_dict_int(cx, dict, key); break;
    case SN_MEMBER_REAL: *(double *)value = sn_dict_real(cx, dict, key); break;
    case SN_MEMBER_FLAG: *(bool *)value = sn_dict_int(cx, dict, key) != 0; break;
    case SN_MEMBER_CHOICE: *(int *)value = read_choice(cx, dict, member); break;
    case SN_MEMBER_TEXT: *(const char **)value = sn_dict_text(cx, dict, key); break;
    }
}
