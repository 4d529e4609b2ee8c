import numpy as np
import pytest

from tests.support import write_network
from tests.training.runs import colours
from workbench.jobs.reporter import Reporter
from workbench.project.recipe import Recipe, WorkingNetwork
from workbench.training.requests import TrainingRequest
from workbench.workspace.operations.training import training_data
from workbench.workspace.tasks import training as tasks
from workbench.workspace.tasks.network import read_source

TEXT = "net (float[N, 3, 8, 8] x) => (float[N, 7] y) { a = Flatten(x) b = Gemm(a, weight, bias) y = Softmax(b) }"


@pytest.mark.parametrize("white", [1, 255])
def test_a_network_that_does_not_say_its_preprocessing_gets_the_range_that_it_responds_to(tmp_path, white):
    random = np.random.default_rng(0)
    weights = {"weight": random.laplace(0, 0.1 / white, (192, 7)), "bias": random.normal(0, 1, 7)}
    source = read_source(Reporter(), str(write_network(tmp_path / "net.onnx", TEXT, weights)), None, may_download=False)
    request = TrainingRequest(data=training_data(colours(tmp_path / "colours", each=5)))
    plan = tasks.plan(Reporter(), Recipe(network=WorkingNetwork(source=source)), request)
    assert plan.split.preprocessing.divisor == 255 / white
