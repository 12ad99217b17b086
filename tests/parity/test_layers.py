"""The convolution, the GRU and the LSTM against PyTorch's in double: outputs and all gradients."""

import itertools

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from support import Case
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

TOLERANCE = 1e-5  # of a tensor's largest magnitude

CONVOLUTIONS = {
    "plain": {},
    "padded, no bias": {"padding": 2, "bias": False},
    "strided and dilated": {"stride": 3, "dilation": 2, "padding": 4},
    "causal": {"causal": 1, "dilation": 16},
    "causal and strided": {"causal": 1, "stride": 2},
    "grouped": {"groups": 4, "stride": 2, "padding": 1},
    "depthwise": {"groups": 72, "out_channels": 72, "causal": 1, "dilation": 3},
    "depthwise, strided": {"groups": 72, "out_channels": 72, "stride": 2, "padding": 2},
    "channel multiplier": {"groups": 72, "out_channels": 144, "padding": 2},
}


def leaf(*shape):
    return torch.randn(shape).double().requires_grad_()


def prefixed(prefix, tensors):
    return {prefix + name: tensor.detach().float() for name, tensor in tensors.items()}


class Layers(Case):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)

    def compare(self, job, layer, inputs, outputs, more, settings):
        """Returns the largest relative difference."""
        seeds = {name: torch.randn(output.shape) for name, output in outputs.items()}
        sum((outputs[name] * seed).sum() for name, seed in seeds.items()).backward()
        leaves = inputs | dict(layer.named_parameters())
        expected = outputs | {f"grad.{name}": tensor.grad for name, tensor in leaves.items()}

        tensors = prefixed("weight.", layer.state_dict()) | prefixed("input.", inputs)
        found = load_file(self.drive(job, tensors | prefixed("seed.", seeds) | more, **settings))
        self.assertEqual(found.keys(), expected.keys())
        errors = []
        for name, tensor in expected.items():
            self.assertEqual(found[name].shape, tensor.shape, name)
            self.assertGreater(tensor.abs().max().item(), 0, name)
            errors.append(((found[name] - tensor).abs().max() / tensor.abs().max()).item())
            self.assertLess(errors[-1], TOLERANCE, name)
        return max(errors)

    def compare_convolution(self, options):
        settings = {"in_channels": 72, "out_channels": 100, "kernel_size": 5} | options
        layer = nn.Conv1d(**{k: v for k, v in settings.items() if k != "causal"}).double()
        x = leaf(3, 150, 72)
        left = (layer.kernel_size[0] - 1) * layer.dilation[0] if "causal" in settings else 0
        y = layer(F.pad(x.transpose(1, 2), (left, 0))).transpose(1, 2)
        return self.compare("conv", layer, {"x": x}, {"y": y}, {}, settings)

    def test_convolutions_match(self):
        errors = []
        for name, options in CONVOLUTIONS.items():
            with self.subTest(name):
                errors.append(self.compare_convolution(options))
        print(f"\nconvolutions differ by at most {max(errors):.1e}")

    def compare_recurrence(self, lstm, ragged, carried, bias):
        batch, steps = 13, 60
        settings = {"input_size": 37, "hidden_size": 70, "num_layers": 2}
        layer = (nn.LSTM if lstm else nn.GRU)(**settings, bias=bias, batch_first=True).double()
        names = ["h", "c"] if lstm else ["h"]
        initial = {name: leaf(2, batch, 70) for name in names if carried}
        state = None
        if carried:
            state = tuple(initial.values()) if lstm else initial["h"]

        x = leaf(batch, steps, 37)
        more = {}
        if ragged:
            more["lengths"] = torch.randint(1, steps + 1, (batch,), dtype=torch.int32)
            y, state = layer(pack_padded_sequence(x, more["lengths"], True, False), state)
            y, _ = pad_packed_sequence(y, batch_first=True, total_length=steps)
        else:
            y, state = layer(x, state)
        outputs = {"y": y} | dict(zip(names, state if lstm else [state], strict=True))
        settings["lstm"] = int(lstm)
        return self.compare("recurrent", layer, {"x": x} | initial, outputs, more, settings)

    def test_the_gru_and_the_lstm_match(self):
        errors = []
        for lstm, ragged, carried, bias in itertools.product([False, True], repeat=4):
            with self.subTest(lstm=lstm, ragged=ragged, carried=carried, bias=bias):
                errors.append(self.compare_recurrence(lstm, ragged, carried, bias))
        print(f"\nthe GRU and the LSTM differ by at most {max(errors):.1e}")
