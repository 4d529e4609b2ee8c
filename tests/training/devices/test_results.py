import pytest

from workbench.training.devices.results import PrecisionTime, PrecisionTimes


@pytest.mark.parametrize(
    ("least_in_fp32", "fastest", "said"),
    [(17, "fp16", "1.8 times as fast as fp32"), (9, "fp32", "No precision is clearly faster")],
)
def test_a_precision_is_the_fastest_only_if_a_busy_machine_cannot_explain_it(least_in_fp32, fastest, said):
    rows = (
        PrecisionTime(precision="fp32", step_ms=18, least_step_ms=least_in_fp32),
        PrecisionTime(precision="fp16", step_ms=10, least_step_ms=9.5),
    )
    times = PrecisionTimes(device="cpu", device_name="the CPU", batch_size=4, rows=rows)
    assert times.fastest.precision == fastest
    assert said in times.sentence
