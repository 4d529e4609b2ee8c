"""Real plans for networks made by other people. `--whole-sweeps` takes all that TensorRT-RTX can, not a sample."""

import pytest

from tests.support import real_file
from tests.targets.engines import build
from workbench.jobs.reporter import Reporter
from workbench.network.batch_axis.row_mixing import mark_row_mixing
from workbench.network.graph import signature_of
from workbench.network.importers.reading import read_network
from workbench.repair.apply import apply_edit
from workbench.repair.edits import Replace, SetShape
from workbench.targets.blockers import find_blockers
from workbench.targets.tensorrt.spec import RTX_TARGET

NETWORKS = """
matlab/acc_controller_opset6.onnx matlab/attitude_controller.onnx matlab/nav_rl_actor.onnx matlab/traffic_cnn.onnx
matlab/biped_ddpg_agent_2019_scaling30.mat matlab/pi_sac_agent_2026.mat matlab/pi_td3_agent_2026.mat
matlab/pendulum_agentData_gaussian_softplus.mat matlab/simreal_ddpg_agent_R2021b.mat matlab/yaw_agentData_scaling3.mat
matlab/simreal_policy_DAGNetwork.mat matlab/traffic_cnn_SeriesNetwork.mat matlab/yaw_ddpg_agent_scaling3.mat
onnx/bilstm_uint8.onnx onnx/candy_imagescaler_affine_crop.onnx onnx/gtcrn_gru.onnx onnx/keras_mlp_tf2onnx.onnx
onnx/mnist_cntk.onnx onnx/policy_dynamo_external/policy.onnx onnx/policy_go1_tf2onnx.onnx onnx/policy_sb3_ppo.onnx
onnx/retinaface_upsample_fusedconv.onnx onnx/squeezenet_fp16_caffe2.onnx onnx/superres_pytorch02_no_opset.onnx
onnx/ultraface_pytorch12.onnx onnx/unit_double_opset6.onnx onnx/unit_external/ext_weights.onnx
"""
SHAPES = {"onnx/bilstm_uint8.onnx": SetShape(input="input", shape=(2, 58))}
# They have no convolution or dense layer.
WITHOUT_INT8 = {"onnx/unit_double_opset6.onnx", "onnx/unit_external/ext_weights.onnx"}


@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", NETWORKS.split())
def test_it_builds_in_each_precision(rtx, no_gpu, tmp_path, name):
    model, _ = read_network(str(real_file(name)), Reporter())
    model = apply_edit(model, SHAPES[name]) if name in SHAPES else model
    while blockers := find_blockers(model, RTX_TARGET):
        layer, replacement = blockers[0].layer, blockers[0].replacements[0]
        assert blockers[0].is_automatic
        is_for_all = replacement not in ("upgrade", "inline", "float32")
        model = apply_edit(model, Replace(layer=layer, replacement=replacement, all_of_kind=is_for_all))
    mark_row_mixing(model)
    for precision in ("fp32", "fp16") if name in WITHOUT_INT8 else ("fp32", "fp16", "int8"):
        built = build(model, RTX_TARGET, tmp_path / precision, precision, signature_of(model).fixed_batch or 1)
        assert built.outcome.size_bytes == (built.folder / "engine.plan").stat().st_size > 0
