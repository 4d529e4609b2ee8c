from tests.support import write_network


def test_byte_input_is_offered_for_pictures_and_needs_the_preprocessing(user, tmp_path):
    text = "g (float[N,3,4,5] x) => (float[N,3,1,1] y) { y = GlobalAveragePool(x) }"
    user.open(write_network(tmp_path / "net.onnx", text))
    user.go_to("Build")
    form = user.page.form
    form.advanced.set_open(True)
    assert form.byte_input.isVisible()
    form.byte_input.click()
    assert "needs the project’s preprocessing" in user.text_in(form)
    user.document.workspace.set_data(preprocess="imagenet").result()
    user.settle()
    user.click("Build", user.page)
    (engine,) = user.document.workspace.engines
    assert engine.name == "ort-cpu-fp32-bytes" and engine.spec.byte_input
    sequences = "g (float[N,20,3] x) => (float[N,20,3] y) { y = Tanh(x) }"
    user.document.workspace.set_source(write_network(tmp_path / "sequences.onnx", sequences)).result()
    user.settle()
    user.page.refresh()
    assert form.isVisible() and not form.byte_input.isVisible() and not form.arguments["byte_input"]
