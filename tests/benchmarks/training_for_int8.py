"""What `train --for int8` does for a classifier's int8 engine on `ort-cpu`.

    python -m tests.benchmarks.training_for_int8 TRAINED.wbproj TEST_FOLDER

The project has been trained, and is not changed. The test folder has a folder for each class, and neither training nor
a build's check sees it.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from workbench import Workspace


def answers(workspace, files, engine):
    return np.array([each.label for each in workspace.predict(files, engine=engine).result()])


def report(title, workspace, files, teacher, *, plain=False):
    engine = workspace.build("ort-cpu", "int8", name="int8", plain=plain, force=True).result()
    written, labels = engine.build.written, np.array([file.parent.name for file in files])
    network, int8 = answers(workspace, files, None), answers(workspace, files, "int8")
    print(
        f"{title}: {written.int8_work / written.work:.1%} of the multiply-adds in int8, "
        f"agreement {np.mean(int8 == network):.1%} with its network and {np.mean(int8 == teacher):.1%} with the "
        f"teacher, top-1 {np.mean(int8 == labels):.1%} (in fp32 {np.mean(network == labels):.1%})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--only-after", action="store_true", help="leave out the two engines from before training")
    arguments = parser.parse_args()
    files = sorted(arguments.test.glob("*/*"))
    with tempfile.TemporaryDirectory() as folder, Workspace(arguments.project) as workspace:
        workspace.save(Path(folder) / "copy.wbproj")
        teacher = answers(workspace, files, None)
        if not arguments.only_after:
            report("Before", workspace, files, teacher)
            report("Before, plain", workspace, files, teacher, plain=True)
        run = workspace.train(goal="int8").result()
        print(f"Trained in {run.seconds:.0f} s, and kept epoch {run.best_epoch} of {len(run.curves)}.", flush=True)
        report("After", workspace, files, teacher)


if __name__ == "__main__":
    main()
