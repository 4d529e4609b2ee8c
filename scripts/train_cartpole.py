"""Train `sample:cartpole`: a policy that pushes a cart so that the pole on it stays upright.

The simulator is differentiable, so the policy learns by gradient descent on the cost of whole episodes.
Needs PyTorch, which the workbench itself does not: `python scripts/train_cartpole.py`.
"""

import numpy as np
import torch

from workbench.network.builtin import SAMPLES
from workbench.network.importers.builder import NetworkBuilder
from workbench.network.operators import MATLAB_DOMAIN, SCALING_LAYER
from workbench.network.serialization import serialize
from workbench.network.shapes.inference import infer_shapes

GRAVITY, CART_KG, POLE_KG, HALF_POLE_M, STEP_S, LARGEST_FORCE_N = 9.8, 1.0, 0.1, 0.5, 0.02, 10.0


def step(state: torch.Tensor, force: torch.Tensor) -> torch.Tensor:
    """The state is the cart's position and speed, then the pole's angle from upright and its rate."""
    _, speed, angle, rate = state.unbind(1)
    push = (force + POLE_KG * HALF_POLE_M * rate**2 * angle.sin()) / (CART_KG + POLE_KG)
    inertia = HALF_POLE_M * (4 / 3 - POLE_KG * angle.cos() ** 2 / (CART_KG + POLE_KG))
    spin = (GRAVITY * angle.sin() - angle.cos() * push) / inertia
    acceleration = push - POLE_KG * HALF_POLE_M * spin * angle.cos() / (CART_KG + POLE_KG)
    return state + STEP_S * torch.stack([speed, acceleration, rate, spin], 1)


def train() -> torch.nn.Sequential:
    torch.manual_seed(0)
    layers = torch.nn
    policy = layers.Sequential(
        layers.Linear(4, 64), layers.ReLU(), layers.Linear(64, 64), layers.ReLU(), layers.Linear(64, 1), layers.Tanh()
    )
    rounds = 400
    optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, rounds)
    for number in range(rounds):
        state = (torch.rand(128, 4) * 2 - 1) * torch.tensor([1.0, 0.5, 0.2, 0.5])
        # Short episodes come first: a pole that has long since fallen gives no useful gradient.
        costs = []
        for _ in range(min(20 + number // 2, 150)):
            action = policy(state)[:, 0]
            state = step(state, LARGEST_FORCE_N * action)
            costs.append((state**2 @ torch.tensor([1.0, 0.2, 10.0, 0.2]) + 0.1 * action**2).mean())
        optimizer.zero_grad()
        torch.stack(costs).mean().backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    print(f"Cost of the last step of an episode: {costs[-1].item():.4f}")
    return policy


def main() -> None:
    weights = iter(parameter.detach().numpy() for parameter in train().parameters())
    net = NetworkBuilder("cartpole")
    x = net.input("observation", [4])
    for number, (op, name) in enumerate([("Relu", "relu1"), ("Relu", "relu2"), ("Tanh", "tanh")], 1):
        stored = [net.weight(f"fc{number}.{part}", next(weights)) for part in ("Weights", "Bias")]
        x = net.append(op, name, [net.append("Gemm", f"fc{number}", [x, *stored], transB=1)])
    scale = net.weight("ActorScaling.Scale", np.array([LARGEST_FORCE_N], np.float32))
    bias = net.weight("ActorScaling.Bias", np.zeros(1, np.float32))
    net.output(net.append(SCALING_LAYER, "ActorScaling", [x, scale, bias], domain=MATLAB_DOMAIN), "action")
    model = net.model()
    infer_shapes(model)
    (SAMPLES / "cartpole").mkdir(parents=True, exist_ok=True)
    (SAMPLES / "cartpole" / "network.onnx").write_bytes(serialize(model))


if __name__ == "__main__":
    main()
