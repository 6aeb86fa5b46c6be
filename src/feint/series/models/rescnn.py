"""ResCNN: Zou et al. 2019, Integration of residual network and convolutional neural network."""

from torch import Tensor, nn

from feint.series.models.base import Network, masked_mean


def _convolution(inputs: int, outputs: int, kernel: int, *activation: nn.Module) -> nn.Sequential:
    convolution = nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(outputs), *activation)


class ResCNN(Network):
    """A residual block, three convolutions with an activation each, a global average and a linear head."""

    name = "rescnn"
    fixed_length = False

    def __init__(self, channels: int, length: int, classes: list[str], *, width: int = 64) -> None:
        super().__init__(channels, length, classes, width=width)
        self.block = nn.Sequential(
            _convolution(channels, width, 7, nn.ReLU()),
            _convolution(width, width, 5, nn.ReLU()),
            _convolution(width, width, 3),
        )
        self.shortcut = _convolution(channels, width, 1)
        self.tail = nn.Sequential(
            nn.ReLU(),
            _convolution(width, 2 * width, 3, nn.LeakyReLU(0.2)),
            _convolution(2 * width, 4 * width, 3, nn.PReLU()),
            _convolution(4 * width, 2 * width, 3, nn.ELU(0.3)),
        )
        self.head = nn.Linear(2 * width, len(classes))

    def classify(self, x: Tensor, present: Tensor) -> Tensor:
        logits: Tensor = self.head(masked_mean(self.tail(self.block(x) + self.shortcut(x)).transpose(1, 2), present))
        return logits
