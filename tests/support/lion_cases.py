"""Ways to use Lion. Each takes the class and a device, steps it, and returns the optimizer.

As a script, with real RETURNN on PYTHONPATH, it records what that makes of them.
"""

import pickle
import sys
import warnings
from pathlib import Path

import torch
from torch.nn import Parameter

CASES = {}
SIZES = (0, 1, 7, 2047, 2048, 2049, 0, 4096, 5000)  # around the kernels' block


def case(function):
    def seeded(lion, device="cpu"):
        torch.manual_seed(1)
        return function(lion, device)

    CASES[function.__name__] = seeded
    return seeded


def parameters(device, sizes=SIZES, dtype=torch.float32):
    return [Parameter(torch.randn(size, device=device, dtype=dtype)) for size in sizes]


def params_of(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def tensors_of(optimizer):
    params = params_of(optimizer)
    momenta = [optimizer.state[param]["exp_avg"] for param in params if optimizer.state.get(param)]
    return [tensor.detach().clone() for tensor in params + momenta]


def stepped(optimizer, steps=2, gradient=torch.randn_like):
    for _ in range(steps):
        for param in params_of(optimizer):
            param.grad = gradient(param)
        optimizer.step()
    return optimizer


@case
def defaults(lion, device):
    return stepped(lion(parameters(device, (*SIZES, (), (3, 0), (3, 4, 5)))))


@case
def groups(lion, device):
    first, second, third, later = (parameters(device, (5, 2100)) for _ in range(4))
    options = [
        {"params": first},
        {"params": second, "lr": 0.3, "weight_decay": 0.0},
        {"params": []},
        {"params": third, "betas": (0.5, 0.7), "weight_decay": 0.9},
    ]
    optimizer = stepped(lion(options, lr=0.1, weight_decay=0.2))
    optimizer.add_param_group({"params": later, "betas": (0.0, 1.0)})
    optimizer.param_groups[0]["lr"] = 0.0
    return stepped(optimizer)


@case
def dtypes(lion, device):
    kinds = torch.float32, torch.bfloat16, torch.float64, torch.float16
    params = [param for _ in range(2) for dtype in kinds for param in parameters(device, (9, 2100), dtype)]
    return stepped(lion(params, lr=0.25, weight_decay=0.04))


@case
def decoupled(lion, device):
    optimizer = stepped(lion(parameters(device, (9, 2100)), lr=0.1, weight_decay=0.03, decoupled_weight_decay=True))
    optimizer.param_groups[0]["lr"] = 0.07
    resumed = lion(params_of(optimizer), lr=0.1, decoupled_weight_decay=True)
    resumed.load_state_dict(optimizer.state_dict())
    return stepped(resumed)


@case
def tensor_rate(lion, device):
    rate = torch.tensor(0.1, device=device)
    optimizer = stepped(lion(parameters(device, ((), 9, 2100)), lr=rate, weight_decay=0.3))
    rate.fill_(0.03)
    return stepped(optimizer)


@case
def missing_and_zero_gradients(lion, device):
    params = parameters(device, (5, 2100, 6, 7))
    optimizer = lion(params, lr=0.1, weight_decay=0.1)
    for present in (), (0, 1), (1, 2), (0,):
        optimizer.zero_grad()
        for index in present:
            params[index].grad = torch.randn_like(params[index]).relu()
        optimizer.step()
    return optimizer


@case
def unaligned(lion, device):
    def shifted(size, by):
        return torch.randn(size + 8, device=device)[by : by + size]

    params = [Parameter(shifted(2100, by)) for by in (1, 0, 0)]
    optimizer = lion(params, lr=0.1, weight_decay=0.1)
    optimizer.state[params[2]]["exp_avg"] = shifted(2100, 3)
    return stepped(optimizer, gradient=lambda param: shifted(2100, 2 * (param is params[1])))


@case
def layouts(lion, device):
    def matrix():
        return torch.randn(50, 50, device=device)

    image = torch.randn(4, 6, 10, 10, device=device).to(memory_format=torch.channels_last)
    params = [Parameter(data) for data in (image, matrix().T, matrix()[:, ::2], matrix(), matrix(), matrix()[0])]
    optimizer = lion(params, lr=0.1, weight_decay=0.1)
    optimizer.state[params[3]]["exp_avg"] = matrix().T
    special = {params[4]: matrix().T, params[5]: matrix()[0, :1].expand(50)}
    return stepped(optimizer, gradient=lambda param: special.get(param, torch.randn_like(param)))


@case
def tied(lion, device):
    twice, owner, gapped, free = parameters(device, (2100, (50, 50), 100, 9))
    flat = torch.randn(300, device=device)
    views = owner.data.T, gapped.data[::2], flat[:100], flat[100:200], flat[150:], flat[160:170]
    with warnings.catch_warnings(action="ignore"):  # of the duplicate
        optimizer = lion([twice, *map(Parameter, views), twice, owner, gapped, free], lr=0.1, weight_decay=0.5)
    return stepped(optimizer)


@case
def replaced(lion, device):
    params = parameters(device, (9, 2100, 11))
    optimizer = stepped(lion(params, lr=0.1, weight_decay=0.1), steps=1)
    alive = [params[0].data, params[2].grad, optimizer.state[params[1]]["exp_avg"]]
    before = [tensor.clone() for tensor in alive]
    params[0].data = torch.randn_like(params[0])
    optimizer.state[params[1]]["exp_avg"] = torch.randn_like(params[1])
    stepped(optimizer, steps=1)
    optimizer.state.clear()
    params[2].data = torch.randn(3000, device=device)
    stepped(optimizer, steps=1)
    params[1].data = params[1].data.double()  # its momentum stays float32
    stepped(optimizer, steps=1)
    assert all(map(torch.equal, alive, before))
    return optimizer


@case
def sparse_gradients(lion, device):
    optimizer = lion(parameters(device, ((9, 4), (7, 4))), lr=0.1, weight_decay=0.1)
    return stepped(optimizer, gradient=lambda param: torch.randn_like(param).relu().to_sparse(1))


@case
def closure(lion, device):
    [param] = parameters(device, (2100,))
    optimizer, losses = lion([param], lr=0.1), []

    def loss():
        optimizer.zero_grad()
        losses.append(param.square().sum())
        losses[-1].backward()
        return losses[-1]

    assert optimizer.step(loss) is losses[0] and optimizer.step(loss) < losses[0]
    return optimizer


@case
def scaler(lion, device):
    [param] = parameters(device, (2100,))
    optimizer, scaler = lion([param], lr=0.1, weight_decay=0.1), torch.amp.GradScaler(device)
    for factor in 1, torch.inf, 1:
        optimizer.zero_grad()
        scaler.scale(param.square().sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert param.isfinite().all()
    return optimizer


def handed_over(lion, state_dict):
    optimizer = lion(parameters("cpu", (9, 2100)), lr=0.1, decoupled_weight_decay=True)
    optimizer.load_state_dict(state_dict)
    return optimizer


def continued(optimizer):
    torch.manual_seed(2)
    for param in params_of(optimizer):
        param.data.normal_()
    return tensors_of(stepped(optimizer))


def ask_returnn(folder):
    from returnn.torch.optim.lion import Lion

    assert "returnn_runtime" not in sys.modules
    answers = {
        "cases": {name: tensors_of(run(Lion)) for name, run in CASES.items()},
        "state": decoupled(Lion).state_dict(),
        "pickle": pickle.dumps(groups(Lion)),
        "from our state": continued(handed_over(Lion, torch.load(folder / "state.pt"))),
        "from our pickle": continued(pickle.loads((folder / "pickle").read_bytes())),
    }
    torch.save(answers, folder / "answers.pt")


if __name__ == "__main__":
    ask_returnn(Path(sys.argv[1]))
