"""Networks made by other people: each opens, is repaired, and runs. `--whole-sweeps` takes all, not a sample."""

import json

import numpy as np
import pytest

from tests.support import real_file
from workbench.network.signature import Signature
from workbench.network.tensors import random_inputs

RUNNABLE = """
matlab/acc_controller_opset6.onnx matlab/attitude_controller.onnx matlab/nav_rl_actor.onnx matlab/traffic_cnn.onnx
matlab/segnet_mathworks_maxunpool.onnx matlab/biped_ddpg_agent_2019_scaling30.mat matlab/pi_sac_agent_2026.mat
matlab/pendulum_agentData_gaussian_softplus.mat matlab/pi_td3_agent_2026.mat matlab/simreal_ddpg_agent_R2021b.mat
matlab/simreal_policy_DAGNetwork.mat matlab/traffic_cnn_SeriesNetwork.mat matlab/yaw_agentData_scaling3.mat
matlab/yaw_ddpg_agent_scaling3.mat onnx/bilstm_uint8.onnx onnx/candy_imagescaler_affine_crop.onnx onnx/gtcrn_gru.onnx
onnx/keras_mlp_tf2onnx.onnx onnx/kws_qoperator.onnx onnx/mnist_cntk.onnx onnx/policy_dynamo_external/policy.onnx
onnx/policy_go1_tf2onnx.onnx onnx/policy_sb3_ppo.onnx onnx/quantized_lstm_scan.onnx onnx/silero_vad_if_lstm.onnx
onnx/retinaface_upsample_fusedconv.onnx onnx/squeezenet_fp16_caffe2.onnx onnx/superres_pytorch02_no_opset.onnx
onnx/ultraface_pytorch12.onnx onnx/unit_double_opset6.onnx onnx/unit_external/ext_weights.onnx onnx/unit_loop.onnx
onnx/unit_qdq_conv.onnx onnx/xgboost_trees.onnx
"""
SHAPES = {
    "onnx/bilstm_uint8.onnx": {"input": (2, 58)},
    "onnx/silero_vad_if_lstm.onnx": {"input": (1, 512), "state": (2, 1, 128)},
}
UNKNOWN = {
    "custom_noisy_relu": ["NoisyRelu"],
    "trt_plugin_fmha": ["fMHAPlugin"],
    "unit_aten": ["ATen"] * 3,
    "superres_ort_extensions": ["DecodeImage", "EncodeImage"],
    "unit_local_functions": ["Fake_2", "Fake_1"],
}


@pytest.mark.sweep(3)
@pytest.mark.parametrize("name", RUNNABLE.split())
def test_it_runs_after_repair(workspace, name):
    workspace.set_source(real_file(name), SHAPES.get(name)).result()
    report = workspace.repair("ort-cpu").result()
    assert report.blockers == ()
    assert {item.evidence.verdict for item in report.applied} <= {"same"}
    engine, summary = workspace.build("ort-cpu").result(), workspace.inspect().result()
    inputs = random_inputs(summary.inputs, 1) | ({"sr": np.array(16000)} if "silero" in name else {})
    outputs = workspace.run(engine.name, inputs).result()
    assert list(outputs) == [tensor.name for tensor in summary.outputs]
    assert all(np.isfinite(array).all() for array in outputs.values())

    for case in json.loads(real_file("matlab/expected.json").read_text()).get(name.removeprefix("matlab/"), ()):
        signature = Signature(inputs=summary.inputs, outputs=summary.outputs)
        observation = np.reshape(case["observation"], (1, *signature.sample_shape(summary.inputs[0])))
        action = workspace.run(engine.name, {summary.inputs[0].name: observation}).result()["action"]
        np.testing.assert_allclose(action.ravel(), case["network_output"], rtol=1e-5)
    if "bilstm" in name:
        recorded = np.load(real_file("onnx/bilstm_uint8.io.npz"))
        actual = workspace.run(engine.name, {"input": recorded["input"]}).result()["output"]
        np.testing.assert_allclose(actual, recorded["Add_26"], atol=1e-4)


@pytest.mark.sweep(2)
@pytest.mark.parametrize("name", UNKNOWN)
def test_what_nothing_knows_is_named_with_a_way_on(workspace, name):
    workspace.set_source(real_file(f"onnx/{name}.onnx"))
    blockers = workspace.repair("ort-cpu").result().blockers
    assert [finding.op for finding in blockers] == UNKNOWN[name]
    assert all("onnx" in finding.replacements for finding in blockers)
