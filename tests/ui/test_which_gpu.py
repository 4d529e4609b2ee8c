from workbench_ui.pages.measure.add_gpu_dialog import AddGpuDialog
from workbench_ui.pages.measure.gpu_tab import GpuTab


def test_the_estimate_needs_no_engine_and_follows_the_batch_and_the_users_gpus(user, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_GPUS", str(tmp_path / "gpus.json"))
    user.window.files.open("sample:digits")
    user.settle()
    user.go_to("Measure")
    user.page.show_tab("Which GPU")
    user.settle()
    view = user.page.findChild(GpuTab)
    assert "not a measurement" in user.text_in(view)
    assert "In fp16 the two are level" in user.text_in(view)
    user.type(view.batch, "4096\r")
    user.settle()
    assert "In fp32 the RTX 3090 leads" in user.text_in(view)
    assert "In tf32 the A100 80GB SXM leads" in user.text_in(view)
    inference = view.estimates.of("RTX 3090", "fp32").ms
    user.choose(view.work, "Training")
    user.settle()
    assert view.estimates.of("RTX 3090", "fp32").ms > 2 * inference
    assert "In fp16 the A100 80GB SXM leads" in user.text_in(view)
    assert "In int8" not in user.text_in(view)
    user.choose(view.work, "Inference")
    user.click_row(view.table, "H200")
    assert "In fp32 the H200 leads" in user.text_in(view)

    user.click("Add a GPU…")
    dialog = view.findChild(AddGpuDialog)
    for name, text in {"name": "Small", "memory_gb": 0.7, "bandwidth_gb_s": 50}.items():
        user.type(dialog.fields[name], text)
    user.click("Add", dialog)
    assert "needs fp32" in dialog.banner.text
    user.type(dialog.fields["fp32"], 1)
    user.click("Add", dialog)
    assert user.cells(view.table)[-1][:4] == ["Small (yours)", "–", "Too large", "–"]
    user.click("Remove", view)
    assert "Small" not in [row.key for row in view.table.rows]
