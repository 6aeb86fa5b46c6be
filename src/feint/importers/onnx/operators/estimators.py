"""What skl2onnx puts round a network from scikit-learn. Trees and the rest of ai.onnx.ml have no gradient here."""

import torch
from torch import Tensor

from feint.importers.onnx.operators.table import operator


@operator("ai.onnx.ml.ZipMap")
def zip_map(
    scores: Tensor, *, classlabels_int64s: list[int] | None = None, classlabels_strings: list[str] | None = None
) -> Tensor:
    """The session makes a table of its dictionaries again."""
    return scores


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(x: Tensor, indices: Tensor) -> Tensor:
    return (x[None] if x.ndim == 1 else x).index_select(-1, indices.flatten())


@operator("ai.onnx.ml.Scaler")
def scaler(x: Tensor, *, offset: list[float], scale: list[float]) -> Tensor:
    return (x - torch.tensor(offset, device=x.device)) * torch.tensor(scale, device=x.device)
