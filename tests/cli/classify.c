/* --task classify, `sennit classify` and `sennit embed`. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define ENCODERS "tests/fixtures/encoders/"
#define SENTENCES ENCODERS "sentences"
#define TRAIN "train @tickets.csv --task classify --quiet --json "
#define TUNE TRAIN "--init " SENTENCES " --lr 0.01 "

/* One word decides each label. The last label is rare. */
static const char *write_tickets(void)
{
    const char *const fillers[] = {"the", "they are", "a", "and the un", "naive"};
    sn_buffer *sheet = sn_buffer_new(cx);
    sn_append(cx, sheet, "Id;Text;Label\n");
    for (int i = 0; i < 40; i++) {
        sn_append(cx, sheet, "%d;%s cat;pets\n", i, fillers[i % 5]);
        sn_append(cx, sheet, "%d;%s %s run;<b>sport\n", i, fillers[i % 5], fillers[i % 3]);
    }
    sn_append(cx, sheet, "0;!;alarm\n0;! !;alarm\n0;! ! !;alarm\n0;;pets\n");
    return write_text("tickets.csv", sheet->text);
}

static const sn_dict *last_of(const char *run, const char *prefix)
{
    return sn_dict_under(cx, sn_checkpoint_read(cx, sn_path(cx, scratch(run), "last.ckpt")),
                         prefix);
}

static const struct {
    const char *name, *flags;
} models[] = {
    {.name = "an encoder", .flags = "--init " SENTENCES " --lr 0.01"},
    {.name = "LoRA on an encoder", .flags = "--init " SENTENCES " --lora 2 --lr 0.02"},
    {.name = "QLoRA", .flags = "--init " ENCODERS "distilbert --lora 2 --weights f16 --lr 0.02"},
    {.name = "a causal model", .flags = "--init tests/fixtures/hub/llama --lr 0.01"},
    {.name = "a new BERT", .flags = "--arch bert --layers 1 --width 64 --lr 0.002"},
    {.name = "a new Linformer", .flags = "--layers 1 --width 16 --lr 0.01"},
};

TEST_ROWS(a_model_learns_the_labels, models)
{
    write_tickets();
    expect_exit(sennit(TRAIN "%s --steps 80 --out @run", row->flags), 0);
    expect(numeric_field(sennit("eval @run @tickets.csv --json"), "accuracy") > 0.95);
    outcome answer = sennit("classify @run --text cat --json");
    expect(numeric_field(answer, "probability") > 1.0 / 3);
    write_text("two.txt", "the cat\na a run\n");
    outcome lines = sennit("classify @run @two.txt");
    expect(sn_starts_with(lines.out, "pets\t"));
    expect_text(lines.out, "\n<b>sport\t");
}

TEST(a_run_says_what_it_found_and_logs_accuracy_and_macro_f1)
{
    write_tickets();
    outcome result = sennit(TUNE "--steps 4 --out @run");
    expect_text(result.err, "84 records (text and label): 83 used, 1 left out");
    expect_text(result.err, "3 labels: <b>sport, alarm, pets; fields not read: id");
    expect_text(timeless_log(scratch("run")), "\"val/accuracy\"");
    expect_text(timeless_log(scratch("run")), "\"val/macro_f1\"");
    expect_text_lacks(timeless_log(scratch("run")), "confus");
}

TEST(the_report_shows_every_class_held_out_with_its_name_as_text)
{
    write_tickets();
    expect_exit(sennit(TUNE "--steps 4 --out @run"), 0);
    expect_exit(sennit("report @run"), 0);
    const char *page = read_file(scratch("run/report.html"))->text;
    expect_text(page, "Confusion matrix");
    expect_text_lacks(page, "<b>sport");
    const char *row = strstr(page, "<td class=text>alarm");
    expect(row && sn_starts_with(strchr(row, '\n') - strlen("<td>1"), "<td>1\n"));
}

TEST(a_run_resumes_exactly)
{
    write_tickets();
    expect_exit(sennit(TUNE "--steps 8 --val-every 2 --out @whole"), 0);
    expect_exit(sennit(TUNE "--steps 8 --val-every 2 --out @run --stop-after 3"), 0);
    expect_exit(sennit("train --out @run --resume --threads 1"), 0);
    expect_same_dicts(last_of("run", "model."), last_of("whole", "model."));
    expect_text_is(timeless_log(scratch("run")), timeless_log(scratch("whole")));
}

TEST(a_dry_run_shows_a_text_with_its_label)
{
    write_tickets();
    outcome result = sennit(TUNE "--out @run --dry-run");
    expect_text(field(result, "sample"), "[CLS] ");
    expect_text(field(result, "sample"), "[[");
    expect(numeric_field(result, "seconds") > 0);
}

/* One text: with the label that the model gives it, and then with each label by its number. */
static void write_scored_records(void)
{
    outcome said = sennit("classify " ENCODERS "bert --text cat --json");
    sn_buffer *lines = sn_buffer_new(cx);
    sn_append(cx, lines, "{\"text\": \"cat\", \"label\": %s}\n", field(said, "label"));
    for (int label = 0; label < 3; label++)
        sn_append(cx, lines, "{\"text\": \"cat\", \"label\": %d}\n", label);
    write_text("scored.jsonl", lines->text);
}

TEST(eval_gives_accuracy_macro_f1_and_the_mistakes)
{
    write_scored_records();
    outcome result = sennit("eval " ENCODERS "bert @scored.jsonl --json --mistakes @wrong");
    expect_near(numeric_field(result, "accuracy"), 0.5, 1e-12);
    expect_near(numeric_field(result, "macro_f1"), 2.0 * 2 / (2 + 4) / 3, 1e-12);
    expect_text(result.err, "a number counts from 0 among the model's labels");
    expect(count_of(read_file(scratch("wrong"))->text, "\"text\":\"cat\",") == 2);
    outcome shown = sennit("eval " ENCODERS "bert @scored.jsonl");
    expect_text(shown.out, "accuracy 50.0%: 2 of 4 records");
    expect_text(shown.out, "wrong item");
    expect_text(shown.out, "confusion");
}

TEST(a_label_that_the_model_has_never_seen_is_an_error_with_its_line)
{
    write_text("new.csv", "text,label\ncat,late\nrun,lost\n");
    outcome result = sennit("eval " ENCODERS "bert @new.csv");
    expect_exit(result, 1);
    expect_text(result.err, "line 3: the model has never seen the label \"lost\"");
}

TEST(a_classifier_keeps_its_head_only_if_it_knows_the_labels)
{
    write_tickets();
    write_text("known.csv", "text,label\ncat,late\nrun,broken\n");
    const char *flags = "--init " ENCODERS "bert --steps 1 --val-fraction 0 --quiet";
    expect_text_lacks(sennit("train @known.csv %s --out @kept", flags).err, "new head");
    expect_text(sennit("classify @kept --text cat --all").out, "wrong item=");
    expect_text(sennit("train @tickets.csv %s --out @fresh", flags).err, "new head");
}

TEST(fewer_numbers_than_a_classifier_has_labels_get_a_new_head)
{
    write_text("two.csv", "text,label\ncat,0\nrun,1\n");
    outcome result =
        sennit("train @two.csv --init " ENCODERS "bert --steps 1 --val-fraction 0 --out @run");
    expect_text(result.err, "new head");
}

TEST(the_best_checkpoint_is_the_most_accurate)
{
    write_tickets();
    expect_exit(sennit(TUNE "--steps 40 --val-every 4 --out @run"), 0);
    const sn_dict *best = sn_checkpoint_read(cx, scratch("run/best.ckpt"));
    const sn_dict *last = last_of("run", "metric.val/");
    expect(sn_dict_real(cx, best, "metric.val/accuracy") >= sn_dict_real(cx, last, "accuracy"));
    expect_near(sn_dict_real(cx, best, "metric.val/checkpoint_score"),
                sn_dict_real(cx, best, "metric.val/accuracy"), 1e-8);
    expect(sn_dict_int(cx, best, "trainer.step") ==
           sn_dict_int(cx, last_of("run", "callback.confusion."), "step"));
}

TEST(a_null_text_or_label_is_left_out)
{
    write_text("null.jsonl",
               "{\"text\": \"cat\", \"label\": \"late\"}\n"
               "{\"text\": \"cat\", \"label\": null}\n{\"text\": null, \"label\": \"late\"}\n");
    expect_text(sennit("eval " ENCODERS "bert @null.jsonl").err, "1 used, 2 left out");
}

TEST(a_model_says_when_it_gets_other_inputs_than_it_was_trained_on)
{
    write_text("mail.csv", "subject,body,label\ncat,run,a\nrun,cat,b\n");
    expect_exit(
        sennit("train @mail.csv --task classify --init " SENTENCES
               " --text-field subject --pair-field body --steps 1 --val-fraction 0 --out @run"),
        0);
    outcome result = sennit("classify @run @mail.csv");
    expect_text(result.err, "trained with --text-field subject");
    expect_text(result.err, "trained on pairs of texts");
    expect_text(sennit("eval @run @mail.csv").err, "trained with --text-field subject");
    expect_text_lacks(sennit("classify @run @mail.csv --text-field subject --pair-field body").err,
                      "note");
}

TEST(empty_rows_between_the_texts_of_a_sheet_are_announced)
{
    write_text("gaps.csv", "id,text\n1,cat\n,\n2,run\n,\n");
    expect_text(sennit("classify " ENCODERS "bert @gaps.csv").err, "the answers skip 1 row");
}

TEST(an_export_cuts_texts_as_its_run_did)
{
    write_tickets();
    expect_exit(sennit(TUNE "--steps 2 --seq 5 --out @run"), 0);
    expect_exit(sennit("export @run @folder"), 0);
    write_text("long.txt", "they are the cat and a run\n");
    outcome exported = sennit("classify @folder @long.txt --json");
    expect_text(exported.err, "too long");
    expect_text_is(exported.out, sennit("classify @run @long.txt --json").out);
}

TEST(numbers_are_labels_in_their_order_and_pairs_are_found)
{
    write_text("pairs.jsonl", "{\"premise\": \"a\", \"hypothesis\": \"cat\", \"label\": 10}\n"
                              "{\"premise\": \"a\", \"hypothesis\": \"run\", \"label\": 2.0}\n"
                              "{\"premise\": \"a\", \"hypothesis\": \"un\", \"label\": \"2\"}\n");
    outcome result =
        sennit("train @pairs.jsonl --task classify --init " SENTENCES " --steps 1 --out @run");
    expect_exit(result, 0);
    expect_text(result.err, "(premise, hypothesis and label)");
    expect_text(result.err, "2 labels: 2, 10");
}

static const struct {
    const char *name, *content, *flags, *message;
} bad_runs[] = {
    {.name = "no label",
     .content = "text,kind\na,b\n",
     .flags = "--task classify",
     .message = "--label-field"},
    {.name = "one label",
     .content = "text,label\na,b\nc,b\n",
     .flags = "--task classify",
     .message = "only one label"},
    {.name = "no task",
     .content = "text,label\na,b\nc,d\n",
     .flags = "--init " SENTENCES,
     .message = "give --task classify"},
    {.name = "a label field and no task",
     .content = "text,label\na,b\nc,d\n",
     .flags = "--label-field label",
     .message = "--task classify"},
    {.name = "chats",
     .content = "text,label\na,b\nc,d\n",
     .flags = "--task classify --chat",
     .message = "no prompts or chats"},
    {.name = "nothing to hold out",
     .content = "text,label\na,b\nc,d\n",
     .flags = "--task classify",
     .message = "--val-fraction 0"},
};

TEST_ROWS(a_run_that_cannot_be_made_says_why, bad_runs)
{
    write_text("bad.csv", row->content);
    outcome result = sennit("train @bad.csv --out @run %s", row->flags);
    expect(result.status != 0);
    expect_text(result.err, row->message);
}

TEST(embed_writes_a_row_for_every_line_of_a_long_file_and_counts_those_it_cut)
{
    const int64_t lines = 5000; /* more than one portion */
    sn_buffer *text = sn_buffer_new(cx);
    sn_append(cx, text, "\n! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! ! !\n");
    for (int64_t i = 2; i < lines; i++)
        sn_append(cx, text, "%s\n", i % 2 ? "cat" : "they run");
    write_text("lines.txt", text->text);
    outcome result = sennit("embed " SENTENCES " @lines.txt --out @v.npy --json");
    expect(numeric_field(result, "texts") == (double)lines);
    expect_text(result.err, "1 of 5,000 texts was too long");

    sn_tensor *vectors = sn_table_open(cx, scratch("v.npy"), NULL);
    expect_shape(vectors, lines, 12);
    sn_texts alone = {.count = 1, .at = SN_NAMES("cat")};
    expect_close(sn_slice(cx, vectors, 0, lines - 1, lines, 1),
                 sn_embed(cx, sn_lm_open(cx, SENTENCES, NULL), alone, NULL), 1e-5, 0);
    expect_text(sennit("embed " SENTENCES " @lines.txt --out @v.npy").err, "--force");
}

TEST(the_example_gives_the_label_of_the_command)
{
    outcome ours = await_program(start_program("examples/classify", ENCODERS "bert cat"));
    outcome theirs = sennit("classify " ENCODERS "bert --text cat");
    expect(strlen(ours.out) > 1);
    expect(strncmp(ours.out, theirs.out, strlen(ours.out) - 1) == 0);
}
