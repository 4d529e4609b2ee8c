import argparse
import pickle
import zipfile

import numpy as np
import pytest

from tests.network.importers.frameworks.converting import Converted
from workbench import InputError
from workbench.viewmodel import NeedsShapes, NeedsTrust

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def small_cnn():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    model = nn.Sequential(*layers)
    model(torch.randn(4, 3, 8, 8))
    return model


class Policy(nn.Module):
    """It keeps its state in a buffer, as the exported policies of legged robots do."""

    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.GRU(3, 4), nn.Linear(4, 2)
        self.register_buffer("hidden", torch.zeros(1, 1, 4))

    def forward(self, x):
        y, hidden = self.memory(x.unsqueeze(0), self.hidden)
        self.hidden[:] = hidden
        return self.actor(y.squeeze(0))


class Filter(nn.Module):
    """It keeps its state in a plain attribute."""

    def __init__(self):
        super().__init__()
        self.hidden = torch.zeros(1, 3)

    def forward(self, x):
        self.hidden = 0.9 * self.hidden + x
        return self.hidden.tanh()


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(9, 4), nn.Linear(4, 2)

    def forward(self, ids, mask):
        hidden = self.words(ids) * mask.unsqueeze(-1)
        return {"logits": self.head(hidden.sum(1)), "hidden": hidden}


class Branch(nn.Module):
    def forward(self, x, gain: float = 2.0):
        if x.sum() > 100:
            x = -x
        return x * gain


class Eigenvalues(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x)


class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x)


def scripted(folder, module):
    torch.jit.script(module).save(path := folder / "model.pt")
    return path


def traced(folder, module, *examples):
    torch.jit.trace(module, examples, check_trace=False, strict=False).save(path := folder / "model.pt")
    return path


def exported(folder, module, *examples, **settings):
    torch.export.save(torch.export.export(module, examples, **settings), path := folder / "model.pt2")
    return path


def pickled(folder, item):
    torch.save(item, path := folder / "model.pth")
    return path


def assert_gives(converted, module, *inputs):
    expected = torch.utils._pytree.tree_leaves(module(*inputs))
    for ours, theirs in zip(converted(*(each.numpy() for each in inputs)), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_a_traced_module_has_its_shapes_its_layers_names_and_an_open_batch(tmp_path):
    converted = Converted(traced(tmp_path, model := small_cnn().eval(), torch.randn(1, 3, 8, 8)))
    assert list(converted.shapes.values()) == [("batch", 3, 8, 8), ("batch", 2)]
    assert [node.name for node in converted.model.graph] == ["0", "2", "3", "4", "5"]
    assert converted.record.runs == 4 and converted.record.largest_difference < 1e-5
    assert_gives(converted, model, torch.randn(3, 3, 8, 8))


def test_a_scripted_module_asks_for_its_shapes_and_suggests_one_that_runs(tmp_path):
    path = scripted(tmp_path, model := nn.Sequential(nn.Linear(5, 2), nn.Dropout()))
    with pytest.raises(NeedsShapes, match="--shape input=batch,5"):
        Converted(path)
    with pytest.raises(NeedsShapes, match=r"does not run on input of 1 × 4: .*cannot be multiplied"):
        Converted(path, input=(1, 4))
    converted = Converted(path, observation=("batch", 5))
    assert converted.shapes == {"observation": ("batch", 5), "output": ("batch", 2)}
    assert_gives(converted, model.eval(), torch.randn(3, 5))


def test_a_branch_that_no_random_input_takes_is_kept(tmp_path):
    assert_gives(Converted(scripted(tmp_path, Branch()), x=(1, 3)), Branch(), torch.full((1, 3), 50.0))


def test_a_module_that_samples_is_said_to_be_unchecked(tmp_path):
    record = Converted(scripted(tmp_path, Noisy()), x=(1, 3)).record
    assert (record.largest_difference, record.recording_sha256) == (None, None)
    assert "not compared" in record.notes[0]


def test_a_size_that_the_trace_has_fixed_does_not_stay_open(tmp_path):
    class Tiled(nn.Module):
        def forward(self, x):
            return x.reshape(1, 6)

    converted = Converted(traced(tmp_path, Tiled(), torch.randn(1, 2, 3)))
    assert converted.shapes["x"] == (1, 2, 3) and "is fixed" in converted.record.notes[0]


def test_a_conversion_that_does_not_give_the_frameworks_outputs_is_refused(tmp_path, monkeypatch):
    from workbench.network.importers.frameworks import torchscript

    convert = torchscript.convert_torchscript

    def with_a_fault(request):
        result = convert(request)
        result.model.graph[0].op_type = "Sigmoid"
        return result

    monkeypatch.setattr(torchscript, "convert_torchscript", with_a_fault)
    with pytest.raises(InputError, match=r"does not give its outputs. Largest difference"):
        Converted(scripted(tmp_path, nn.Tanh()), x=(1, 3))


@pytest.mark.parametrize(
    ("make", "shapes", "problem"),
    [
        (lambda at: traced(at, small_cnn(), torch.randn(2, 3, 8, 8)), {}, "training mode, so its batch normalization"),
        (lambda at: traced(at, nn.Dropout(), torch.randn(2, 3)), {}, "training mode, so its dropout"),
        (lambda at: pickled(at, {"epoch": 3}), {}, "neither a state dict nor a module"),
        (
            lambda at: pickled(at, {"actor": nn.Linear(1, 1).state_dict(), "critic": nn.Linear(1, 1).state_dict()}),
            {},
            "several networks: actor, critic",
        ),
        (lambda at: pickled(at, small_cnn().state_dict()), {}, "fit none of those that it knows"),
        (lambda at: scripted(at, Text()), {"ids": (1, 3), "masc": (1, 3)}, "no input of model.pt named 'masc'"),
    ],
)
def test_what_cannot_be_opened_is_named(tmp_path, make, shapes, problem):
    with pytest.raises(InputError, match=problem):
        Converted(make(tmp_path), **shapes)


def test_a_damaged_archive_is_refused_even_where_only_a_weight_has_changed(tmp_path):
    model = nn.Linear(5, 2)
    whole = (path := scripted(tmp_path, model)).read_bytes()
    weight = model.weight.detach().numpy().tobytes()
    for content in (whole[: len(whole) // 2], whole.replace(weight, weight[::-1])):
        path.write_bytes(content)
        with pytest.raises(InputError, match="cut short or damaged"):
            Converted(path, input=(1, 5))


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("is_archive", [False, True])
def test_a_checkpoint_with_code_in_it_runs_none_without_trust(tmp_path, is_archive):
    item, path = {"state_dict": LeavesAMark(tmp_path / "mark")}, tmp_path / "model.pth"
    torch.save(item, path) if is_archive else path.write_bytes(pickle.dumps(item, 2))
    with pytest.raises(NeedsTrust):
        Converted(path, trust=False)
    assert not (tmp_path / "mark").exists()


def alexnet():
    """torchvision's, with fewer channels."""

    def convolution(*sizes, **settings):
        return nn.Conv2d(*sizes, **settings), nn.ReLU()

    model = nn.Module()
    first = *convolution(3, 4, 11, stride=4, padding=2), nn.MaxPool2d(3, 2), *convolution(4, 5, 5, padding=2)
    later = (layer for _ in range(3) for layer in convolution(5, 5, 3, padding=1))
    model.features = nn.Sequential(*first, nn.MaxPool2d(3, 2), *later, nn.MaxPool2d(3, 2))
    hidden = nn.Dropout(), nn.Linear(180, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 8), nn.ReLU()
    model.classifier = nn.Sequential(*hidden, nn.Linear(8, 3))
    return model.eval()


def test_a_state_dict_needs_no_trust_whatever_wrapped_it(tmp_path):
    model, x = alexnet(), torch.randn(2, 3, 224, 224)
    weights = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    converted = Converted(pickled(tmp_path, {"epoch": 3, "model_state_dict": weights}), trust=False)
    assert "torchvision's AlexNet" in converted.record.notes[0]
    assert_gives(converted, lambda x: model.classifier(model.features(x).flatten(1)), x)
    path = pickled(tmp_path, {"arguments": argparse.Namespace(epochs=3), "state_dict": weights})
    with pytest.raises(NeedsTrust):
        Converted(path, trust=False)
    assert Converted(path).kinds == converted.kinds


# These take the exporter of programs, which needs seconds to start.


def a_program_keeps_its_open_sizes_and_its_names_and_none_of_its_authors_paths(folder):
    model, ids = Text().eval(), torch.randint(0, 9, (2, 5))
    axes = {0: torch.export.Dim("b"), 1: torch.export.Dim("t")}
    path = exported(folder, model, ids, kwargs={"mask": torch.ones(2, 5)}, dynamic_shapes={"ids": axes, "mask": axes})
    assert __file__.encode() in b"".join(map((archive := zipfile.ZipFile(path)).read, archive.namelist()))
    converted = Converted(path)
    assert (converted.shapes["mask"], converted.shapes["logits"]) == (("batch", "ids_1"), ("batch", 2))
    assert {"words", "head"} <= {node.name for node in converted.model.graph}
    assert b"test_pytorch" not in converted.file.read_bytes()
    assert_gives(converted, model, torch.randint(0, 9, (3, 7)), torch.rand(3, 7))


def assert_keeps_state(path, model, **shapes):
    converted = Converted(path, **shapes)
    assert list(converted.shapes) == ["x", "hidden", "output", "hidden_next"]
    state = np.zeros(converted.shapes["hidden"], np.float32)
    for x in torch.randn(5, 1, 3):
        action, state = converted(x.numpy(), state)
        np.testing.assert_allclose(action, model(x).detach(), atol=1e-5)


def state_in_a_buffer_becomes_an_input_and_an_output(folder):
    assert_keeps_state(scripted(folder, model := Policy()), model, x=(1, 3))


def state_in_an_attribute_does_too(folder):
    assert_keeps_state(scripted(folder, model := Filter()), model, x=(1, 3))


def state_in_a_program_does_too(folder):
    with torch.no_grad():
        assert_keeps_state(exported(folder, model := Policy().eval(), torch.randn(1, 3)), model)


def torchscript_can_take_indices_and_give_a_dictionary(folder):
    converted = Converted(scripted(folder, model := Text()), ids=(1, 4), mask=(1, 4))
    assert list(converted.shapes) == ["ids", "mask", "logits", "hidden"]
    assert_gives(converted, model, torch.tensor([[8, 2, 0, 5]]), torch.tensor([[1, 1, 0, 1]]))


def a_whole_pickled_module_opens_with_trust(folder):
    path = pickled(folder, model := small_cnn())
    with pytest.raises(NeedsTrust):
        Converted(path, trust=False)
    assert_gives(Converted(path, input=("batch", 3, 8, 8)), model.eval(), torch.randn(3, 3, 8, 8))


def an_operator_with_no_export_is_named(folder):
    for path in (exported(folder, Eigenvalues(), torch.eye(3)), traced(folder, Eigenvalues(), torch.eye(3))):
        with pytest.raises(InputError, match=r"uses the operator aten\W+linalg_eig|aten._linalg_eig"):
            Converted(path)


def an_operator_of_a_missing_library_is_named(folder):
    with zipfile.ZipFile(path := exported(folder, nn.Tanh(), torch.eye(3))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"aten.tanh", b"mine.tanh") if name.endswith(".json") else content)
    with pytest.raises(InputError, match=r"uses the operator mine\.tanh"):
        Converted(path)


def a_program_in_training_mode_or_in_bfloat16_is_refused(folder):
    x = torch.randn(2, 3, 8, 8)
    with pytest.raises(InputError, match="training mode"):
        Converted(exported(folder, small_cnn(), x))
    with pytest.raises(InputError, match="bfloat16"):
        Converted(exported(folder, small_cnn().eval().bfloat16(), x.bfloat16()))


class Latch(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(1, 3)

    def forward(self, x):
        self.total = self.total + x
        return -x if self.total.sum() > 100 else x


class Peak(nn.Module):
    """Usual inputs leave its state as it is."""

    def __init__(self):
        super().__init__()
        self.register_buffer("peak", torch.full((1,), 50.0))

    def forward(self, x):
        self.peak = torch.maximum(self.peak, x.abs().max())
        return x / self.peak


def state_that_seldom_changes_is_found(folder):
    found = Converted(scripted(folder, Peak()), x=(1, 2))(np.float32([[20, -80]]), np.float32([50]))
    assert [each.tolist() for each in found] == [[[0.25, -1]], [80]]


class Warming(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * (1.0 if self.calls < 500 else 0.5)


class Lazy(nn.Module):
    total: torch.Tensor | None

    def __init__(self):
        super().__init__()
        self.total = None

    def forward(self, x):
        before = self.total
        total = x if before is None else x + before
        self.total = total
        return total


def state_that_is_no_tensor_is_refused_and_not_frozen(folder):
    for path in (scripted(folder, Warming()), pickled(folder, Warming())):
        with pytest.raises(InputError, match="changes its number 'calls'"):
            Converted(path, x=(1, 3))
    with pytest.raises(InputError, match="keeps state that was not found"):
        Converted(scripted(folder, Lazy()), x=(1, 3))


class Steps(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(3, 3)

    def forward(self, x):
        hidden, outputs = torch.zeros_like(x[:, 0]), []
        for step in range(x.size(1)):
            hidden = self.cell(x[:, step] + hidden).tanh()
            outputs.append(hidden)
        return torch.stack(outputs, 1)


def a_scripted_loop_can_collect_a_list(folder):
    assert_gives(Converted(scripted(folder, model := Steps()), x=("batch", 4, 3)), model, torch.randn(2, 4, 3))


def a_scripted_dropout_is_no_sign_of_training(folder):
    model = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).eval()
    assert_gives(Converted(scripted(folder, model), src=(2, 3, 4)), model, torch.randn(2, 3, 4))


def a_branch_beside_state_is_refused_and_not_frozen(folder):
    with pytest.raises(InputError, match="only one branch"):
        Converted(scripted(folder, Latch()), x=(1, 3))


@pytest.mark.sweep(2)
@pytest.mark.parametrize(
    "case",
    [
        state_in_an_attribute_does_too,
        state_in_a_program_does_too,
        torchscript_can_take_indices_and_give_a_dictionary,
        a_whole_pickled_module_opens_with_trust,
        an_operator_with_no_export_is_named,
        an_operator_of_a_missing_library_is_named,
        a_program_in_training_mode_or_in_bfloat16_is_refused,
        a_program_keeps_its_open_sizes_and_its_names_and_none_of_its_authors_paths,
        state_in_a_buffer_becomes_an_input_and_an_output,
        a_branch_beside_state_is_refused_and_not_frozen,
        state_that_seldom_changes_is_found,
        state_that_is_no_tensor_is_refused_and_not_frozen,
        a_scripted_loop_can_collect_a_list,
        a_scripted_dropout_is_no_sign_of_training,
    ],
)
def test_with_the_exporter_of_programs(tmp_path, case):
    case(tmp_path)
