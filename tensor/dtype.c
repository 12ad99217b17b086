#include "tensor/dtype.h"

#include "base/common.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    bool real;
} dtypes[] = {
    [SN_F32] = {"f32", 4, true},    [SN_I32] = {"i32", 4, false},  [SN_F64] = {"f64", 8, true},
    [SN_F16] = {"f16", 2, true},    [SN_BF16] = {"bf16", 2, true}, [SN_I64] = {"i64", 8, false},
    [SN_I16] = {"i16", 2, false},   [SN_I8] = {"i8", 1, false},    [SN_U64] = {"u64", 8, false},
    [SN_U32] = {"u32", 4, false},   [SN_U16] = {"u16", 2, false},  [SN_U8] = {"u8", 1, false},
    [SN_BOOL] = {"bool", 1, false},
};

const char *sn_dtype_name(sn_dtype dtype)
{
    return (size_t)dtype < SN_LENGTH(dtypes) ? dtypes[dtype].name : NULL;
}

size_t sn_dtype_size(sn_dtype dtype)
{
    return (size_t)dtype < SN_LENGTH(dtypes) ? dtypes[dtype].size : 0;
}

bool sn_is_real(sn_dtype dtype)
{
    return dtypes[dtype].real;
}

/* f16 and bf16 are one format with two parameters: a sign, an exponent, and `digits` bits of
 * fraction. The arithmetic is in double, where their denormals are normal numbers. */
#define F16_DIGITS 10
#define BF16_DIGITS 7

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double from_short_real(uint16_t bits, int digits)
{
    int top = 0x7fff >> digits, bias = top / 2, one = 1 << digits;
    int exponent = (bits & 0x7fff) >> digits, fraction = bits & (one - 1);
    double size = exponent == top ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? fraction * power_of_two(1 - bias - digits)
                                  : (one + fraction) * power_of_two(exponent - bias - digits);
    return bits >> 15 ? -size : size;
}

static uint16_t to_short_real(double value, int digits)
{
    int top = 0x7fff >> digits, bias = top / 2;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t exponent = sn_imax((int64_t)(bits >> 52 & 0x7ff) - 1023, 1 - bias);
    int64_t code = isnan(value) ? 0x7fff : top << digits;
    if (exponent <= bias) { /* a fraction that rounds up to 2 carries into the exponent */
        double units = fabs(value) * power_of_two(digits - (int)exponent);
        code = ((exponent + bias - 1) << digits) + llrint(units);
    }
    return (uint16_t)((int64_t)(bits >> 63 << 15) | code);
}

double sn_load(sn_dtype dtype, const void *array, int64_t index)
{
    switch (dtype) {
    case SN_F32: return ((const float *)array)[index];
    case SN_F64: return ((const double *)array)[index];
    case SN_F16: return from_short_real(((const uint16_t *)array)[index], F16_DIGITS);
    case SN_BF16: return from_short_real(((const uint16_t *)array)[index], BF16_DIGITS);
    case SN_I64: return (double)((const int64_t *)array)[index];
    case SN_I32: return ((const int32_t *)array)[index];
    case SN_I16: return ((const int16_t *)array)[index];
    case SN_I8: return ((const int8_t *)array)[index];
    case SN_U64: return (double)((const uint64_t *)array)[index];
    case SN_U32: return ((const uint32_t *)array)[index];
    case SN_U16: return ((const uint16_t *)array)[index];
    case SN_U8: return ((const uint8_t *)array)[index];
    case SN_BOOL: return ((const uint8_t *)array)[index] != 0;
    }
    return NAN;
}

#define STORE_INTEGER(type, low, high)                          \
    ((type *)array)[index] = isnan(value)              ? 0      \
                             : value <= (double)(low)  ? (low)  \
                             : value >= (double)(high) ? (high) \
                                                       : (type)value

void sn_store(sn_dtype dtype, void *array, int64_t index, double value)
{
    switch (dtype) {
    case SN_F32: ((float *)array)[index] = (float)value; break;
    case SN_F64: ((double *)array)[index] = value; break;
    case SN_F16: ((uint16_t *)array)[index] = to_short_real(value, F16_DIGITS); break;
    case SN_BF16: ((uint16_t *)array)[index] = to_short_real(value, BF16_DIGITS); break;
    case SN_I64: STORE_INTEGER(int64_t, INT64_MIN, INT64_MAX); break;
    case SN_I32: STORE_INTEGER(int32_t, INT32_MIN, INT32_MAX); break;
    case SN_I16: STORE_INTEGER(int16_t, INT16_MIN, INT16_MAX); break;
    case SN_I8: STORE_INTEGER(int8_t, INT8_MIN, INT8_MAX); break;
    case SN_U64: STORE_INTEGER(uint64_t, 0, UINT64_MAX); break;
    case SN_U32: STORE_INTEGER(uint32_t, 0, UINT32_MAX); break;
    case SN_U16: STORE_INTEGER(uint16_t, 0, UINT16_MAX); break;
    case SN_U8: STORE_INTEGER(uint8_t, 0, UINT8_MAX); break;
    case SN_BOOL: ((uint8_t *)array)[index] = value != 0; break;
    }
}
