/* The scores of each class, and printing them with the confusion matrix. */
#include "cli/confusion.h"

#include "base/utf8.h"

#include <math.h>
#include <string.h>

#define LABEL_COLUMNS 32 /* at most */

class_scores scores_of(confusion matrix, int64_t class)
{
    double records = 0;
    double said = 0;
    for (int64_t other = 0; other < matrix.classes; other++) {
        records += matrix.counts[class * matrix.classes + other];
        said += matrix.counts[other * matrix.classes + class];
    }
    double right = matrix.counts[class * matrix.classes + class];
    return (class_scores){.records = records,
                          .precision = said > 0 ? right / said : NAN,
                          .recall = records > 0 ? right / records : NAN,
                          .f1 = records + said > 0 ? 2 * right / (records + said) : NAN};
}

const char *share_text(sn_ctx *cx, double share)
{
    return isnan(share) ? "-" : sn_format(cx, "%.3f", share);
}

const int64_t *commonest_confusions(sn_ctx *cx, confusion matrix)
{
    static const int64_t none[] = {-1};
    int64_t *places = sn_array(cx, LISTED_CONFUSIONS + 1, sizeof *places);
    if (!places)
        return none;
    int count = 0;
    for (int64_t place = 0; place < matrix.classes * matrix.classes; place++) {
        if (place / matrix.classes == place % matrix.classes || matrix.counts[place] == 0)
            continue;
        int at = count;
        for (; at > 0 && matrix.counts[places[at - 1]] < matrix.counts[place]; at--)
            places[at] = places[at - 1];
        places[at] = place;
        count = (int)sn_imin(count + 1, LISTED_CONFUSIONS);
    }
    places[count] = -1;
    return places;
}

/* Printing */

static int count_characters(const char *text)
{
    int64_t bytes = (int64_t)strlen(text);
    int count = 0;
    for (int64_t at = 0; at < bytes; at += sn_character_at(text + at, bytes - at).length)
        count++;
    return count;
}

static int label_columns(confusion matrix)
{
    int64_t widest = count_characters("label");
    for (int64_t i = 0; i < matrix.classes; i++)
        widest = sn_imax(widest, count_characters(matrix.labels[i]));
    return (int)sn_imin(widest, LABEL_COLUMNS);
}

static void print_label(sn_ctx *cx, confusion matrix, int64_t class)
{
    const char *label = sn_printable(cx, matrix.labels[class]);
    int padding = (int)sn_imax(label_columns(matrix) - count_characters(label), 0);
    printf("%4" PRId64 "  %s%*s", class, label, padding, "");
}

static void print_table(sn_ctx *cx, confusion matrix)
{
    printf("\n      %-*s  precision  recall     F1  records\n", label_columns(matrix), "label");
    for (int64_t i = 0; i < matrix.classes; i++) {
        class_scores own = scores_of(matrix, i);
        print_label(cx, matrix, i);
        printf("  %9s  %6s  %5s  %7.0f\n", share_text(cx, own.precision),
               share_text(cx, own.recall), share_text(cx, own.f1), own.records);
    }
}

static void print_matrix(sn_ctx *cx, confusion matrix)
{
    printf("\nconfusion: a row for each true label, and a column for each that was said\n");
    printf("      %*s", label_columns(matrix), "");
    for (int64_t said = 0; said < matrix.classes; said++)
        printf(" %5" PRId64, said);
    putchar('\n');
    for (int64_t i = 0; i < matrix.classes; i++) {
        print_label(cx, matrix, i);
        for (int64_t said = 0; said < matrix.classes; said++)
            printf(" %5.0f", matrix.counts[i * matrix.classes + said]);
        putchar('\n');
    }
}

static void print_confusions(sn_ctx *cx, confusion matrix)
{
    printf("\nthe commonest confusions; --json has the whole matrix\n");
    for (const int64_t *place = commonest_confusions(cx, matrix); *place >= 0; place++)
        printf("%6.0f  %s was taken for %s\n", matrix.counts[*place],
               sn_printable(cx, matrix.labels[*place / matrix.classes]),
               sn_printable(cx, matrix.labels[*place % matrix.classes]));
}

static void print_as_json(sn_ctx *cx, confusion matrix, const sn_dict *results)
{
    json_t *result = new_result(cx);
    put_number(cx, result, "loss", sn_dict_real(cx, results, "loss"));
    put_number(cx, result, "records", sn_dict_real(cx, results, "weight"));
    put_number(cx, result, "accuracy", sn_dict_real(cx, results, "accuracy"));
    put_number(cx, result, "macro_f1", sn_dict_real(cx, results, "macro_f1"));
    json_t *classes = sn_json_set(cx, result, "classes", json_array());
    json_t *rows = sn_json_set(cx, result, "confusion", json_array());
    for (int64_t i = 0; i < matrix.classes; i++) {
        class_scores own = scores_of(matrix, i);
        json_t *class = sn_json_append(cx, classes, json_object());
        put_text(cx, class, "label", matrix.labels[i]);
        put_number(cx, class, "precision", own.precision);
        put_number(cx, class, "recall", own.recall);
        put_number(cx, class, "f1", own.f1);
        put_number(cx, class, "records", own.records);
        json_t *row = sn_json_append(cx, rows, json_array());
        for (int64_t said = 0; said < matrix.classes; said++)
            sn_json_append(cx, row, sn_json_number(matrix.counts[i * matrix.classes + said]));
    }
    print_json(cx, result);
}

void print_classes(sn_ctx *cx, const args *call, sn_module *model, const sn_dict *results)
{
    sn_tensor *tensor = sn_dict_tensor(cx, results, SN_CONFUSION);
    double *counts = sn_array(cx, sn_tensor_count(tensor), sizeof *counts);
    sn_tensor_read(cx, tensor, SN_F64, counts, sn_tensor_count(tensor));
    confusion matrix = {
        .labels = sn_lm_labels(cx, model), .classes = sn_tensor_dim(tensor, 0), .counts = counts};
    if (!sn_ok(cx))
        return;
    if (call->json) {
        print_as_json(cx, matrix, results);
        return;
    }
    double records = sn_dict_real(cx, results, "weight");
    double accuracy = sn_dict_real(cx, results, "accuracy");
    printf("accuracy %.1f%%: %s of %s; macro F1 %.3f; loss %.4f\n", 100 * accuracy,
           sn_count_text(cx, llround(accuracy * records)),
           sn_counted(cx, llround(records), "record"), sn_dict_real(cx, results, "macro_f1"),
           sn_dict_real(cx, results, "loss"));
    print_table(cx, matrix);
    if (matrix.classes <= WIDEST_MATRIX)
        print_matrix(cx, matrix);
    else
        print_confusions(cx, matrix);
}
