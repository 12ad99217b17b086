/* The progress of a long pass through a model, for whoever listens. */
#include "base/context.h"

void sn_pulse(sn_ctx *cx, double done)
{
    sn_pulse_listener listener = cx->pulse;
    if (sn_ok(cx) && listener.hear)
        listener.hear(cx, listener.state, listener.from + done * (listener.to - listener.from));
}

void sn_place_pass(sn_ctx *cx, int64_t before, int64_t count, int64_t all)
{
    cx->pulse.from = (double)before / (double)all;
    cx->pulse.to = (double)(before + count) / (double)all;
}
