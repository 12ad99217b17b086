/* An optimizer must hold what trains, and a trainer's objects must be of its context. */
#include "base/context.h"
#include "tests/train/helpers.h"

static void add_lora(sn_module *model)
{
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2});
}

static void merge_lora(sn_module *model)
{
    sn_lora_merge(cx, model);
}

static void freeze_tokens(sn_module *model)
{
    sn_module_freeze(cx, model, "tokens");
}

static void freeze_all(sn_module *model)
{
    sn_module_freeze(cx, model, "*");
}

static void thaw_tokens(sn_module *model)
{
    sn_require_grad(cx, sn_module_param(cx, model, "tokens.weight"), true);
}

static void add_param(sn_module *model)
{
    sn_param_new(cx, model, "extra", SN_DIMS(2), NULL);
}

typedef struct change {
    const char *name;
    void (*before)(sn_module *model); /* the optimizer is made; optional */
    void (*after)(sn_module *model);
    const char *message;
} change;

static const change total_changes[] = {
    {.name = "adding LoRA", .after = add_lora, .message = "holds nothing of what trains"},
    {.name = "merging LoRA",
     .before = add_lora,
     .after = merge_lora,
     .message = "holds nothing of what trains"},
    {.name = "freezing all", .after = freeze_all, .message = "nothing trains"},
};

static const change partial_changes[] = {
    {.name = "a thaw", .before = freeze_tokens, .after = thaw_tokens, .message = "tokens.weight"},
    {.name = "a new parameter", .after = add_param, .message = "extra"},
};

static sn_trainer_opts made_before(const change *row)
{
    sn_trainer_opts opts = {.model = tiny_lm(), .steps = 2};
    if (row->before)
        row->before(opts.model);
    opts.optim = sn_adamw_new(cx, opts.model, NULL);
    row->after(opts.model);
    return opts;
}

static void listen_to_notices(void)
{
    cx->notices = fopen(scratch("notices"), "w");
}

static const char *notices_heard(void)
{
    fclose(cx->notices);
    cx->notices = NULL;
    return read_file(scratch("notices"))->text;
}

TEST_ROWS(a_fit_refuses_an_optimizer_that_would_change_nothing, total_changes)
{
    sn_trainer_fit(cx, lm_trainer(made_before(row), 9));
    expect_error(SN_ERR_STATE, row->message);
}

TEST_ROWS(a_step_refuses_an_optimizer_that_would_change_nothing, total_changes)
{
    sn_optim_step(cx, made_before(row).optim, 1);
    expect_error(SN_ERR_STATE, row->message);
}

TEST_ROWS(a_fit_refuses_an_optimizer_that_misses_a_part_of_its_module, partial_changes)
{
    sn_trainer_fit(cx, lm_trainer(made_before(row), 9));
    expect_text(sn_error_message(cx), "does not hold all that trains");
    expect_error(SN_ERR_STATE, row->message);
}

TEST_ROWS(steps_give_one_notice_of_a_part_that_is_left_out, partial_changes)
{
    sn_optim *optim = made_before(row).optim;
    listen_to_notices();
    sn_optim_step(cx, optim, 1);
    sn_optim_step(cx, optim, 1);
    expect(count_of(notices_heard(), row->message) == 1);
}

TEST(a_fit_refuses_the_optimizer_of_another_model)
{
    const sn_trainer_opts opts = {.optim = sn_adamw_new(cx, tiny_lm(), NULL), .steps = 2};
    sn_trainer_fit(cx, lm_trainer(opts, 9));
    expect_error(SN_ERR_STATE, "made for another model");
}

static void thaw_in_step_2(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)c;
    (void)state;
    if (event->type == SN_EVENT_STEP_BEGIN && step_of(trainer) == 2)
        thaw_tokens(sn_trainer_model(trainer));
}

TEST(a_callback_cannot_thaw_what_the_optimizer_lacks)
{
    sn_module *model = tiny_lm();
    freeze_tokens(model);
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = model, .steps = 2}, 9);
    on_events(trainer, thaw_in_step_2, NULL);
    sn_trainer_fit(cx, trainer);
    expect_error(SN_ERR_STATE, "step 2: fit: the optimizer does not hold all that trains");
}

TEST(what_the_optimizer_holds_may_be_frozen_and_thawed)
{
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 2}, 9);
    freeze_tokens(sn_trainer_model(trainer));
    on_events(trainer, thaw_in_step_2, NULL);
    listen_to_notices();
    sn_trainer_fit(cx, trainer);
    expect_text_is(notices_heard(), "");
}

TEST(the_optimizer_of_a_child_trains_that_child_with_a_notice)
{
    sn_module *model = tiny_lm();
    sn_module *child = sn_module_child(cx, model, "blocks.1");
    uint32_t before = sn_dict_crc32(cx, sn_module_params(cx, child));
    const sn_trainer_opts opts = {.model = model, .optim = sn_sgd_new(cx, child, NULL), .steps = 2};
    listen_to_notices();
    sn_trainer_fit(cx, lm_trainer(opts, 9));
    expect(count_of(notices_heard(), "the optimizer does not hold") == 1);
    expect(sn_dict_crc32(cx, sn_module_params(cx, child)) != before);
}

/* Another context */

TEST(an_optimizer_refuses_another_context)
{
    sn_module *model = tiny_lm();
    sn_ctx *other = sn_ctx_new(NULL);
    sn_adamw_new(other, model, NULL);
    expect_text(sn_error_message(other), "the model belongs to another context");
    sn_error_clear(other);
    sn_optim_step(other, sn_adamw_new(cx, model, NULL), 1);
    expect_text(sn_error_message(other), "the optimizer belongs to another context");
    sn_ctx_free(other);
}

TEST(a_trainer_refuses_the_objects_of_another_context)
{
    sn_ctx *other = sn_ctx_new(NULL);
    const sn_lm_opts tiny = {.layers = 1, .width = 16, .heads = 2, .seq = 16};
    sn_module *model = sn_lm_new(other, &tiny);
    sn_data *data = sn_data_open(other, write_corpus("text", 99), &(sn_data_opts){.seq = 16});
    sn_optim *own_optim = sn_sgd_new(cx, tiny_lm(), NULL);
    const struct {
        const char *name;
        sn_trainer_opts opts;
    } foreign[] = {
        {.name = "model", .opts = {.model = model, .optim = own_optim}},
        {.name = "optimizer", .opts = {.optim = sn_sgd_new(other, model, NULL)}},
        {.name = "data", .opts = {.data = data}},
        {.name = "data", .opts = {.val = data}},
        {.name = "schedule", .opts = {.schedule = sn_schedule_new(other, NULL)}},
    };
    for (int i = 0; i < SN_LENGTH(foreign); i++) {
        set_case_name("row %d, the %s", i, foreign[i].name);
        sn_trainer_opts opts = foreign[i].opts;
        opts.steps = 1;
        sn_scope scope = sn_scope_open(cx);
        lm_trainer(opts, 9);
        sn_scope_close(cx, scope);
        expect_text(sn_error_message(cx), foreign[i].name);
        expect_error(SN_ERR_ARGUMENT, "belongs to another context");
    }
    sn_ctx_free(other);
}

TEST(a_trainer_takes_no_callback_and_no_fit_from_another_context)
{
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 1}, 9);
    sn_ctx *other = sn_ctx_new(NULL);
    sn_trainer_add(cx, trainer, sn_fdiff_new(other, NULL));
    expect_error(SN_ERR_ARGUMENT, "the callback belongs to another context");
    sn_trainer_fit(other, trainer);
    expect_text(sn_error_message(other), "the trainer belongs to another context");
    sn_ctx_free(other);
}
