/* `sennit export --force` dies at each file call in turn, whatever its destination holds. Then the
 * source is intact, the destination is wholly old, wholly new or without its manifest, and a repeat
 * succeeds. The command runs within this program, where its calls are wrapped. */
#include "base/gzip.h"
#include "base/temp_file.h"
#include "cli/cli.h"
#include "tests/support/faults.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_MANIFEST "no manifest"

/* What a destination may hold. */

static sn_module *model_of(int64_t width)
{
    sn_lm_opts opts = {
        .layers = 1, .width = width, .heads = 1, .seq = 4, .vocab = 4, .arch = SN_ARCH_LLAMA};
    return sn_lm_new(cx, &opts);
}

static void make_nothing(const char *path)
{
    (void)path;
}

static void make_empty_folder(const char *path)
{
    sn_make_folder(cx, path);
}

static void write_text_in(const char *folder, const char *name, const char *text)
{
    sn_write_whole(cx, sn_path(cx, folder, name), text, (int64_t)strlen(text));
}

static void write_model(sn_module *model, const char *path)
{
    sn_lm_export(cx, model, path, NULL);
    write_text_in(path, "generation_config.json", "{}");
}

static void make_same_config(const char *path)
{
    write_model(model_of(2), path);
}

static void make_same_config_and_other_files(const char *path)
{
    make_same_config(path);
    write_text_in(path, "tokenizer_config.json", "{}");
    write_text_in(path, "generation_config.json", "{\"eos_token_id\":3}");
}

static void make_other_config(const char *path)
{
    sn_lm_export(cx, model_of(4), path, NULL);
}

static void make_sharded(const char *path)
{
    make_same_config(path);
    const char *shard = sn_path(cx, path, "model-00001-of-00001.safetensors");
    expect(rename(sn_path(cx, path, "model.safetensors"), shard) == 0);
    write_text_in(path, "model.safetensors.index.json",
                  "{\"weight_map\":{\"lm_head.weight\":\"model-00001-of-00001.safetensors\"}}");
}

static void make_adapter(const char *path)
{
    sn_module *model = model_of(2);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .targets = "q"});
    sn_lm_export(cx, model, path, &(sn_export_opts){.adapter = true});
}

static void make_model_with_adapter(const char *path)
{
    make_same_config(path);
    write_text_in(path, "adapter_config.json", "{}");
    write_text_in(path, "adapter_model.safetensors", "factors");
}

static void make_checkpoint(const char *path)
{
    sn_module_save(cx, model_of(4), path);
}

static void make_run(const char *path)
{
    sn_make_folder(cx, path);
    make_checkpoint(sn_path(cx, path, "last.ckpt"));
    write_text_in(path, ".lock", "");
}

typedef struct arrangement {
    const char *name;
    const char *source, *destination; /* within the folder "work" */
    void (*make_destination)(const char *path);
    bool adapter;
} arrangement;

#define TO_OUT .source = "source", .destination = "out"
#define ADAPTER_TO_OUT .source = "run", .destination = "out", .adapter = true

static const arrangement arrangements[] = {
    {.name = "a new folder", TO_OUT, .make_destination = make_nothing},
    {.name = "an empty folder", TO_OUT, .make_destination = make_empty_folder},
    {.name = "other weights alone", TO_OUT, .make_destination = make_same_config},
    {.name = "the same config", TO_OUT, .make_destination = make_same_config_and_other_files},
    {.name = "another config", TO_OUT, .make_destination = make_other_config},
    {.name = "a sharded model", TO_OUT, .make_destination = make_sharded},
    {.name = "an adapter", TO_OUT, .make_destination = make_adapter},
    {.name = "a model with an adapter", TO_OUT, .make_destination = make_model_with_adapter},
    {.name = "another run", TO_OUT, .make_destination = make_run},
    {.name = "the run of the source",
     .source = "run/last.ckpt",
     .destination = "run",
     .make_destination = make_nothing},
    {.name = "inside the source",
     .source = "source",
     .destination = "source/out",
     .make_destination = make_other_config},
    {.name = "a new checkpoint",
     .source = "run",
     .destination = "run/out.ckpt",
     .make_destination = make_nothing},
    {.name = "a checkpoint",
     .source = "source",
     .destination = "out.ckpt",
     .make_destination = make_checkpoint},
    {.name = "a new adapter", ADAPTER_TO_OUT, .make_destination = make_nothing},
    {.name = "an adapter over another", ADAPTER_TO_OUT, .make_destination = make_adapter},
};

static const char *work(const char *name)
{
    return sn_path(cx, scratch("work"), name);
}

/* The sources are a model's folder, and a run of adapters. */
static void arrange(const arrangement *row)
{
    FAULTS(); /* so that nothing is synced */
    remove_tree(scratch("work"));
    sn_module *model = randomised(model_of(2));
    write_model(model, work("source"));
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 1, .targets = "v"});
    sn_make_folder(cx, work("run"));
    sn_module_save(cx, model, work("run/last.ckpt"));
    row->make_destination(work(row->destination));
    expect_ok();
}

/* Looking at the outcome */

static const char *content_of(const char *path)
{
    if (!sn_exists(path))
        return "absent";
    const sn_buffer *file = read_file(path);
    return sn_format(cx, "%08" PRIx32, sn_crc32(0, file->text, file->length));
}

/* The names and checksums of the files that a reader would see. */
static const char *files_in(const char *folder)
{
    sn_buffer *text = sn_buffer_new(cx);
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++) {
        const char *path = sn_path(cx, folder, *name);
        if (**name != '.' && !sn_is_folder(path))
            sn_append(cx, text, "%s=%s ", *name, content_of(path));
    }
    return text->text;
}

static const char *state_of_sources(void)
{
    return sn_format(cx, "%s%s", files_in(work("source")), content_of(work("run/last.ckpt")));
}

/* The adapter of a folder, which stays whole for as long as it has its own manifest. */
static const char *adapter_in(const char *path)
{
    return sn_format(cx, "%s %s", content_of(sn_path(cx, path, "adapter_config.json")),
                     content_of(sn_path(cx, path, "adapter_model.safetensors")));
}

/* What would load from the destination: a model, or else an adapter. */
static const char *state_of(const char *path)
{
    if (!sn_is_folder(path))
        return sn_exists(path) ? content_of(path) : NO_MANIFEST;
    if (sn_exists(sn_path(cx, path, "config.json")))
        return files_in(path);
    return sn_exists(sn_path(cx, path, "adapter_config.json")) ? adapter_in(path) : NO_MANIFEST;
}

/* Runs the command, without the line that it prints. */
static void run_export(const arrangement *row, fault_plan plan)
{
    sn_scope scope = sn_scope_open(cx);
    char *words[] = {(char *)work(row->source), (char *)work(row->destination), "--force",
                     "--adapter"};
    args call = {.command = &export_command};
    parse_args(cx, &call, row->adapter ? 4 : 3, words);
    fflush(stdout);
    int real_stdout = dup(STDOUT_FILENO);
    dup2(sn_file_open(cx, "/dev/null", O_WRONLY)->descriptor, STDOUT_FILENO);

    faults = plan;
    export_command.run(cx, &call);
    NO_FAULTS();

    fflush(stdout);
    dup2(real_stdout, STDOUT_FILENO);
    close(real_stdout);
    sn_scope_close(cx, scope);
}

static void export_whole(const arrangement *row)
{
    run_export(row, (fault_plan){.active = true});
    expect_ok();
}

static void export_dying_at(const arrangement *row, int call)
{
    pid_t child = fork();
    if (child == 0) {
        run_export(row, (fault_plan){.active = true, .die = true, .fail_at = call});
        _exit(0);
    }
    int status;
    expect(waitpid(child, &status, 0) == child);
    expect(WEXITSTATUS(status) == FAULT_EXIT_STATUS);
}

static void expect_no_temporary_files(const char *folder)
{
    if (sn_is_folder(folder))
        expect_text_lacks(listing(folder, ""), "draft");
}

TEST_ROWS(a_killed_export_harms_nothing_and_can_be_repeated, arrangements)
{
    restart((sn_ctx_opts){.threads = 1});
    const char *destination = work(row->destination);
    arrange(row);
    const char *sources = state_of_sources();
    const char *old = state_of(destination);
    const char *old_adapter = adapter_in(destination);
    const char *old_run = content_of(sn_path(cx, destination, "last.ckpt"));
    export_whole(row);
    int call_count = faults.calls;
    expect(call_count > 10);
    const char *new = state_of(destination);
    expect(strcmp(new, old) != 0);
    expect_text_lacks(new, "-of-"); /* a shard of the old model */

    sn_scope scope = sn_scope_open(cx);
    for (int call = 1; call <= call_count; call++) {
        set_case_name("death at call %d", call);
        arrange(row);
        export_dying_at(row, call);
        const char *left = state_of(destination);
        if (sn_name_index(SN_NAMES(old, old_adapter, new, NO_MANIFEST), left) < 0)
            FAIL("the destination is a mixture: %s", left);
        expect_text_is(state_of_sources(), sources);

        export_whole(row);
        expect_text_is(state_of(destination), new);
        expect_text_is(state_of_sources(), sources);
        expect_text_is(content_of(sn_path(cx, destination, "last.ckpt")), old_run);
        expect_no_temporary_files(destination);
        expect_no_temporary_files(sn_folder_of(cx, destination));
        sn_scope_close(cx, scope);
    }
}

/* A program may export a model over the folder that it came from */

/* Leaves "m" as a failure at the last rename does: its only config.json is in a temporary folder.
 */
static void fail_before_the_manifest(void)
{
    sn_scope scope = sn_scope_open(cx);
    sn_export_opts opts = {.dtype = SN_BF16, .force = true};
    make_same_config(scratch("rehearsal"));
    make_same_config(scratch("m"));
    sn_module *model = sn_lm_open(cx, scratch("m"), NULL);
    FAULTS();
    sn_lm_export(cx, model, scratch("rehearsal"), &opts);
    int last_rename = faults.calls;
    while (strcmp(call_name(last_rename), "rename") != 0)
        last_rename--;

    FAULTS(.fail_at = last_rename, .error = EIO);
    sn_lm_export(cx, model, scratch("m"), &opts);
    expect_error(SN_ERR_FILE, "config.json: cannot replace");
    sn_scope_close(cx, scope);
}

TEST(the_only_copy_of_a_file_outlives_a_failure_a_sweep_and_a_failed_export)
{
    fail_before_the_manifest();
    sn_sweep_temp_files(cx, scratch("m"));
    sn_module *diverged = model_of(2);
    sn_assign(cx, sn_module_param(cx, diverged, "norm.weight"), VECTOR(NAN, 1));
    sn_lm_export(cx, diverged, scratch("m"), &(sn_export_opts){.force = true});
    expect_error(SN_ERR_NUMERIC, "not finite");

    const char *temporary = sn_list_folder(cx, scratch("m"))[0];
    expect_text(temporary, "draft");
    expect_text_is(listing(sn_path(cx, scratch("m"), temporary), ""), "config.json");
}

TEST(what_a_dead_export_left_does_not_make_a_folder_occupied)
{
    fail_before_the_manifest();
    for (const char *const *name = sn_list_folder(cx, scratch("m")); *name; name++)
        if (**name != '.')
            sn_remove(cx, sn_path(cx, scratch("m"), *name));
    make_other_config(scratch("m"));
    expect_text_is(listing(scratch("m"), ""), "config.json model.safetensors");
}
