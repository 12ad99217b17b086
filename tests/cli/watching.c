/* --mean-square, --show, and the line for a checkpoint that is among the best. */
#include "tests/support/runs.h"

#define TINY " --layers 1 --width 16 --heads 2 --seq 16 --batch 2 --steps 4 --val-tokens 32 "

static outcome train(const char *flags)
{
    write_corpus("text", 2000);
    outcome result = sennit("train @text --out @run" TINY "%s", flags);
    expect_exit(result, 0);
    return result;
}

static double in_last_checkpoint(const char *metric)
{
    const sn_dict *header = sn_checkpoint_peek(cx, scratch("run/last.ckpt"));
    return sn_dict_real(cx, header, sn_format(cx, "metric.%s", metric));
}

static void expect_mean_square_of_all_gradients(outcome run)
{
    double norm = in_last_checkpoint("train/grad_norm");
    double mean_square = norm * norm / numeric_field(run, "parameters");
    expect_near(in_last_checkpoint("grad_norm.total") / mean_square, 1, 1e-9);
}

TEST(mean_square_logs_the_mean_square_in_place_of_the_norm)
{
    expect_mean_square_of_all_gradients(train("--track-norms --mean-square --json"));
}

TEST(a_resume_inherits_mean_square_and_show)
{
    train("--track-norms --mean-square --show train/lr --stop-after 2");
    outcome resumed = train("--resume --json");
    expect_mean_square_of_all_gradients(resumed);
    expect_text(resumed.err, "train/lr: ");
}

static const char *page(void)
{
    expect_exit(sennit("report @run"), 0);
    return read_file(scratch("run/report.html"))->text;
}

TEST(the_report_calls_mean_squares_that)
{
    train("--track-norms --mean-square --log-every 1");
    const char *html = page();
    expect_text(html, "Mean square of the gradient by layer");
    expect_text_lacks(html, "Gradient norms by layer");
}

TEST(the_report_keeps_norms_and_mean_squares_apart_if_a_resume_changed_over)
{
    train("--track-norms --log-every 1 --stop-after 2");
    train("--resume --mean-square");
    const char *html = page();
    expect_text(html, "Mean square of the gradient by layer");
    expect_text(html, "Gradient norms by layer");
}

/* The page about one step, at which these mean squares were logged. */
static const char *page_of_mean_squares(const char *mean_squares)
{
    write_text("run/metrics.jsonl",
               sn_format(cx, "{\"step\":1,\"train/grad_norm\":9,\"grad_norm.total\":1,%s}\n",
                         mean_squares));
    return page();
}

#define OF_BOTH(up, down)                                                                    \
    "\"grad_norm.blocks.0.mlp.up.bias\":" #up ",\"grad_norm.blocks.0.mlp.down.bias\":" #down \
    ",\"grad_norm.tokens.weight\":1000"

TEST(the_report_weights_the_mean_squares_of_a_layer_by_their_sizes)
{
    train("");
    /* The two biases have 64 and 16 elements, and (64 * 1 + 16 * 11) / 80 is 3. */
    const char *mixed = page_of_mean_squares(OF_BOTH(1, 11));
    expect_text_is(mixed, page_of_mean_squares(OF_BOTH(3, 3)));
    expect(strcmp(mixed, page_of_mean_squares(OF_BOTH(6, 6))) != 0);
}

TEST(the_report_reads_only_the_headers_of_checkpoints)
{
    train("");
    sn_buffer *file = read_file(scratch("run/last.ckpt"));
    file->text[file->length - 1] ^= 1;
    write_file("run/flipped.ckpt", file->text, file->length);
    expect_exit(sennit("inspect @run/flipped.ckpt"), 1);
    expect_text(page(), "flipped.ckpt<td>4<");
}

TEST(show_chooses_the_metrics_on_the_progress_bar)
{
    const char *err = train("--show train/grad_norm,val/accuracy,train/tokens_per_second").err;
    expect_text(err, "train/grad_norm: ");
    expect_text(err, "val/accuracy: ");
    expect_text(err, "train/tokens_per_second: ");
    expect_text_lacks(err, " loss: ");
    expect_text_lacks(err, "logs no");
}

TEST(a_name_that_the_run_never_logs_is_announced_with_those_that_it_does)
{
    const char *err = train("--show train/lr,acc --track-norms").err;
    expect(count_of(err, "logs no") == 1);
    expect_text(err, "--show: the run logs no \"acc\"");
    expect_text(err, "val/accuracy");
    expect(count_of(err, "grad_norm.PARAMETER") == 1);
}

TEST(a_name_that_comes_late_is_not_announced)
{
    const char *err = train("--show stats/causality_max,metrics/val/loss_fdiff --causality-every 4 "
                            "--fdiff --val-every 1 --log-every 1")
                          .err;
    expect_text_lacks(err, "logs no");
}

TEST(a_checkpoint_that_enters_the_best_gets_a_line)
{
    expect_text(train("").err, "epoch=0-step=4-val_loss=");
}

TEST(a_quiet_run_has_no_such_line)
{
    expect_text_is(train("--quiet").err, "");
}
