"""PyTorch's linear layers on oneDNN, for processors that its BLAS serves badly. As a program, it
prints the GFLOP/s of a linear layer's three products, as `gemm --json` does for ours."""

import os
import statistics
import time
from typing import Any

import torch
import torch.nn.functional as F

ROWS, INPUTS, OUTPUTS = 2048, 384, 1536


def multiply(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    y: torch.Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return y


def empty_product(x: torch.Tensor, weight: torch.Tensor, _bias: object) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


opaque_multiply = torch.library.custom_op("peer::multiply", multiply, mutates_args=())
opaque_multiply.register_fake(empty_product)


def product(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    """torch.compile takes oneDNN's operator only with constant weights, so it gets a wrapper."""
    operator = opaque_multiply if torch.compiler.is_compiling() else multiply
    return operator(x, weight, bias)


class OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Any:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        rows = grads[0].flatten(0, -2)
        dx = product(grads[0], weight.t()) if wants_x else None
        dweight = product(rows.t(), x.flatten(0, -2).t()) if wants_weight else None
        return dx, dweight, rows.sum(0) if wants_bias else None


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    apply: Any = OneDnnLinear.apply
    return apply(x, weight, bias)


def follow_setup() -> None:
    """Each peer calls this before it makes a model. See SETUPS in shared.py."""
    if os.environ.get("PEER_ONEDNN"):
        vars(F)["linear"] = linear


def gflops() -> float:
    x = torch.randn(ROWS, INPUTS, requires_grad=True)
    weight = torch.randn(OUTPUTS, INPUTS, requires_grad=True)
    dy = torch.randn(ROWS, OUTPUTS)
    times: list[float] = []
    while sum(times) < 1:
        began = time.perf_counter()
        torch.autograd.grad(F.linear(x, weight), [x, weight], dy)
        times.append(time.perf_counter() - began)
    return 6e-9 * ROWS * INPUTS * OUTPUTS / statistics.median(times)


if __name__ == "__main__":
    follow_setup()
    print(gflops())
