"""The machines here are records, since a test cannot have several kinds of GPU. The network and its check are real."""

from workbench.targets.registry import TARGETS
from workbench.targets.spec import Availability, Device
from workbench.workspace.machines import Machine
from workbench.workspace.operations import candidates


def machine(name, *gpus):
    cpu = Availability(can_build=True, devices=[Device(id="cpu", name="a processor")])
    devices = [
        Device(id=f"cuda:{index}", name=gpu, cannot_run={"bf16": "bf16 needs 8.0."} if gpu == "old" else {})
        for index, gpu in enumerate(gpus)
    ]
    targets = dict.fromkeys(TARGETS, Availability(can_build=False, missing="It is not installed."))
    return Machine(name=name, targets=targets | {"c": cpu, "cudnn": Availability(can_build=True, devices=devices)})


def test_each_model_of_device_is_tried_once_and_whatever_is_not_tried_has_a_reason(workspace, monkeypatch):
    found = [each.with_full_ids() for each in (machine("local", "new"), machine("far", "new", "old"))]
    monkeypatch.setattr(candidates, "machines", lambda job: found)
    monkeypatch.setattr(candidates, "_MOST_MULTIPLY_ADDS_IN_FP64", 1000)
    workspace.set_source("sample:digits").result()
    targets = [TARGETS[name] for name in ("tensorrt", "cudnn", "c")]
    job = workspace._jobs.submit("list", lambda job: candidates.candidates(job, workspace.project.recipe, targets, 1))
    specs, left_out = job.result()
    every = set(TARGETS["cudnn"].precisions)
    assert {spec.device: {each.precision for each in specs if each.device == spec.device} for spec in specs} == {
        "cuda:0@local": every,
        "cuda:1@far": every - {"bf16"},
        "cpu@local": {"fp32", "int8"},
    }
    reasons = {each.candidate: each.reason for each in left_out}
    assert reasons["cuda:0@far"] == "It is the same model as cuda:0@local, which stands for it."
    assert reasons["cudnn-bf16-cuda1-far"] == "The old cannot run it: bf16 needs 8.0."
    assert reasons["tensorrt"] == "It is not installed."
    assert "slower than fp32" in reasons["c-fp64-local"]
