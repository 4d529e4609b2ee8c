"""Instructions and flash on microcontrollers, over CMSIS-NN's: python -m tests.benchmarks.cortex_m [FILE...]

With no files, it takes MLPerf Tiny's keywords and ResNet-8 from the folder of third-party test files. Each engine has
int8 inputs and outputs, as CMSIS-NN's did. Its outputs on 200 samples are compared with LiteRT's default on a CPU, in
steps of the output's scale. The samples are photos for a network that takes them, and otherwise seeded noise.

CMSIS-NN's figures are a record, of its commit 99f736a6 at -O3, with GCC 12.2 and QEMU 7.2. They were counted by the
SysTick timer under `-icount shift=0`. Each of ours is counted in that way too, beside the finer count of `bench`.
The flash that is compared is that of a whole firmware, with the start-up code and the program that serves the runs.
"""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.benchmarks.tflite_steps import levels_for, litert
from tests.support import real_file
from workbench import Workspace
from workbench.targets.c.cortex_m.cores import CORES
from workbench_resources.c.cortex_m import engine as emulation

# By file and core: instructions, and bytes of flash.
CMSIS_NN = {
    "tiny_keywords_int8.tflite": {"cortex-m4": (7.8e6, 53e3), "cortex-m55": (1.8e6, 46e3)},
    "tiny_resnet8_int8.tflite": {"cortex-m4": (29.7e6, 104e3), "cortex-m55": (4.7e6, 96e3)},
}


def firmware_bytes(folder):
    listed = subprocess.run(["arm-none-eabi-size", folder / emulation.FIRMWARE], capture_output=True, check=True)
    return sum(map(int, listed.stdout.splitlines()[1].split()[:2]))


def counted_as_the_record(folder, inputs):
    with patch.object(emulation, "_SHIFT", 0):
        board = emulation.Engine(folder)
        try:
            return board.count(inputs)["instructions"]
        finally:
            board.close()


def measure(path):
    interpreter = Interpreter(str(path))
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    levels = levels_for(given, real_file("photos") if given["shape"][-1] == 3 else None)
    expected = litert(path, levels, OpResolverType.AUTO)
    inputs = np.float32((levels - given["quantization"][1]) * given["quantization"][0])
    with Workspace() as workspace:
        workspace.set_source(path).result()
        for core in CORES:
            key = workspace.build("c", name=core, options={"instructions": core, "int8_io": True}).result().key
            (engine,) = workspace.bench(core).result()
            values = workspace.run(core, {given["name"]: inputs}).result()[taken["name"]]
            actual = (values / taken["quantization"][0] + taken["quantization"][1]).round()
            steps = np.abs(actual - expected).reshape(len(levels), -1).max(axis=1)
            folder = workspace._state.cache.engine(key)
            instructions, flash = counted_as_the_record(folder, {given["name"]: inputs[:1]}), firmware_bytes(folder)
            print(f"{path.name} on {core}: {engine.usage}. {engine.build.outcome.notes[0]}")
            print(f"  With shift=0: {instructions:,} instructions. bench: {engine.usage.instructions:,}.")
            print(f"  The whole firmware: {flash:,} bytes.")
            if record := CMSIS_NN.get(path.name, {}).get(core):
                print(f"  Over CMSIS-NN: instructions {instructions / record[0]:.2f}, flash {flash / record[1]:.2f}.")
            equal, near = (steps == 0).sum(), (steps <= 1).sum()
            print(f"  Against LiteRT: {equal} of {len(steps)} equal, {near} within a step, {steps.max():.0f} at most.")


if __name__ == "__main__":
    for each in list(map(Path, sys.argv[1:])) or [real_file(f"frameworks/{name}") for name in CMSIS_NN]:
        measure(each)
