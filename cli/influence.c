/* The influence matrix, with a shade for each factor of ten and a mark for each leak. A cell is two
 * characters wide, which makes it about square. */
#include "cli/influence.h"

#include "base/os.h"
#include "base/strings.h"

#include <math.h>

#define SHADES 4
#define MARGIN_COLUMNS 8
#define MIN_CELLS 4
#define MAX_CELLS 40

typedef struct matrix {
    const double *values; /* [length, length] */
    int64_t length;
} matrix;

typedef struct cell {
    double influence; /* the largest of an input on an output at or after it */
    bool leaks;       /* some input has influence on an earlier output */
} cell;

/* Of the square of that side whose corner is at `row` and `column`. */
static cell summarise(matrix all, int64_t row, int64_t column, int64_t side)
{
    cell summary = {0};
    int64_t end_row = sn_imin(row + side, all.length);
    int64_t end_column = sn_imin(column + side, all.length);
    for (int64_t output = row; output < end_row; output++) {
        for (int64_t input = column; input < end_column; input++) {
            double value = all.values[output * all.length + input];
            if (input <= output)
                summary.influence = fmax(summary.influence, value);
            else if (value != 0)
                summary.leaks = true;
        }
    }
    return summary;
}

static const char *cell_text(cell square, double strongest, bool unicode, bool colour)
{
    static const char *const ascii_shades[SHADES] = {"##", "++", "--", ".."};
    static const char *const block_shades[SHADES] = {"██", "▓▓", "▒▒", "░░"};
    if (square.leaks)
        return colour ? "\033[1;31mXX\033[0m" : "XX";
    if (square.influence == 0)
        return "  ";
    double tenfolds = log10(strongest / square.influence);
    int shade = (int)fmin(SHADES - 1, fmax(0, tenfolds));
    return unicode ? block_shades[shade] : ascii_shades[shade];
}

void draw_influence(sn_ctx *cx, sn_tensor *influence)
{
    int64_t length = sn_tensor_dim(influence, 0);
    double *values = sn_array(cx, length * length, sizeof *values);
    if (sn_tensor_read(cx, influence, SN_F64, values, length * length) != SN_OK)
        return;
    matrix all = {.values = values, .length = length};
    double strongest = summarise(all, 0, 0, length).influence;

    int64_t columns = sn_int_or(sn_terminal_width(stdout), 80);
    int64_t cells = sn_imax(MIN_CELLS, sn_imin(MAX_CELLS, (columns - MARGIN_COLUMNS) / 2));
    int64_t side = sn_ceil_div(length, cells);
    bool unicode = sn_terminal_has_unicode();
    bool colour = sn_terminal_has_colour(stdout);

    printf("output  input 0 to %" PRId64, length - 1);
    if (side > 1)
        printf(", %" PRId64 " to a cell", side);
    putchar('\n');
    for (int64_t row = 0; row < length; row += side) {
        printf("%6" PRId64 "%s", row, unicode ? "│" : "|");
        for (int64_t column = 0; column < length; column += side)
            fputs(cell_text(summarise(all, row, column, side), strongest, unicode, colour), stdout);
        putchar('\n');
    }
    puts("blank: 0, shade: tenfold, XX: a leak");
}
