import shutil
from importlib.util import find_spec

import h5py
import numpy as np
import pytest

from tests.network.importers.frameworks.converting import Converted
from tests.support import FIXTURES
from workbench import InputError
from workbench.viewmodel import NeedsShapes

pytestmark = [
    pytest.mark.skipif(not find_spec("keras"), reason="needs the extra keras"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning"),
]


@pytest.fixture
def keras():
    from workbench.network.importers.frameworks.keras_file import keras

    keras.utils.set_random_seed(0)
    return keras


def saved(model, path):
    """With weights that are all its own, where Keras starts from zeros and ones."""
    generator = np.random.default_rng(0)
    model.set_weights([each + generator.uniform(-0.3, 0.3, each.shape) for each in model.get_weights()])
    model.save(path)
    return path


def assert_gives(converted, model, x):
    np.testing.assert_allclose(converted(x)[0], model(x).detach().numpy(), atol=2e-5)


def random(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_convolutional_network_keeps_its_layers_and_has_channels_first_inside(tmp_path, keras, suffix):
    layers = keras.layers
    x = keras.Input((8, 8, 3), name="image")
    y = layers.ReLU(name="relu")(layers.BatchNormalization(name="norm")(layers.Conv2D(4, 3, 2, "same", name="stem")(x)))
    y = layers.Add(name="add")([y, layers.Conv2D(4, 1, name="point")(y)])
    model = keras.Model(x, layers.Dense(2, name="head")(layers.GlobalAveragePooling2D(name="pool")(y)))
    converted = Converted(saved(model, tmp_path / f"model{suffix}").rename(tmp_path / "model.hdf5"))
    kinds = ["Transpose", "Conv", "BatchNormalization", "Relu", "Conv", "Add", "GlobalAveragePool", "Flatten", "Gemm"]
    assert converted.kinds == kinds
    assert {"stem", "norm", "relu", "point", "add", "head"} <= {node.name for node in converted.model.graph}
    assert converted.shapes == {"image": ("batch", 8, 8, 3), "output": ("batch", 2)}
    assert_gives(converted, model, random(3, 8, 8, 3))


RECURRENT = {
    "LSTM": lambda layers: layers.LSTM(4, activation="relu", return_sequences=True),
    "GRU": lambda layers: layers.Bidirectional(layers.GRU(4)),
    "RNN": lambda layers: layers.SimpleRNN(4, use_bias=False, go_backwards=True),
}


@pytest.mark.sweep(1)
@pytest.mark.parametrize("kind", RECURRENT)
def test_a_recurrent_layer_is_one_operator_and_asks_for_its_length(tmp_path, keras, kind):
    model = keras.Sequential([keras.Input((None, 3), name="x"), RECURRENT[kind](keras.layers)])
    path = saved(model, tmp_path / "model.keras")
    with pytest.raises(NeedsShapes, match="--shape x=batch,SIZE,3"):
        Converted(path)
    converted = Converted(path, x=("batch", 6, 3))
    assert kind in converted.kinds and "MatMul" not in converted.kinds
    assert_gives(converted, model, random(2, 6, 3))


def masked_steps_are_skipped(folder, keras):
    layers = keras.layers
    text = layers.Embedding(9, 4, mask_zero=True), layers.Bidirectional(layers.LSTM(3, return_sequences=True))
    model = keras.Sequential([keras.Input((4,), dtype="int32"), *text, layers.GRU(2)])
    assert_gives(Converted(saved(model, folder / "m.keras")), model, np.array([[3, 0, 8, 0], [0, 0, 1, 5]], np.int32))


def a_stateful_layer_passes_its_state_in_and_out(folder, keras):
    model = keras.Sequential([keras.Input((1, 3), 1, name="x"), keras.layers.LSTM(4, stateful=True, name="lstm")])
    converted, state = Converted(saved(model, folder / "m.keras")), [np.zeros((1, 4), np.float32)] * 2
    assert list(converted.shapes)[:3] == ["x", "lstm_hidden", "lstm_cell"]
    for x in random(4, 1, 1, 3):
        y, *state = converted(x, *state)
        np.testing.assert_allclose(y, model(x).detach(), atol=1e-5)


def a_sequential_does_not_keep_the_size_of_its_first_batch(folder, keras):
    (model := keras.Sequential([keras.layers.Dense(2)]))(random(32, 3))
    assert_gives(Converted(saved(model, folder / "model.keras")), model, random(5, 3))


def dictionaries_of_inputs_and_outputs_keep_their_names(folder, keras):
    inputs = {"speed": keras.Input((2,), name="speed"), "angle": keras.Input((3,), name="angle")}
    hidden = keras.layers.Lambda(lambda x: x * 2)(keras.layers.Concatenate()(list(inputs.values())))
    model = keras.Model(inputs, {"value": keras.layers.Dense(1)(hidden), "action": keras.layers.Dense(4)(hidden)})
    converted = Converted(saved(model, folder / "m.keras"))
    assert [(name, shape[1]) for name, shape in converted.shapes.items()] == [
        ("angle", 3),
        ("speed", 2),
        ("action", 4),
        ("value", 1),
    ]
    expected = model({"speed": random(1, 2), "angle": random(1, 3)})["value"].detach()
    np.testing.assert_allclose(converted(random(1, 3), random(1, 2))[1], expected, atol=1e-5)


@pytest.mark.sweep(1)
@pytest.mark.parametrize(
    "case",
    [
        masked_steps_are_skipped,
        a_stateful_layer_passes_its_state_in_and_out,
        a_sequential_does_not_keep_the_size_of_its_first_batch,
        dictionaries_of_inputs_and_outputs_keep_their_names,
    ],
)
def test_other_models(tmp_path, keras, case):
    case(tmp_path, keras)


@pytest.mark.sweep(2)
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("name", ["operators", "nested", "attention"])
def test_a_file_of_keras_2_gives_what_tensorflow_gave(tmp_path, name, suffix):
    expected, path = np.load(FIXTURES / "keras_2/expected.npz"), tmp_path / f"model{suffix}"
    shutil.copy(FIXTURES / f"keras_2/{name}{suffix}", path)
    np.testing.assert_allclose(Converted(path)(expected[f"{name}_input"])[0], expected[f"{name}_output"], atol=2e-5)


def test_what_cannot_be_opened_is_named(tmp_path, keras):
    class Mine(keras.Layer):
        def call(self, x):
            return x

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2), Mine()])
    for suffix in (".keras", ".h5"):
        with pytest.raises(InputError, match="uses 'Mine', which is not part of Keras"):
            Converted(path := saved(model, tmp_path / f"model{suffix}"))
        path.write_bytes(path.read_bytes()[:2000])
        with pytest.raises(InputError, match=r"cut short|truncated"):
            Converted(path)
    model.save_weights(path := tmp_path / "model.weights.h5")
    with pytest.raises(InputError, match="no Keras model in it"):
        Converted(path)
    with h5py.File(shutil.copy(FIXTURES / "keras_2/operators.h5", path), "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace('"nn.relu6"', '"signal.fft"')
    with pytest.raises(InputError, match=r"the operator tf\.signal\.fft"):
        Converted(path)
