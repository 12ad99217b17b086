/* What the model checkpoint tells of its files. */
#include "tests/train/helpers.h"

#include <fcntl.h>
#include <unistd.h>

/* Four steps, of which the second is the best and the third enters no top 2. */
static void fit_telling(FILE *stream, const char *monitor)
{
    const sn_model_checkpoint_opts opts = {
        .dir = scratch("run"), .monitor = monitor, .name = "{step}", .keep = 2, .verbose = stream};
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 4}, SCORES(3, 1.5, 4, 2));
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &opts));
    sn_trainer_fit(cx, trainer);
}

static const char *told_to_a_file(const char *monitor)
{
    FILE *stream = fopen(scratch("told"), "w");
    fit_telling(stream, monitor);
    fclose(stream);
    return read_file(scratch("told"))->text;
}

TEST(a_file_that_enters_the_top_k_is_told_with_its_score_and_the_best)
{
    const char *run = scratch("run");
    expect_text_is(told_to_a_file("val/loss"),
                   sn_format(cx,
                             "saved %s/step=1.ckpt: val/loss 3, best 3 at step 1\n"
                             "saved %s/step=2.ckpt: val/loss 1.5, best 1.5 at step 2\n"
                             "saved %s/step=4.ckpt: val/loss 2, best 1.5 at step 2\n"
                             "removed %s/step=1.ckpt\n",
                             run, run, run, run));
}

TEST(without_a_monitor_there_is_no_score)
{
    expect_text(told_to_a_file(NULL), "/step=4.ckpt\n");
}

TEST(on_a_terminal_a_line_first_clears_the_progress_bar)
{
    setenv("TERM", "xterm", 1);
    int screen = posix_openpt(O_RDWR | O_NOCTTY);
    expect(unlockpt(screen) == 0);
    FILE *terminal = fdopen(open(ptsname(screen), O_WRONLY | O_NOCTTY), "w");
    fit_telling(terminal, "val/loss");
    char shown[16] = "";
    expect(read(screen, shown, sizeof shown - 1) > 0);
    fclose(terminal);
    close(screen);
    expect(sn_starts_with(shown, "\033[K"));
}
