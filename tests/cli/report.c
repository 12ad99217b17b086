/* The page that `sennit report` writes. */
#include "tests/support/runs.h"

#define RUN "<b>&run"

static const char *page_of(const char *run)
{
    expect_exit(sennit("report @%s", run), 0);
    return read_file(sn_path(cx, scratch(run), "report.html"))->text;
}

/* The page about a run that logged everything, has markup in its name, and holds a damaged
 * checkpoint with markup in its name. It is made once. */
static const char *full_page(void)
{
    const char *path = shared_scratch("report.html");
    if (!sn_exists(path)) {
        write_corpus("text", 9000);
        outcome trained = sennit("train @text --out @" RUN " --config examples/configs/text.json "
                                 "--seq 16 --batch 2 --steps 4 --log-every 1 --track-norms "
                                 "--causality-every 4 --save-every 2");
        expect_exit(trained, 0);
        write_text(RUN "/<script>.ckpt", "junk");
        expect(rename(write_text("page", page_of(RUN)), path) == 0);
    }
    return read_file(path)->text;
}

TEST(the_page_has_six_charts_with_throughput_and_norms_by_layer)
{
    const char *page = full_page();
    expect(count_of(page, "<svg") == 6);
    expect_text(page, "Throughput");
    expect_text(page, "blocks.3");
}

TEST(the_page_gives_the_verdict_of_the_causality_probes)
{
    expect_text(full_page(), "Causal.");
}

TEST(the_page_lists_the_checkpoints_and_marks_a_damaged_one)
{
    const char *page = full_page();
    expect_text(page, "epoch=0-step=4.ckpt");
    expect_text(page, "damaged");
}

TEST(the_names_of_the_run_and_its_files_are_escaped)
{
    const char *page = full_page();
    expect_text(page, "&#60;b&#62;&#38;run");
    expect_text_lacks(page, RUN);
    expect_text_lacks(page, "<script");
}

TEST(the_page_fetches_nothing)
{
    expect_text_lacks(full_page(), "http");
}

static void write_metrics(const char *lines)
{
    sn_make_folder(cx, scratch("run"));
    write_text("run/metrics.jsonl", lines);
}

TEST(blank_lines_and_the_unfinished_last_line_of_a_live_run_are_skipped)
{
    write_metrics("{\"step\":1,\"train/loss\":3.5}\r\n"
                  " \t\r\n"
                  "{\"step\":2,\"train/loss\":2.25}\n"
                  "{\"step\":3,\"train/lo");
    expect_text(page_of("run"), "<small>Training loss</small><b>2.25</b>");
}

TEST(a_line_without_a_step_is_an_error_that_gives_its_number)
{
    write_metrics("{\"step\":1}\n\n{\"train/loss\":2}\n");
    outcome result = sennit("report @run");
    expect_exit(result, 1);
    expect_text(result.err, "metrics.jsonl, line 3: it is no object with a step");
}
