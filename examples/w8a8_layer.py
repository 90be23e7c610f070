"""A quantised layer of a language model, in three launches, against the same layer in floats.

W8A8 means that weights and activations both have 8 bits. The layer is an RMS norm and the linear
map that follows it. The default sizes are those of the query projection of Llama 3 8B.

    1. rms_norm_quant_v3   vector cores   normalises the activations, and quantises them to int8
    2. trans_quant_param   vector cores   packs each column's scale into a word for the Fixpipe
    3. quant_matmul        cube cores     multiplies in int8, and scales the sums back to float16

Each launch is timed alone, with L2 empty, and as part of the chain, where it finds in L2 what the
launches before it wrote.

Run it with `python examples/w8a8_layer.py`; `--help` lists the sizes that you can set.
"""

import argparse
from typing import NamedTuple

import numpy as np

import ascendsim
from ascendsim_kernels import matmul, quant_matmul, rms_norm_quant_v3, trans_quant_param

EPSILON = 1e-6
LARGEST_INT8 = 127


class FloatLayer(NamedTuple):
    gamma: np.ndarray  # (hidden,)
    weights: np.ndarray  # (outputs, hidden), as PyTorch keeps them.

    def normalise(self, x: np.ndarray) -> np.ndarray:
        x = x.astype(np.float32)
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        return x / np.sqrt(mean_square + EPSILON) * self.gamma

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.normalise(x) @ self.weights.T


class QuantisedLayer(NamedTuple):
    """An int8 value times its scale is close to the float that it stands for."""

    gamma: np.ndarray
    activation_scale: np.ndarray  # One for all activations.
    weights: np.ndarray
    output_scales: np.ndarray  # For each output: its weights' scale times that of the activations.


def random_layer(random: np.random.Generator, hidden: int, outputs: int) -> FloatLayer:
    gamma = random.uniform(0.5, 1.5, hidden).astype(np.float16)
    weights = random.standard_normal((outputs, hidden), np.float32)
    weights /= hidden**0.5
    return FloatLayer(gamma, weights)


def quantise(layer: FloatLayer, sample: np.ndarray) -> QuantisedLayer:
    """Done once, before a model is deployed. `sample` shows how large the activations get."""
    activation_scale = np.abs(layer.normalise(sample)).max() / LARGEST_INT8
    weight_scales = np.abs(layer.weights).max(axis=1) / LARGEST_INT8
    weights = np.rint(layer.weights / weight_scales[:, None]).astype(np.int8)
    output_scales = weight_scales * activation_scale
    return QuantisedLayer(layer.gamma, np.float32([activation_scale]), weights, output_scales)


def run_on_the_npu(
    layer: QuantisedLayer, x: np.ndarray
) -> tuple[np.ndarray, list[ascendsim.Profile]]:
    """Returns the layer's output, and the profile of each launch."""
    normalised = rms_norm_quant_v3(x, layer.gamma, layer.activation_scale, epsilon=EPSILON)
    packed = trans_quant_param(layer.output_scales, round_mode=1)
    product = quant_matmul(normalised.y1, layer.weights, packed.out, transpose_x2=True)
    return product.y, [normalised.profile, packed.profile, product.profile]


def profiles_in_a_chain(layer: QuantisedLayer, x: np.ndarray) -> list[ascendsim.Profile]:
    """Times the same launches with L2 kept from each to the next. Timing needs no values."""
    device = ascendsim.active().device
    with ascendsim.Simulator(device, values=False, checks=False, keep_l2=True):
        _, profiles = run_on_the_npu(layer, x)
    return profiles


def float16_product_us(tokens: int, hidden: int, outputs: int) -> float:
    """The time of the same product without quantisation."""
    x = ascendsim.placeholder((tokens, hidden), np.float16)
    weights = ascendsim.placeholder((outputs, hidden), np.float16)
    with ascendsim.Simulator(ascendsim.active().device, values=False, checks=False):
        return matmul(x, weights, transpose_b=True).profile.duration_us


def size(text: str) -> int:
    """A whole number from 1 up. argparse turns the error into its own message."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def print_times(alone: list[ascendsim.Profile], chain: list[ascendsim.Profile]) -> None:
    print(f"  {'':20} {'alone':>11} {'in a chain':>11}")
    for profile, link in zip(alone, chain, strict=True):
        times = f"{profile.duration_us:8.2f} µs {link.duration_us:8.2f} µs"
        limit = f"{profile.cores:2} cores, bottleneck: {profile.bottleneck}"
        print(f"  {profile.kernel:20} {times}   {limit}")
    total_us = sum(profile.duration_us for profile in alone)
    chain_us = sum(link.duration_us for link in chain)
    print(f"  {'all three':20} {total_us:8.2f} µs {chain_us:8.2f} µs")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tokens", type=size, default=1024)
    parser.add_argument("--hidden", type=size, default=4096)
    parser.add_argument("--outputs", type=size, default=4096)
    sizes = parser.parse_args(arguments)

    random = np.random.default_rng(0)
    layer = random_layer(random, sizes.hidden, sizes.outputs)
    x = random.standard_normal((sizes.tokens, sizes.hidden), np.float32).astype(np.float16)
    quantised = quantise(layer, sample=x)
    y, profiles = run_on_the_npu(quantised, x)
    chain = profiles_in_a_chain(quantised, x)

    print(f"A W8A8 layer: {sizes.tokens} tokens, {sizes.hidden} inputs, {sizes.outputs} outputs")
    print_times(profiles, chain)
    print(f"In the chain, quant_matmul finds in L2 {chain[-1].notes['kept in L2']}.")
    float_us = float16_product_us(sizes.tokens, sizes.hidden, sizes.outputs)
    print(f"The product alone would take {float_us:.2f} µs in float16.")

    expected = layer(x)
    error = np.linalg.norm(y - expected) / np.linalg.norm(expected)
    print(f"Against the float32 layer, the relative RMS error is {error:.2%}.")


if __name__ == "__main__":
    main()
