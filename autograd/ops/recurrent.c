/* One layer of a GRU or an LSTM over a whole sequence, as one node. At each step
 *
 *     h, c = cell(x w_ih' + bias_ih, h w_hh' + bias_hh, h, c),  y = h
 *
 * The kernels have the cells. They leave a tape with a record of each step of each row, from which
 * the gradients of all parameters follow by products over all steps at once. */
#include "autograd/ops/sequence.h"

enum {
    X,
    WEIGHT_IH,
    WEIGHT_HH,
    BIAS_IH,
    BIAS_HH,
    INITIAL_H,
    INITIAL_C
};

enum {
    Y,
    FINAL_H,
    FINAL_C
};

enum {
    SAVED_TAPE,
    SAVED_WEIGHT_IH,
    SAVED_WEIGHT_HH,
    SAVED_LENGTHS
};

/* A state or its gradient for a kernel to update: a copy of t, or zeros if that is NULL. */
static sn_tensor *working_state(sn_ctx *cx, const sn_recurrent_args *args, const sn_tensor *t)
{
    return t ? sn_copy_as(cx, t, SN_F32) : sn_zeros(cx, SN_DIMS(args->batch, args->hidden));
}

/* The sum over all records of inputs' gradients, where the inputs are `count` floats from `first`
 * on, and the gradients start at `gates`. That is the weight gradient of a convolution of one tap.
 * result: [gates, count] */
static sn_tensor *sum_over_records(sn_ctx *cx, const sn_recurrent_args *args, int64_t first,
                                   int64_t count, int64_t gates)
{
    sn_record_layout record = sn_record_layout_of(args);
    int64_t records = args->steps * args->batch;
    if (!sn_ok(cx) || records == 0)
        return sn_zeros(cx, SN_DIMS(record.gate_count, count));
    sn_conv_args pointwise = {
        .batch = 1,
        .length = records,
        .out_length = records,
        .groups = 1,
        .in = count,
        .out = record.gate_count,
        .taps = 1,
        .stride = 1,
        .dilation = 1,
        .x = args->tape + first,
        .y = args->tape + gates,
        .x_row = record.size,
        .y_row = record.size,
    };
    sn_tensor *sums = sn_conv_weight_grad(cx, pointwise);
    return sn_view_reshape(cx, sums, SN_DIMS(record.gate_count, count));
}

/* Gives some columns of `sums` as a parameter's gradient. */
static void give_columns(sn_ctx *cx, sn_node *node, int64_t input, const sn_tensor *sums,
                         int64_t first, int64_t count)
{
    if (!sn_node_wants(node, input))
        return;
    sn_tensor *columns = sn_view_slice(cx, sums, 1, first, count, 1);
    sn_node_give(cx, node, input, sn_view_reshape(cx, columns, sn_node_shape(node, input)));
}

static void give_parameter_grads(sn_ctx *cx, sn_node *node, const sn_recurrent_args *args)
{
    sn_record_layout record = sn_record_layout_of(args);
    bool wants_ih = sn_node_wants(node, WEIGHT_IH) || sn_node_wants(node, BIAS_IH);
    bool wants_hh = sn_node_wants(node, WEIGHT_HH) || sn_node_wants(node, BIAS_HH);
    sn_tensor *of_input = NULL;                 /* [gates, in + 1] */
    sn_tensor *of_state = NULL;                 /* [gates, 1 + hidden] */
    if (args->lstm && (wants_ih || wants_hh)) { /* x and h meet the same gradients */
        of_input = sum_over_records(cx, args, 0, record.h + args->hidden, record.gates);
        of_state = sn_view_slice(cx, of_input, 1, record.one, 1 + args->hidden, 1);
    }
    if (!args->lstm && wants_ih)
        of_input = sum_over_records(cx, args, 0, args->in + 1, record.gates);
    if (!args->lstm && wants_hh)
        of_state = sum_over_records(cx, args, record.one, 1 + args->hidden, record.state_gates);
    give_columns(cx, node, WEIGHT_IH, of_input, 0, args->in);
    give_columns(cx, node, BIAS_IH, of_input, args->in, 1);
    give_columns(cx, node, BIAS_HH, of_state, 0, 1);
    give_columns(cx, node, WEIGHT_HH, of_state, 1, args->hidden);
}

static void recurrence_backward(sn_ctx *cx, sn_node *node)
{
    sn_recurrent_args args = *(const sn_recurrent_args *)sn_node_attrs(node);
    sn_tensor *tape = sn_node_saved(node, SAVED_TAPE);
    if (sn_node_is_retained(node))
        tape = sn_copy_as(cx, tape, SN_F32); /* the kernel overwrites it */
    sn_tensor *dy = sn_node_grad(node, Y);
    if (!dy)
        dy = sn_zeros(cx, SN_DIMS(args.batch, args.steps, args.hidden));
    sn_tensor *dh = working_state(cx, &args, sn_node_grad(node, FINAL_H));
    sn_tensor *dc = args.lstm ? working_state(cx, &args, sn_node_grad(node, FINAL_C)) : NULL;
    const sn_tensor *lengths = sn_node_saved(node, SAVED_LENGTHS);

    args.lengths = lengths ? lengths->data : NULL;
    args.weight_ih = sn_floats(sn_node_saved(node, SAVED_WEIGHT_IH));
    args.weight_hh = sn_floats(sn_node_saved(node, SAVED_WEIGHT_HH));
    args.y = sn_floats(sn_packed(cx, dy));
    args.x = sn_floats(sn_node_sum(cx, node, X));
    args.h = sn_floats(dh);
    args.c = sn_floats(dc);
    args.tape = sn_floats(tape);
    cx->kernels->recurrent_backward(cx, &args);

    sn_node_give(cx, node, INITIAL_H, dh);
    sn_node_give(cx, node, INITIAL_C, dc);
    give_parameter_grads(cx, node, &args);
}

sn_tensor *sn_recurrence(sn_ctx *cx, bool lstm, const sn_recurrent_weights *weights, sn_tensor *x,
                         sn_tensor *lengths, sn_recurrent_state *state)
{
    if (!sn_ok(cx))
        return NULL;
    const sn_op op = {.name = lstm ? "lstm" : "gru",
                      .backward = recurrence_backward,
                      .attrs_size = sizeof(sn_recurrent_args)};
    const sn_recurrent_args sizes = {.lstm = lstm,
                                     .batch = x->shape.at[0],
                                     .steps = x->shape.at[1],
                                     .in = x->shape.at[2],
                                     .hidden = weights->weight_hh->shape.at[1]};
    sn_tensor *outputs[] = {
        [Y] = sn_empty(cx, SN_F32, SN_DIMS(sizes.batch, sizes.steps, sizes.hidden)),
        [FINAL_H] = working_state(cx, &sizes, state->h),
        [FINAL_C] = lstm ? working_state(cx, &sizes, state->c) : NULL,
    };
    int64_t record_size = sn_record_layout_of(&sizes).size;
    sn_tensor *tape = sn_empty(cx, SN_F32, SN_DIMS(sizes.steps, sizes.batch, record_size));

    sn_recurrent_args args = sizes;
    args.lengths = lengths ? lengths->data : NULL;
    args.weight_ih = sn_floats(weights->weight_ih);
    args.weight_hh = sn_floats(weights->weight_hh);
    args.bias_ih = sn_floats(weights->bias_ih);
    args.bias_hh = sn_floats(weights->bias_hh);
    args.x = sn_floats(sn_packed(cx, x));
    args.y = sn_floats(outputs[Y]);
    args.h = sn_floats(outputs[FINAL_H]);
    args.c = sn_floats(outputs[FINAL_C]);
    args.tape = sn_floats(tape);
    cx->kernels->recurrent(cx, &args);

    sn_tensors inputs = SN_TENSORS(x, weights->weight_ih, weights->weight_hh, weights->bias_ih,
                                   weights->bias_hh, state->h, state->c);
    sn_tensors saved =
        SN_TENSORS(tape, sn_save_for(weights->weight_ih, x), weights->weight_hh, lengths);
    int64_t output_count = lstm ? FINAL_C + 1 : FINAL_H + 1;
    if (sn_record_many(cx, &op, outputs, output_count, inputs, saved, &sizes) != SN_OK)
        return NULL;
    *state = (sn_recurrent_state){.h = outputs[FINAL_H], .c = outputs[FINAL_C]};
    return outputs[Y];
}
