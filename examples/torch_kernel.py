"""A gated activation, silu(a) * b, as two kernels inside a PyTorch model that is trained.

The kernels take PyTorch's tensors as they are, and run on its current stream.
"""

import tinplate as tp
import torch


@tp.kernel
def gate(a, b, y):
    for part in tp.grid(a.shape, tile=(None, 256)):
        y[part] = tp.nn.silu(a[part]) * b[part]


@tp.kernel
def gate_backward(a, b, by_y, by_a, by_b):
    for part in tp.grid(a.shape, tile=(None, 256)):
        chance = tp.nn.sigmoid(a[part])
        by_a[part] = by_y[part] * b[part] * chance * (1 + a[part] * (1 - chance))
        by_b[part] = by_y[part] * a[part] * chance


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(context, a, b):
        context.save_for_backward(a, b)
        y = a.new_empty(a.shape)
        gate(a, b, y)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, by_y):
        by_a, by_b = by_y.new_empty((2, *by_y.shape))
        gate_backward(*context.saved_tensors, by_y, by_a, by_b)
        return by_a, by_b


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
