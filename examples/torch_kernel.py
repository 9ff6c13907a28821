"""A gated activation, silu(a) * b, as two kernels inside a PyTorch model that is trained.

The kernels take PyTorch's tensors as they are, run on its current stream, and give tensors back.
"""

import tinplate as tp
import torch

SOURCE = """
fn sigmoid(v) { return 1 / (1 + exp(-v)); }

kernel gate<T, const B = 256>(a: T[m, n], b: T[m, n], out y: T[m, n]) grid(ceil_div(n, B), m) {
    let at = program_id(0) * B;
    let row = program_id(1);
    let u = wide(T)(load(a[row, at +: B]));
    store(y[row, at +: B], T(u * sigmoid(u)) * load(b[row, at +: B]));
}

kernel gate_backward<T, const B = 256>(
    a: T[m, n], b: T[m, n], by_y: T[m, n], out by_a: T[m, n], out by_b: T[m, n]
) grid(ceil_div(n, B), m) {
    let at = program_id(0) * B;
    let row = program_id(1);
    let u = wide(T)(load(a[row, at +: B]));
    let g = wide(T)(load(by_y[row, at +: B]));
    let s = sigmoid(u);
    store(by_a[row, at +: B], T(g * s * (1 + u * (1 - s))) * load(b[row, at +: B]));
    store(by_b[row, at +: B], T(g * u * s));
}
"""
gate, gate_backward = tp.kernel(SOURCE, "gate"), tp.kernel(SOURCE, "gate_backward")


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(context, a, b):
        context.save_for_backward(a, b)
        return gate(a, b)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, by_y):
        return gate_backward(*context.saved_tensors, by_y)


class Model(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.up, self.down = torch.nn.Linear(8, 2 * 128), torch.nn.Linear(128, 1)
        self.activation = activation

    def forward(self, x):
        return self.down(self.activation(*self.up(x).chunk(2, dim=1)))  # two strided views


def train(activation, device):
    torch.manual_seed(0)
    model, x = Model(activation).to(device), torch.randn(512, 8).to(device)
    wanted = x[:, :1] * x[:, 1:2] + torch.sin(x[:, 2:3])
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
    for _ in range(100):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), wanted)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    ours = train(Gate.apply, device)
    theirs = train(lambda a, b: torch.nn.functional.silu(a) * b, device)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=0)
    print(f"On {device}, the loss falls from {ours[0]:.3f} to {ours[-1]:.3f}.")
    print("The losses with PyTorch's own operations agree.")


if __name__ == "__main__":
    main()
