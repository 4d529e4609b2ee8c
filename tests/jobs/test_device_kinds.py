import pytest

from workbench.base.errors import InputError
from workbench.jobs.devices import CPU_KIND, CUDA_KIND, environment_showing, kind_of


@pytest.mark.parametrize(
    ("kind", "device", "parsed"),
    [
        (CPU_KIND, "cpu", "cpu"),
        (CPU_KIND, "cpu:0", None),
        (CPU_KIND, "cuda:0", None),
        (CUDA_KIND, "cuda", "cuda:0"),
        (CUDA_KIND, "cuda:012", "cuda:12"),
        (CUDA_KIND, "cuda:-1", None),
        (CUDA_KIND, "vulkan:0", None),
    ],
)
def test_a_kind_parses_its_own_devices_only(kind, device, parsed):
    assert kind.parse(device) == parsed


def test_a_device_that_is_not_the_cpu_is_not_taken_for_cuda():
    assert (kind_of("cpu@box"), kind_of("cuda:1@box")) == (CPU_KIND, CUDA_KIND)
    with pytest.raises(InputError, match="no device named 'tpu:0'"):
        kind_of("tpu:0")


def test_a_child_process_is_shown_the_gpu_that_its_parent_means(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    assert environment_showing("cuda:1") == {"CUDA_VISIBLE_DEVICES": "5"}
    assert environment_showing("cpu") == {}
