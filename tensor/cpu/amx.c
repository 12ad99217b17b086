/* Intel's AMX: eight tile registers of 16 rows x 64 bytes, and a product of two tiles of bf16 pairs
 * that adds to a tile of float32. The instructions are written out, so that no flag is needed and
 * the compiler knows that they touch memory. */
#include "tensor/cpu/cpu.h"

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

#define TILE_COUNT 8

/* The arguments of arch_prctl(), which older headers lack */
#define REQUEST_PERMISSION 0x1023
#define TILE_DATA 18

/* Linux wants to be asked, for the tiles add 8 KiB to each signal's frame. It refuses if the
 * processor has none, or if a thread's alternate signal stack is too small. */
bool sn_amx_request(void)
{
#ifdef __linux__
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

typedef struct tile_config {
    uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_config;

void sn_amx_begin(void)
{
    tile_config config = {.palette = 1};
    for (int tile = 0; tile < TILE_COUNT; tile++) {
        config.row_bytes[tile] = SN_AMX_SIDE * sizeof(float);
        config.rows[tile] = SN_AMX_SIDE;
    }
    __asm__ volatile("ldtilecfg %0" : : "m"(config));
}

void sn_amx_end(void)
{
    __asm__ volatile("tilerelease");
}

/* A tile's number is part of the instruction, so these cannot be functions. */
#define ZERO(tile) __asm__ volatile("tilezero %tmm" #tile)
#define ADD_PRODUCT(sum, a, b) __asm__ volatile("tdpbf16ps %tmm" #b ", %tmm" #a ", %tmm" #sum)
#define LOAD(tile, from, i, j)                                                           \
    __asm__ volatile("tileloadd (%0,%1,4), %%tmm" #tile                                  \
                     :                                                                   \
                     : "r"(sn_submatrix(from, (i)*SN_AMX_SIDE, j).data), "r"((from).row) \
                     : "memory")
#define STORE(tile, to)                                                                 \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,4)"                             \
                     :                                                                  \
                     : "r"(sn_submatrix(to, (tile)*SN_AMX_SIDE, 0).data), "r"((to).row) \
                     : "memory")

/* Tiles 0 to 2 are c, 3 to 5 are a, and 6 is b. */
void sn_amx_multiply(sn_matrix a, sn_matrix b, int64_t pairs, sn_matrix c)
{
    ZERO(0);
    ZERO(1);
    ZERO(2);
    for (int64_t step = 0; step < pairs / SN_AMX_SIDE; step++) {
        LOAD(6, b, step, 0);
        LOAD(3, a, 0, step * SN_AMX_SIDE);
        ADD_PRODUCT(0, 3, 6);
        LOAD(4, a, 1, step * SN_AMX_SIDE);
        ADD_PRODUCT(1, 4, 6);
        LOAD(5, a, 2, step * SN_AMX_SIDE);
        ADD_PRODUCT(2, 5, 6);
    }
    STORE(0, c);
    STORE(1, c);
    STORE(2, c);
}
