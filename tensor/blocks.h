/* The quantised dtypes, laid out as in GGUF files. A block holds some consecutive weights of a row
 * as small integers q, with scales in f16. Blocks need no alignment. */
#ifndef SN_TENSOR_BLOCKS_H
#define SN_TENSOR_BLOCKS_H

#include <stdint.h>

#define SN_UNIT 32        /* weights in a small block; all dtypes are decoded so many at a time */
#define SN_SUPERBLOCK 256 /* weights in a block of the K types */

typedef uint8_t sn_half[2];

/* scale q */
typedef struct sn_q8_0 {
    sn_half scale;
    int8_t q[SN_UNIT];
} sn_q8_0;

/* scale (q - 8). Byte j has weight j in its low half, and weight j + 16 in its high half. */
typedef struct sn_q4_0 {
    sn_half scale;
    uint8_t q[SN_UNIT / 2];
} sn_q4_0;

/* scale (q - 16). Bit j of `high` is the fifth bit of weight j. */
typedef struct sn_q5_0 {
    sn_half scale;
    uint8_t high[SN_UNIT / 8];
    uint8_t q[SN_UNIT / 2];
} sn_q5_0;

/* Each of the eight units has a factor s and an offset m of six bits. */
typedef struct sn_k_scales {
    sn_half scale, offset_scale;
    uint8_t packed[12];
} sn_k_scales;

/* scale s q - offset_scale m. An even unit has the low halves of 32 bytes, and the next the high.
 */
typedef struct sn_q4_k {
    sn_k_scales scales;
    uint8_t q[SN_SUPERBLOCK / 2];
} sn_q4_k;

/* The same, and bit u of high[j] is the fifth bit of weight j of unit u. */
typedef struct sn_q5_k {
    sn_k_scales scales;
    uint8_t high[SN_UNIT];
    uint8_t q[SN_SUPERBLOCK / 2];
} sn_q5_k;

/* scale s (q - 32), with a factor s for every 16 weights. Four units share 64 bytes of `low`, with
 * four bits for a weight, and 32 bytes of `high`, with two. */
typedef struct sn_q6_k {
    uint8_t low[SN_SUPERBLOCK / 2];
    uint8_t high[SN_SUPERBLOCK / 4];
    int8_t factors[SN_SUPERBLOCK / 16];
    sn_half scale;
} sn_q6_k;

/* Encoders, for a whole number of blocks. They round to nearest, and keep denormal numbers if the
 * floating-point mode does. */
typedef void sn_encoder_fn(const float *from, int64_t count, void *to);
sn_encoder_fn sn_encode_f16, sn_encode_bf16, sn_encode_q8_0, sn_encode_q4_0;

#endif
