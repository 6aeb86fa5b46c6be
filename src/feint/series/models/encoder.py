"""The transformer encoder (Vaswani et al. 2017) of RNNAttention and PatchTST."""

from torch import Tensor, nn

from feint.core.errors import require

MOST_TOKENS = 2048


class TokenNorm(nn.BatchNorm1d):
    """Batch norm of (N, T, D), which suits series better than layer norm (Zerveas et al. 2021)."""

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens.flatten(0, 1)).view_as(tokens)


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.first_norm, self.second_norm = TokenNorm(width), TokenNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = self.first_norm(tokens + self.merge(attended))
        encoded: Tensor = self.second_norm(tokens + self.feed(tokens))
        return encoded


def build_encoder(name: str, tokens: int, layers: int, width: int, heads: int, hidden: int) -> nn.Sequential:
    require(
        tokens <= MOST_TOKENS,
        f"These series are too long for {name}: its cost grows with the square of its {tokens:,} tokens, and it takes "
        f"{MOST_TOKENS:,} at most. Use rescnn or s4, whose cost grows with the length.",
    )
    require(0 < layers <= 64, f"{name} takes 1 to 64 layers, not {layers}.")
    require(width % heads == 0, f"{name}'s width, {width}, must be a multiple of its {heads} heads.")
    return nn.Sequential(*(EncoderLayer(width, heads, hidden) for _ in range(layers)))
