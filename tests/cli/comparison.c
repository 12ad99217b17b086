/* `sennit report` on several runs, and its --out. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <unistd.h>

#define TRAIN "train @text.html --layers 1 --width 8 --heads 1 --seq 8 --batch 2 --steps 2 "
#define ONE_STEP "{\"step\":1,\"train/loss\":3}\n"

static void write_run(const char *folder, const char *lines)
{
    sn_make_folder(cx, scratch(folder));
    write_text(sn_path(cx, folder, "metrics.jsonl"), lines);
}

static void train(const char *flags)
{
    write_corpus("text.html", 2000);
    expect_exit(sennit(TRAIN "%s", flags), 0);
}

static const char *page_of(const char *runs)
{
    expect_exit(sennit("report %s --out @page.html", runs), 0);
    return read_file(scratch("page.html"))->text;
}

/* The part of a page from one text up to the next of another. */
static const char *between(const char *page, const char *start, const char *end)
{
    expect_text(page, start);
    const char *first = strstr(page, start);
    expect_text(first, end);
    return sn_format(cx, "%.*s", (int)(strstr(first, end) - first), first);
}

/* A chart with its legend. */
static const char *chart_of(const char *page, const char *title)
{
    return between(page, sn_format(cx, ">%s</text>", title), "</div>");
}

TEST(each_run_has_one_pen_in_every_chart_of_a_metric_that_it_logged)
{
    write_run("a", "{\"step\":1,\"train/loss\":3,\"probe/accuracy\":0.5}\n");
    write_run("b", ONE_STEP "{\"step\":900,\"train/loss\":2,\"val/loss\":2.5}\n");
    const char *page = page_of("@a @b");
    expect(count_of(chart_of(page, "Training loss"), "<polyline") == 2);
    expect_text(chart_of(page, "Training loss"), ">800</text>");
    expect_text(chart_of(page, "Validation loss"), "<g class='pen1'>");
    expect_text(chart_of(page, "Validation loss"), "</i>b</span>");
    expect_text_lacks(chart_of(page, "Validation loss"), "pen0");
    expect_text(chart_of(page, "probe accuracy"), "<g class='pen0'>");
    expect_text_lacks(chart_of(page, "probe accuracy"), "pen1");
}

TEST(a_run_that_diverged_does_not_flatten_the_others)
{
    write_run("a", ONE_STEP);
    write_run("b", ONE_STEP "{\"step\":2,\"train/loss\":4000}\n{\"step\":3,\"train/loss\":null}\n");
    const char *chart = chart_of(page_of("@a @b"), "Training loss, cut off at the top");
    expect_text(chart, ">3.2</text>");
    expect_text(chart, "<title>4000 at 2</title>");
}

TEST(rates_that_are_far_apart_get_a_log_scale)
{
    write_run("a", "{\"step\":1,\"train/lr\":0.0001}\n");
    write_run("b", "{\"step\":1,\"train/lr\":0.1}\n");
    expect_text(chart_of(page_of("@a @b"), "Learning rate, log scale"), ">0.001</text>");
}

TEST(runs_are_named_by_as_much_of_their_paths_as_tells_them_apart)
{
    write_run("x/run", ONE_STEP);
    write_run("y/run", ONE_STEP);
    write_run("y/rerun", ONE_STEP);
    const char *chart = chart_of(page_of("@x/run/ @y/run @y/rerun/."), "Training loss");
    expect_text(chart, "</i>x/run</span>");
    expect_text(chart, "</i>y/run</span>");
    expect_text(chart, "</i>rerun</span>");
}

TEST(runs_beyond_the_colours_are_dashed_and_all_are_in_the_legend)
{
    sn_buffer *operands = sn_buffer_new(cx);
    for (int i = 0; i < 14; i++) {
        write_run(sn_format(cx, "run%d", i), ONE_STEP);
        sn_append(cx, operands, "@run%d ", i);
    }
    const char *chart = chart_of(page_of(operands->text), "Training loss");
    expect(count_of(chart, "<span class='run") == 14);
    expect(count_of(chart, "stroke-dasharray") == 4);
}

TEST(a_run_that_is_given_twice_is_drawn_once)
{
    write_run("a", ONE_STEP);
    write_run("b", ONE_STEP);
    expect(symlink(scratch("b"), scratch("latest")) == 0);
    expect(count_of(chart_of(page_of("@a @b @latest"), "Training loss"), "<polyline") == 2);
}

TEST(the_table_has_the_settings_that_differ_and_no_others)
{
    train("--out @a --lr 0.125");
    train("--out @b --lr 0.25 --seed 7");
    write_run("unsaved", ONE_STEP);
    const char *page = page_of("@a @b @unsaved");
    const char *table = between(page, "Settings that differ", "</table>");
    expect_text(table, ">lr<");
    expect_text(table, ">0.125<");
    expect_text(table, ">0.25<");
    expect_text(table, ">seed<");
    expect_text(page, "</i>unsaved</span> are unknown");
    expect_text_lacks(table, ">width<");
    expect_text(between(page, "in common", "</details>"), ">width<");
}

TEST(each_run_has_its_verdict)
{
    train("--out @a --causality-every 2");
    train("--out @b");
    const char *verdicts = between(page_of("@a @b"), "<h2>Causality", "</table>");
    expect_text(between(verdicts, "</i>a</span>", "<tr>"), "Causal.");
    expect_text(strstr(verdicts, "</i>b</span>"), "Not probed.");
}

TEST(names_metrics_and_settings_stay_text_and_nothing_is_fetched)
{
    train("--out @<b>&a --show <script>");
    train("--out @plain");
    write_run("own", "{\"step\":1,\"<img>/loss\":3}\n");
    const char *page = page_of("@<b>&a @plain @own");
    expect_text(page, "&#60;b&#62;&#38;a");
    expect_text(page, "&#60;script&#62;");
    expect_text(page, "&#60;img&#62; loss");
    expect_text_lacks(page, "<b>&a");
    expect_text_lacks(page, "<script");
    expect_text_lacks(page, "<img");
    expect_text_lacks(page, "http");
}

TEST(the_score_at_step_0_is_on_the_curve_and_is_not_the_best)
{
    write_run("a",
              "{\"step\":0,\"val/loss\":1.5}\n{\"step\":4,\"train/loss\":3,\"val/loss\":2.5}\n");
    const char *page = page_of("@a");
    expect_text(page, "<title>1.5 at 0</title>");
    expect_text(page, "Base model's validation loss</small><b>1.5</b>");
    expect_text(page, "Best validation loss, step 4</small><b>2.5</b>");
}

/* The destination */

TEST(one_run_has_the_same_page_wherever_it_is_written)
{
    write_run("a", ONE_STEP);
    const char *page = page_of("@a");
    expect(!sn_exists(scratch("a/report.html")));
    expect_text(field(sennit("report @a --json"), "report"), scratch("a/report.html"));
    expect_text_is(read_file(scratch("a/report.html"))->text, page);
}

static const struct {
    const char *name, *out, *message;
} inputs[] = {
    {.name = "a log", .out = "b/metrics.jsonl", .message = "would overwrite the input"},
    {.name = "a checkpoint", .out = "b/../b/last.ckpt", .message = "would overwrite the input"},
    {.name = "a link to a log", .out = "link.html", .message = "would overwrite the input"},
    {.name = "the data", .out = "text.html", .message = "would overwrite the input"},
    {.name = "a name that a run may use", .out = "a/last.ckpt", .message = "must end in .html"},
    {.name = "a run's folder", .out = "a", .message = "is no regular file"},
};

TEST_ROWS(no_force_lets_the_page_harm_an_input, inputs)
{
    write_run("a", ONE_STEP);
    train("--out @b");
    expect(symlink(scratch("a/metrics.jsonl"), scratch("link.html")) == 0);
    sn_file_stamp before = sn_stamp_of(scratch(row->out));
    outcome result = sennit("report @a @b --force --out @%s", row->out);
    expect_exit(result, 2);
    expect_text(result.err, row->message);
    expect(sn_same_stamp(sn_stamp_of(scratch(row->out)), before));
}

TEST(an_earlier_report_is_replaced_and_another_file_only_by_force)
{
    write_run("a", ONE_STEP);
    write_run("b", ONE_STEP);
    write_text("page.html", "my notes");
    expect_text(sennit("report @a @b --out @page.html").err, "add --force");
    expect_text_is(read_file(scratch("page.html"))->text, "my notes");
    expect_exit(sennit("report @a --out @page.html --force"), 0);
    expect_text(page_of("@a @b"), "<h1>2 runs</h1>");
}

TEST(a_folder_that_is_no_run_is_named_and_nothing_is_written)
{
    write_run("a", ONE_STEP);
    outcome result = sennit("report @a @missing --out @page.html");
    expect_exit(result, 1);
    expect_text(result.err, "missing/metrics.jsonl");
    expect(!sn_exists(scratch("page.html")));
}
