"""RNNAttention: a recurrent layer read by a transformer encoder."""

from torch import Tensor, nn

from feint.series.models.base import Network
from feint.series.models.encoder import build_encoder


class RNNAttention(Network):
    """A tanh RNN, encoder layers over its states, and a linear head on the flattened sequence."""

    name = "rnn-attention"
    rate = 1e-3

    def __init__(
        self,
        channels: int,
        length: int,
        classes: list[str],
        *,
        width: int = 64,
        layers: int = 2,
        heads: int = 2,
        hidden: int = 128,
    ) -> None:
        super().__init__(channels, length, classes, width=width, layers=layers, heads=heads, hidden=hidden)
        self.encoder = build_encoder(self.name, length, layers, width, heads, hidden)
        self.rnn = nn.RNN(channels, width, batch_first=True)
        self.head = nn.Linear(length * width, len(classes))

    def classify(self, x: Tensor, present: Tensor) -> Tensor:
        states, _ = self.rnn(x.transpose(1, 2))
        logits: Tensor = self.head((self.encoder(states) * present.transpose(1, 2)).flatten(1))
        return logits
