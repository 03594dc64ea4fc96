#!/usr/bin/env python3
"""Runs `weft train` and its fastest peer on a GPU, and prints their times beside the card's limit.

The limit is the longer of two times. One is that of the products, at the given rate of the tensor
cores. The other, for a model whose weights and moments exceed the chip's shared memory, is that of
reading and writing those once in each step.
"""
import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

# A sweep is WIDTHS:MODELS:BATCH, at rates from 0.0001 to 0.01, or 0.001 for one model.
WORKLOADS = """
    linear mixed sweep 784,10:256:128 784,32,10:256:128 784,64,64,64,64,10:64:128 784,128,10:1:128
    784,128,10:64:32 784,128,10:64:512 784,256,256,10:16:256 784,1024,10:8:128 784,512,512,10:32:64
    784,1024,1024,10:8:128 784,2048,2048,10:1:256 784,2001,2001,10:1:256
    784,1024,1024,10:4:2048
""".split()
SAMPLES, TEST_SAMPLES = 60000, 10000
SHARED_MEMORY = 132 * 227 << 10  # of an H100 or H200


def batch_of(workload: str) -> int:
    return int(workload.split(":")[2]) if ":" in workload else 128


def flags_of(workload: str, data: str) -> list[str]:
    if ":" not in workload:
        return ["--job", workload] + ([] if workload == "linear" else ["--data", data])
    widths, count, batch = workload.split(":")
    models = int(count)
    rates = [10 ** (-4 + 2 * i / (models - 1)) for i in range(models)] if models > 1 else [0.001]
    return ["--data", data, "--layers", widths, "--batch", batch,
            "--rates", ",".join(map(str, rates))]


def run_weft(workload: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    """The first run has an empty kernel cache. NVRTC keeps one too, which is empty as well."""
    command = [options.weft, "train", "--device", "gpu", "--json",
               *flags_of(workload, options.data)]
    with TemporaryDirectory() as cache:
        environment = {**os.environ, "XDG_CACHE_HOME": cache, "CUDA_CACHE_PATH": cache}
        return [json.loads(subprocess.check_output(command, env=environment))
                for _ in range(options.runs)]


def run_peer(method: str, workloads: list[str], data: str) -> dict[str, float]:
    if not workloads:
        return {}
    peer = Path(__file__).parent / "peers/gpu.py"
    lines = subprocess.check_output([sys.executable, peer, " ".join(workloads), method, data],
                                    text=True).splitlines()
    return {name: float(seconds) for name, _, seconds, *_ in map(str.split, lines)}


def limit_seconds(shapes: list[list[int]], batch: int, options: argparse.Namespace) -> float:
    operations = traffic = 0
    for shape in shapes:
        layers = [inputs * outputs for inputs, outputs in zip(shape, shape[1:])]
        # The first layer needs no product for the derivatives of its inputs.
        operations += 2 * (SAMPLES * (3 * sum(layers) - layers[0]) + TEST_SAMPLES * sum(layers))
        if 12 * sum(layers) > SHARED_MEMORY:
            traffic += SAMPLES // batch * 24 * sum(layers)
    return max(operations / options.teraflops, traffic / options.terabytes) / 1e12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--weft", default="weft", metavar="PROGRAM")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist", metavar="FOLDER")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="of Weft (default: 3)")
    parser.add_argument("--teraflops", type=float, default=790, help="of 16-bit products")
    parser.add_argument("--terabytes", type=float, default=3, help="a second, of device memory")
    options = parser.parse_args()
    # JAX is the fastest peer, except where the models' shapes differ.
    peers = run_peer("jax", [each for each in options.workloads if each != "mixed"], options.data)
    peers |= run_peer("torch-graphs", [each for each in options.workloads if each == "mixed"],
                      options.data)
    print(f"{'workload':<28} Weft's ms  peer's ms  ratio  over limit  set-up s  accuracy")
    for workload in options.workloads:
        runs = run_weft(workload, options)
        seconds, models = median(run["seconds"] for run in runs), runs[0]["models"]
        line = (f"{workload:<28} {seconds * 1e3:9.2f} {peers[workload] * 1e3:10.2f} "
                f"{peers[workload] / seconds:6.2f}")
        if workload == "linear":  # it has next to no arithmetic, and no classes
            print(f"{line} {runs[0]['setup_seconds']:21.2f}", flush=True)
            continue
        limit = limit_seconds([each["layers"] for each in models], batch_of(workload), options)
        print(f"{line} {seconds / limit:11.1f} {runs[0]['setup_seconds']:9.2f} "
              f"{max(each['accuracy'] for each in models):9.3f}", flush=True)


if __name__ == "__main__":
    main()
