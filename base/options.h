/* Options in which zero is the default, and SN_ZERO or SN_NONE a real zero. */
#ifndef SN_BASE_OPTIONS_H
#define SN_BASE_OPTIONS_H

#include <sennit/context.h>

/* The number that an option stands for. */
static inline int64_t sn_int_value(int64_t option)
{
    return option == SN_NONE ? 0 : option;
}

static inline double sn_real_value(double option)
{
    return option == SN_ZERO ? 0 : option;
}

/* The option that stands for a number. */
static inline int64_t sn_int_option(int64_t value)
{
    return value == 0 ? SN_NONE : value;
}

static inline double sn_real_option(double value)
{
    return value == 0 ? SN_ZERO : value;
}

#endif
