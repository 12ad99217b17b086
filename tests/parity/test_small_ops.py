"""The small ops and their gradients against PyTorch."""

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from support import Case


def results(x, targets):
    later = torch.ones(x.shape[-2:], dtype=torch.bool).triu(1 + x.shape[-1] - x.shape[-2])
    return {
        "pad": F.pad(x, (0, 0, 3, -2), value=0.5),
        "flip": x.flip(1),
        "min": x.amin(1),
        "sin": x.sin(),
        "cos": x.cos(),
        "softplus": F.softplus(x),
        "log_sigmoid": F.logsigmoid(x),
        "logsumexp": x.logsumexp((0, 2)),
        "causal_mask": x.masked_fill(later, -torch.inf),
        "mse_loss": F.mse_loss(x, targets),
        "huber_loss": F.huber_loss(x, targets, delta=2.5),
        "binary_cross_entropy": F.binary_cross_entropy_with_logits(x, targets),
    }


class SmallOps(Case):
    def test_small_ops_and_their_gradients_match_pytorch(self):
        torch.manual_seed(0)
        x = (5 * torch.randn(3, 7, 37)).requires_grad_()
        targets = torch.rand(3, 7, 37)
        theirs = results(x, targets)
        seeds = {name: torch.randn_like(y) for name, y in theirs.items()}
        inputs = {"x": x.detach(), "targets": targets}
        ours = load_file(self.drive("small_ops", inputs | seeds))
        for name, y in theirs.items():
            with self.subTest(name):
                (grad,) = torch.autograd.grad(y, x, seeds[name])
                self.assertGreater(grad.abs().max(), 0)
                torch.testing.assert_close(ours[name], y)
                tolerance = 1e-5 * grad.abs().max()
                torch.testing.assert_close(ours["grad." + name], grad, rtol=0, atol=tolerance)
