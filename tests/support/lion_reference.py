"""Lion as its paper has it, in float64, to judge the GPU kernel by: on a GPU, and in Triton's interpreter."""

import torch
from lion_cases import params_of

from returnn_runtime.optim import Lion


class CheckedLion(Lion):
    """Compares each step with the reference from the same start, so that rounding errors cannot pile up."""

    def step(self, closure=None):
        loss = closure and closure()
        with torch.no_grad():
            for param in params_of(self):
                if param.grad is not None:
                    self.state[param].setdefault("exp_avg", torch.zeros_like(param))
            changed = params_of(self) + [state["exp_avg"] for state in self.state.values() if state]
            before = [tensor.clone() for tensor in changed]
            undecided = self._reference_step()
            expected = [tensor.clone() for tensor in changed]
            for tensor, old in zip(changed, before, strict=True):
                tensor.copy_(old)
        super().step()
        for found, wanted in zip(changed, expected, strict=True):
            if found in undecided:
                wanted = found.detach().where(undecided[found], wanted)
            # One unit in the last place for 16 bits; float32 also has the errors of the arithmetic.
            relative = torch.finfo(found.dtype).eps if found.itemsize == 2 else 1e-6
            torch.testing.assert_close(found.detach(), wanted, rtol=relative, atol=1e-6, equal_nan=True)
        return loss

    def _reference_step(self):
        """Returns, for each parameter, where the blend is too close to 0 for float32 to know its sign."""
        undecided = {}
        for group in self.param_groups:
            rate, (beta1, beta2) = float(group["lr"]), group["betas"]
            decay = group["weight_decay"] / (self.defaults["lr"] if self.decoupled_wd else 1)
            for param in (param for param in group["params"] if param.grad is not None):
                momentum = self.state[param]["exp_avg"]
                p, g, m = (tensor.to_dense().double() for tensor in (param, param.grad, momentum))
                blend = beta1 * m + (1 - beta1) * g
                undecided[param] = blend.abs() < 1e-6 * (beta1 * m).abs()
                moved = p - rate * (blend.sign() + decay * p)
                param.copy_(moved.where(g.isfinite() & m.isfinite(), torch.nan))
                momentum.copy_(beta2 * m + (1 - beta2) * g)
        return undecided


def assert_poison_shows(lion, device, dtype):
    """In a whole block and in a tail, from a gradient and from the momentum."""
    params = [torch.nn.Parameter(torch.ones(2100, device=device, dtype=dtype)) for _ in range(2)]
    optimizer = lion(params, lr=0.1)
    for param in params:
        param.grad = torch.ones_like(param)
        param.grad[[3, 4, 2090]] = torch.tensor([torch.nan, -torch.inf, torch.inf], device=device, dtype=dtype)
        optimizer.state[param]["exp_avg"] = torch.zeros_like(param)
        optimizer.state[param]["exp_avg"][2095] = torch.nan
    optimizer.step()
    for param in params:
        assert param.isnan().nonzero().flatten().tolist() == [3, 4, 2090, 2095]
