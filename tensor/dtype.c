/* The dtypes, and the conversion of one element to and from a double. */
#include "tensor/dtype.h"

#include "base/common.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    bool real;
    int block_bits; /* a block has two to this power of elements */
    sn_encoder_fn *encode;
} dtypes[] = {
    [SN_F64] = {.name = "f64", .size = 8, .real = true},
    [SN_F32] = {.name = "f32", .size = 4, .real = true},
    [SN_F16] = {.name = "f16", .size = 2, .real = true, .encode = sn_encode_f16},
    [SN_BF16] = {.name = "bf16", .size = 2, .real = true, .encode = sn_encode_bf16},
    [SN_I64] = {.name = "i64", .size = 8},
    [SN_I32] = {.name = "i32", .size = 4},
    [SN_I16] = {.name = "i16", .size = 2},
    [SN_I8] = {.name = "i8", .size = 1},
    [SN_U64] = {.name = "u64", .size = 8},
    [SN_U32] = {.name = "u32", .size = 4},
    [SN_U16] = {.name = "u16", .size = 2},
    [SN_U8] = {.name = "u8", .size = 1},
    [SN_BOOL] = {.name = "bool", .size = 1},
    [SN_Q8_0] = {.name = "q8_0",
                 .size = sizeof(sn_q8_0),
                 .real = true,
                 .block_bits = 5,
                 .encode = sn_encode_q8_0},
    [SN_Q4_0] = {.name = "q4_0",
                 .size = sizeof(sn_q4_0),
                 .real = true,
                 .block_bits = 5,
                 .encode = sn_encode_q4_0},
    [SN_Q5_0] = {.name = "q5_0", .size = sizeof(sn_q5_0), .real = true, .block_bits = 5},
    [SN_Q4_K] = {.name = "q4_k", .size = sizeof(sn_q4_k), .real = true, .block_bits = 8},
    [SN_Q5_K] = {.name = "q5_k", .size = sizeof(sn_q5_k), .real = true, .block_bits = 8},
    [SN_Q6_K] = {.name = "q6_k", .size = sizeof(sn_q6_k), .real = true, .block_bits = 8},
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

int64_t sn_block_length(sn_dtype dtype)
{
    return (int64_t)1 << dtypes[dtype].block_bits;
}

int64_t sn_dtype_bytes(sn_dtype dtype, int64_t count)
{
    return (count >> dtypes[dtype].block_bits) * (int64_t)dtypes[dtype].size;
}

sn_encoder_fn *sn_encoder_of(sn_dtype dtype)
{
    return dtypes[dtype].encode;
}

bool sn_dtype_named(const char *name, sn_dtype *dtype)
{
    for (int i = 0; i < SN_LENGTH(dtypes); i++) {
        if (strcmp(dtypes[i].name, name) == 0) {
            *dtype = (sn_dtype)i;
            return true;
        }
    }
    return false;
}

/* f16 and bf16 are one format with two parameters: a sign, an exponent, and `digits` bits of
 * fraction. The arithmetic is in double, where their denormals are normal numbers. */
#define F16_DIGITS 10
#define BF16_DIGITS 7
#define SHORT_SIGN 0x8000
#define SHORT_MAGNITUDE 0x7fff /* with all these bits set, it is a NaN */

#define F64_DIGITS 52
#define F64_MAX_EXPONENT 0x7ff
#define F64_BIAS 1023

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + F64_BIAS) << F64_DIGITS;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double from_short_real(uint16_t bits, int digits)
{
    int max_exponent = SHORT_MAGNITUDE >> digits;
    int bias = max_exponent / 2;
    int leading_one = 1 << digits;
    int exponent = (bits & SHORT_MAGNITUDE) >> digits;
    int fraction = bits & (leading_one - 1);

    double magnitude;
    if (exponent == max_exponent)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = fraction * power_of_two(1 - bias - digits);
    else
        magnitude = (leading_one + fraction) * power_of_two(exponent - bias - digits);
    return bits & SHORT_SIGN ? -magnitude : magnitude;
}

static uint16_t to_short_real(double value, int digits)
{
    int max_exponent = SHORT_MAGNITUDE >> digits;
    int bias = max_exponent / 2;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t exponent = (int64_t)((bits >> F64_DIGITS) & F64_MAX_EXPONENT) - F64_BIAS;
    exponent = sn_imax(exponent, 1 - bias); /* denormals share the smallest */

    int64_t magnitude;
    if (exponent <= bias) { /* a fraction that rounds up to 2 carries into the exponent */
        double units = fabs(value) * power_of_two(digits - (int)exponent);
        magnitude = ((exponent + bias - 1) << digits) + llrint(units);
    } else if (isnan(value)) {
        magnitude = SHORT_MAGNITUDE;
    } else {
        magnitude = max_exponent << digits; /* infinity */
    }
    int64_t sign = signbit(value) ? SHORT_SIGN : 0;
    return (uint16_t)(sign | magnitude);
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
    default: return NAN;
    }
}

static int64_t to_signed(double value, int64_t min, int64_t max)
{
    if (isnan(value))
        return 0;
    if (value <= (double)min)
        return min;
    if (value >= (double)max)
        return max;
    return (int64_t)value;
}

static uint64_t to_unsigned(double value, uint64_t max)
{
    if (isnan(value) || value <= 0)
        return 0;
    if (value >= (double)max)
        return max;
    return (uint64_t)value;
}

void sn_store(sn_dtype dtype, void *array, int64_t index, double value)
{
    switch (dtype) {
    case SN_F32: ((float *)array)[index] = (float)value; break;
    case SN_F64: ((double *)array)[index] = value; break;
    case SN_F16: ((uint16_t *)array)[index] = to_short_real(value, F16_DIGITS); break;
    case SN_BF16: ((uint16_t *)array)[index] = to_short_real(value, BF16_DIGITS); break;
    case SN_I64: ((int64_t *)array)[index] = to_signed(value, INT64_MIN, INT64_MAX); break;
    case SN_I32: ((int32_t *)array)[index] = (int32_t)to_signed(value, INT32_MIN, INT32_MAX); break;
    case SN_I16: ((int16_t *)array)[index] = (int16_t)to_signed(value, INT16_MIN, INT16_MAX); break;
    case SN_I8: ((int8_t *)array)[index] = (int8_t)to_signed(value, INT8_MIN, INT8_MAX); break;
    case SN_U64: ((uint64_t *)array)[index] = to_unsigned(value, UINT64_MAX); break;
    case SN_U32: ((uint32_t *)array)[index] = (uint32_t)to_unsigned(value, UINT32_MAX); break;
    case SN_U16: ((uint16_t *)array)[index] = (uint16_t)to_unsigned(value, UINT16_MAX); break;
    case SN_U8: ((uint8_t *)array)[index] = (uint8_t)to_unsigned(value, UINT8_MAX); break;
    case SN_BOOL: ((uint8_t *)array)[index] = value != 0; break;
    default: break;
    }
}
