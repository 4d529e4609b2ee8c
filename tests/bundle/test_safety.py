"""What a bundle promises of any machine: it checks that one, and tells nothing of the one that made it."""

import json
import os
import platform
import shutil
import sys
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.bundle.helpers import IMAGE_NETWORK, IMAGE_WEIGHTS, engine_of, imported, run
from tests.support import FIXTURES, write_network
from tests.targets.tensorrt.standin_machine import gpu_machine
from workbench import InputError, Workspace
from workbench.project.file import read_project
from workbench.project.merge import merged
from workbench.project.recipe import ExportChoices


def make_project(folder, target):
    for number, name in enumerate(("ant", "bee", "cat", "dog")):
        (folder / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (9, 9), (60 * number, 200 - 50 * number, 9)).save(folder / "photos" / name / "1.png")
    text = IMAGE_NETWORK.replace("float[N,4,4,6] map, ", "")
    model = onnx.load(source := write_network(folder / "pets.onnx", text, IMAGE_WEIGHTS))
    model.doc_string = model.graph.name = f"{folder}/train.py"
    model.graph.node[0].doc_string = rf'File "C:\Users\{folder.name}\train.py", line 3'
    model.graph.node[1].metadata_props.add(key="stack_trace", value=f'File "{folder}/train.py", line 4')
    onnx.helper.set_model_props(model, {"data": f"trained on {folder}/photos", "licence": "MIT"})
    onnx.save(model, source)
    with Workspace() as workspace:
        workspace.set_source(source).result()
        workspace.set_data(validation=folder / "photos", preprocess="unit", class_order="sorted").result()
        workspace.build(target, name="e").result()
        workspace.export("e", folder / "first.zip").result()
        return workspace.save(folder / "pets.wbproj")


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["ort-cpu", "c"])
def test_the_same_project_gives_the_same_bytes_and_none_of_its_paths(tmp_path, target):
    make_project(tmp_path / "secret-home", target)
    folder = (tmp_path / "secret-home").rename(tmp_path / "elsewhere")
    with Workspace(folder / "pets.wbproj") as workspace:
        with pytest.raises(InputError, match=r"elsewhere.first\.zip is already there"):
            workspace.export().result()
        workspace.export(destination=folder / "second.zip").result()
        assert (folder / "second.zip").read_bytes() == (folder / "first.zip").read_bytes()
        shutil.rmtree(folder / "pets.wbcache")
        workspace.export(destination=folder / "third.zip").result()
        first, third = contents(folder / "first.zip"), contents(folder / "third.zip")
        measured = {"manifest.json", "README.md", "report.html"}
        assert first.keys() == third.keys() and {name for name in first if first[name] != third[name]} <= measured

        # Deep inside a file. Some bits of an archive, such as those of a header, change no content.
        with zipfile.ZipFile(folder / "third.zip") as archive:
            largest = max(archive.infolist(), key=lambda member: member.compress_size)
        damaged = bytearray((folder / "third.zip").read_bytes())
        damaged[largest.header_offset + largest.compress_size // 2] ^= 1
        (folder / "third.zip").write_bytes(damaged)
        assert workspace.verify(folder / "third.zip").result().outcome == "failed"
    private = (b"secret-home", os.fsencode(tmp_path.parent), os.fsencode(sys.prefix), b"workbench_resources/")
    assert [(name, text) for name, content in first.items() for text in private if text in content] == []
    assert {entry.key for entry in onnx.load_from_string(first["model.onnx"]).metadata_props} == {"licence"}
    assert first["class_names.txt"] == b"ant\nbee\ncat\ndog\n"


def test_bad_choices_are_refused_and_leave_nothing(workspace, tmp_path):
    workspace.set_source(write_network(tmp_path / "n.onnx", "g (float[1,4] x) => (int64[2,M] y) { y = NonZero(x) }"))
    workspace.build("ort-cpu", name="e").result()
    bundle = tmp_path / "new" / "bundle"
    for arguments, options, message in (
        ((), {}, "does not say where to"),
        (("e",), {}, "does not say where to"),
        (("e", bundle), {"form": "pyton"}, "Did you mean 'python'"),
        (("e", bundle), {"name": "My Net"}, "such as my_net"),
        (("e", bundle), {"form": "mex"}, "the output 'y' has none"),
        (("e", tmp_path / "n.onnx" / "bundle"), {}, "is not a folder"),
    ):
        with pytest.raises(InputError, match=message):
            workspace.export(*arguments, **options).result()
    job = workspace.export("e", bundle)
    job.subscribe(lambda job: job.progress.message == "Writing the bundle" and not job.has_ended and job.cancel())
    job.wait()
    assert (job.state, workspace.project.recipe.export) == ("cancelled", None)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["n.onnx"]


def test_a_first_export_takes_the_only_engine_and_lists_several(workspace, tmp_path):
    workspace.set_source(write_network(tmp_path / "n.onnx", "g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }"))
    with pytest.raises(InputError, match="has no engines"):
        workspace.export(destination=tmp_path / "bundle").result()
    for name in ("one", "two"):
        workspace.build("ort-cpu", name=name).result()
    with pytest.raises(InputError, match="does not say which engine") as refusal:
        workspace.export(destination=tmp_path / "bundle").result()
    assert refusal.value.fix.endswith("Its engines are: one, two.")
    workspace.remove_engine("one")
    assert workspace.export(destination=tmp_path / "bundle").result().manifest.name == "two"


def test_an_empty_folder_is_filled_without_writing_beside_it(workspace, tmp_path):
    """It may be a volume of a container, with nothing around it that can be written."""
    workspace.set_source(write_network(tmp_path / "n.onnx", "g (float[1,4] x) => (float[1,4] y) { y = Relu(x) }"))
    workspace.build("ort-cpu", name="e").result()
    (folder := tmp_path / "root" / "volume").mkdir(parents=True)
    os.utime(folder.parent, ns=(0, 0))
    identity = folder.stat().st_ino
    report = workspace.export("e", folder).result()
    assert (folder.stat().st_ino, folder.parent.stat().st_mtime_ns) == (identity, 0)
    written = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    assert written == {"manifest.json", *report.manifest.files}


def test_two_programs_can_export_one_project():
    def exported(place):
        choices = ExportChoices(engine="e", form="python", name="net", location=place)
        return base.changed(recipe=base.recipe.changed(export=choices))

    base = read_project(FIXTURES / "project_v1" / "policy.wbproj")
    assert merged(base.recipe, exported("ours"), exported("theirs")).recipe.export.location == "ours"
    assert merged(base.recipe, base, exported("theirs")).recipe.export.location == "theirs"


def test_it_lists_all_that_the_machine_lacks_before_it_loads(tmp_path):
    manifest = (
        engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS).export(bundle := tmp_path / "b").model_dump(mode="json")
    )
    assert "has the packages" in run(sys.executable, "run.py", "--check", cwd=bundle)

    def needing(*packages, **machine):
        requires = manifest["requires"] | {"python_packages": packages}
        requires["machine"] = requires["machine"] | machine
        (bundle / "manifest.json").write_text(json.dumps(manifest | {"requires": requires}))

    # A stand-in driver for CUDA 13.0, with GPUs of compute capability 8.6, 8.9 and 7.5.
    driver = {"LD_LIBRARY_PATH": gpu_machine(tmp_path / "gpus")["LD_LIBRARY_PATH"]}
    needing(gpu=True, cuda=14, compute_capability="8.9", cpu_features=["sse99"], system="Plan 9")
    lines = run(sys.executable, "run.py", "--self-test", cwd=bundle, env=driver, status=3).splitlines()
    assert [line.partition(". ")[0] for line in lines] == [
        "This CPU does not have the instructions sse99",
        f"The engine runs on Plan 9 only, and this is {platform.system()}.",
        "The NVIDIA driver is for CUDA 13.0, and the engine needs CUDA 14",
        "The engine is for compute capability 8.9 or later, and cuda:0 has 8.6",
    ]
    needing("onnxruntime>=1", cpu_family="sparc")
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "numpy").symlink_to(np.__path__[0])
    (tmp_path / "bare" / "numpy.libs").symlink_to(f"{np.__path__[0]}.libs")
    said = run(sys.executable, "-S", "run.py", "--check", cwd=bundle, env={"PYTHONPATH": "../bare"}, status=3)
    assert 'pip install "onnxruntime>=1"' in said and "sparc CPU" in said

    needing("numpy>=99")
    (bundle / "model.onnx").write_bytes(b"of a later format")
    with pytest.raises(RuntimeError, match=r'does not load(.|\n)*has numpy .*pip install "numpy>=99"'):
        imported(bundle).load()
