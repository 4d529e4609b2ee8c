"""The `c` engines of this checkout beside those of another: one thread, batch 1, in turns, with the outputs compared.

python -m tests.benchmarks.checkouts_c OTHER FOLDER [NAME...] [--photos PHOTOS] [--set KEY=VALUE]... [--turns N]

OTHER is the other checkout's root. The networks are those of `peer_c`, or ONNX files. An int8 row needs PHOTOS, which
holds the folder `calibration`. Each checkout builds its bundles through the Python API, in FOLDER/this and
FOLDER/other. Those that are there already are timed as they are, so delete FOLDER/this after a change. It fails if an
engine of this checkout takes over 3% longer.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

from tests.benchmarks.peer_c import MS_A_TURN, NETWORKS
from workbench.base.formatting import duration
from workbench.network.serialization import write_onnx
from workbench.targets.host import cpu_name
from workbench_resources.c.engine import Engine

MOST_TIME = 1.03
BUILD = """
import json, sys, workbench
source, bundle, photos, options = sys.argv[1:]
with workbench.Workspace() as workspace:
    workspace.set_source(source).result()
    if photos:
        workspace.set_data(calibration=photos, preprocess="imagenet").result()
    engine = workspace.build("c", "int8" if photos else "fp32", options=json.loads(options), plain=True).result()
    workspace.export(engine.name, bundle, allow_poor=True).result()
"""


def engine_of(checkout, bundle, name, photos, options):
    if not bundle.is_dir():
        source = Path(name).resolve() if name.endswith(".onnx") else bundle.parents[1] / f"{name}.onnx"
        bundle.parent.mkdir(parents=True, exist_ok=True)
        if not source.is_file():
            write_onnx(NETWORKS[name](), source)
        calibration = photos.resolve() / "calibration" if name.endswith("int8") else ""
        paths = os.pathsep.join(str(checkout / folder) for folder in (".", "resources"))
        command = [sys.executable, "-c", BUILD, source, bundle, calibration, json.dumps(options)]
        subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": paths}, check=True)
    return Engine(bundle)


def in_turns(engines, inputs, turns):
    """For each turn, each engine's milliseconds of this thread's processor time. They alternate in going first."""
    outputs = [list(engine.run(inputs).values()) for engine in engines]

    def turn(side, runs):
        arguments = list(inputs.values()), outputs[side], range(engines[side].step_count), 1
        engines[side].time_steps(*arguments)  # The caches hold the other's data.
        start = time.thread_time()
        engines[side].time_steps(*arguments, runs)
        return (time.thread_time() - start) * 1000 / runs

    runs = max(1, int(MS_A_TURN / turn(1, max(1, int(1 / turn(1, 1))))))
    times = np.empty((turns, 2))
    for number in range(turns):
        for side in (number % 2, 1 - number % 2):
            times[number, side] = turn(side, runs)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NETWORKS))
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an option of the c target")
    parser.add_argument("--turns", type=int, default=41)
    arguments = parser.parse_args()
    checkouts = {"this": Path(__file__).parents[2], "other": arguments.other.resolve()}
    options, slower = dict(pair.split("=") for pair in arguments.set), []
    print(cpu_name())
    for name in arguments.names or [name for name in NETWORKS if arguments.photos or "int8" not in name]:
        bundles = {
            checkout: arguments.folder.resolve() / side / Path(name).stem for side, checkout in checkouts.items()
        }
        engines = [engine_of(*pair, name, arguments.photos, options) for pair in bundles.items()]
        vectors, ports = bundles[checkouts["other"]] / "vectors", engines[0].description["inputs"]
        inputs = {port["name"]: np.load(vectors / f"input_{at}.npy")[0] for at, port in enumerate(ports)}
        pairs = zip(*(engine.run(inputs).values() for engine in engines), strict=True)
        error = max(np.abs(ours.astype(float) - theirs).max() / (np.abs(theirs).max() or 1) for ours, theirs in pairs)
        assert error < (2e-2 if name.endswith("int8") else 1e-4), error
        times = in_turns(engines, inputs, arguments.turns)
        (ours, theirs), ratio = np.median(times, axis=0), np.median(times[:, 0] / times[:, 1])
        print(f"{name}: {duration(ours)} against {duration(theirs)}, ratio {ratio:.3f}; outputs differ by {error:.0e}")
        slower += [name] * bool(ratio > MOST_TIME)
    sys.exit(f"Slower: {', '.join(slower)}" if slower else 0)


if __name__ == "__main__":
    main()
