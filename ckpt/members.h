/* Storing the members of an options struct in a dictionary, and reading them back, by a table. */
#ifndef SN_CKPT_MEMBERS_H
#define SN_CKPT_MEMBERS_H

#include <sennit/dict.h>

typedef enum sn_member_type {
    SN_MEMBER_INT,    /* int64_t */
    SN_MEMBER_REAL,   /* double */
    SN_MEMBER_FLAG,   /* bool, stored as 0 or 1 */
    SN_MEMBER_CHOICE, /* an enum, stored by its name */
    SN_MEMBER_TEXT,   /* const char * */
} sn_member_type;

typedef struct sn_member {
    const char *key;
    size_t offset;
    sn_member_type type;
    const char *const *choices; /* the names of an enum's values, from 0, ending with NULL */
} sn_member;

static inline void *sn_member_in(const void *options, const sn_member *member)
{
    return (char *)options + member->offset;
}

/* Is it anything but zero, false or NULL? */
bool sn_member_is_set(const void *options, const sn_member *member);

/* An enum that is out of range is an error. */
void sn_member_write(sn_ctx *cx, sn_dict *dict, const void *options, const sn_member *member);

/* Leaves the member as it is if the key is absent. Text is borrowed from the dictionary. */
void sn_member_read(sn_ctx *cx, const sn_dict *dict, void *options, const sn_member *member);

#endif
