#include "base/os.h"
#include "cli/cli.h"

#include <math.h>

#define LARGEST_DRAWN 2048

static const flag flags[] = {
    {"probing", HEADING, ONCE, NULL, NULL, NULL},
    {"config", TEXT, ONCE, "FILE", NULL, "probe this xFormers-style config, with random weights"},
    {"seq", POSITIVE, ONCE, "N", NULL, "positions; default: past four chunks, or 33"},
    {"seed", NATURAL, ONCE, "N", "0", ""},
    {"matrix", SWITCH, ONCE, NULL, NULL, "draw the influence matrix even into a pipe"},
    {0},
};

/* Fresh weights may be zeros, which would hide a leak. */
static void randomise(sn_ctx *cx, sn_module *model)
{
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_scope scope = sn_scope_open(cx);
        sn_tensor *param = sn_dict_tensor_at(params, i);
        double deviation =
            sn_tensor_shape(param).rank > 1 ? 1 / sqrt((double)sn_tensor_dim(param, -1)) : 0.2;
        sn_accumulate(cx, param, sn_normal(cx, sn_tensor_shape(param), deviation), 1);
        sn_scope_close(cx, scope);
    }
}

/* The largest influence in one square of the matrix, among the allowed pairs and among the leaks.
 */
static void summarise(const double *matrix, int64_t length, int64_t row, int64_t column,
                      int64_t side, double largest[2])
{
    largest[0] = largest[1] = 0;
    for (int64_t i = row; i < sn_imin(row + side, length); i++)
        for (int64_t j = column; j < sn_imin(column + side, length); j++)
            if (!(matrix[i * length + j] <= largest[j > i]))
                largest[j > i] = matrix[i * length + j];
}

/* Each shade is a factor of ten. A cell is two characters wide, which makes it about square. */
static void draw(sn_ctx *cx, sn_tensor *influence)
{
    static const char *const shades[2][5] = {{"##", "++", "--", "..", "  "},
                                             {"██", "▓▓", "▒▒", "░░", "  "}};
    int64_t length = sn_tensor_dim(influence, 0),
            columns = sn_int_or(sn_terminal_width(stdout), 80);
    int64_t side = sn_ceil_div(length, sn_imax(4, sn_imin(40, (columns - 8) / 2)));
    double *matrix = sn_array(cx, length * length, sizeof *matrix), top[2], cell[2];
    if (sn_tensor_read(cx, influence, SN_F64, matrix, length * length) != SN_OK)
        return;
    summarise(matrix, length, 0, 0, length, top);
    bool colour = sn_terminal_has_colour(stdout), unicode = sn_terminal_has_unicode();

    printf("output  input 0 to %" PRId64 "%s\n", length - 1,
           side > 1 ? sn_format(cx, ", %" PRId64 " to a cell", side) : "");
    for (int64_t row = 0; row < length; row += side) {
        printf("%6" PRId64 "%s", row, unicode ? "│" : "|");
        for (int64_t column = 0; column < length; column += side) {
            summarise(matrix, length, row, column, side, cell);
            int shade = cell[0] > 0 ? (int)fmin(3, fmax(0, log10(top[0] / cell[0]))) : 4;
            if (cell[1] != 0)
                printf("%sXX%s", colour ? "\033[1;31m" : "", colour ? "\033[0m" : "");
            else
                fputs(shades[unicode][shade], stdout);
        }
        putchar('\n');
    }
    puts("blank: 0, shade: tenfold, XX: a leak");
}

static void print_verdict(sn_ctx *cx, const sn_dict *result)
{
    int64_t length = sn_dict_int(cx, result, "length"), probed = sn_dict_int(cx, result, "probed");
    const char *extent = probed < length ? sn_format(cx, "%" PRId64 " of %" PRId64, probed, length)
                                         : sn_format(cx, "all %" PRId64, length);
    double leak = sn_dict_real(cx, result, "max_leak");
    if (isnan(leak))
        printf("not proved causal: the gradient is NaN\n");
    else if (leak == 0)
        printf("causal: no output depends on a later input (%s positions probed)\n", extent);
    else
        printf(
            "leak: output %s depends on input %s; the largest leak is %.3g (%s positions probed)\n",
            value_text(cx, result, "leak_output"), value_text(cx, result, "leak_input"), leak,
            extent);
}

static int run(sn_ctx *cx, args *a)
{
    exclude(cx, a, "json", SN_NAMES("matrix"));
    if (is_given(a, "config") == (a->operands[0] != NULL))
        return misuse(cx, a, "give either a MODEL or --config FILE");
    sn_set_seed(cx, (uint64_t)int_of(cx, a, "seed"));
    sn_module *model = a->operands[0]
                           ? open_model(cx, a->operands[0], NULL)
                           : sn_transformer_open(cx, NULL, NULL, text_of(cx, a, "config"));
    tell_notice(cx, model);
    if (is_given(a, "config"))
        randomise(cx, model);

    sn_causality_opts opts = {.length = int_of(cx, a, "seq"),
                              .seed = (uint64_t)int_of(cx, a, "seed")};
    opts.matrix = is_given(a, "matrix") || (!is_given(a, "json") && sn_terminal_width(stdout) &&
                                            opts.length <= LARGEST_DRAWN);
    const sn_dict *result = sn_causality_probe(cx, model, &opts);
    if (!result)
        return EXIT_FAILED;
    bool causal = sn_dict_int(cx, result, "causal");
    if (opts.matrix)
        draw(cx, sn_dict_tensor(cx, result, "influence"));
    if (is_given(a, "json")) {
        sn_buffer *out = begin_json(cx);
        put_raw(cx, out, "causal", causal ? "true" : "false");
        for (const char *const *key =
                 SN_NAMES("max_leak", "leak_output", "leak_input", "length", "probed");
             *key; key++)
            put_real(cx, out, *key,
                     sn_dict_kind(result, *key) ? sn_dict_real(cx, result, *key) : NAN);
        print_json(cx, out);
    } else {
        print_verdict(cx, result);
    }
    return causal ? 0 : EXIT_LEAK;
}

const command causality_command = {
    .name = "causality",
    .operands = "(MODEL | --config FILE)",
    .summary = "Check that no output depends on a later input.",
    .example = "sennit causality --config examples/configs/encoder.json",
    .most_operands = 1,
    .flags = flags,
    .ranked = true,
    .run = run,
};
