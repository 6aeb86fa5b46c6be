"""Single-frame detectors of the DETR family, from the Hugging Face hub or a folder in its layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from PIL.Image import Resampling
from torch import Tensor, nn
from torch.nn import functional as F

from feint.core.errors import FeintError, require
from feint.core.extras import optional
from feint.core.progress import task
from feint.video.boxes import corners, scale_boxes
from feint.video.detector import CONFIDENCE, Detections
from feint.video.pictures import to_image

# The nearest that torch has to each of Pillow's filters. For any other it is bilinear.
INTERPOLATION = {Resampling.NEAREST: "nearest-exact", Resampling.BICUBIC: "bicubic", Resampling.LANCZOS: "bicubic"}
RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


class Queries(NamedTuple):
    """The boxes and log-scores that feint reads, then the network's own outputs and the frames' (height, width)."""

    boxes: Tensor
    log_scores: Tensor
    logits: Tensor
    pred_boxes: Tensor
    shape: tuple[int, int]


class Geometry(NamedTuple):
    """What the processor does to frames of one size. Sizes are (height, width)."""

    resized: torch.Size
    padded: torch.Size
    has_mask: bool


class HubDetector(nn.Module):
    """Runs the model's own image processor, or a differentiable copy of its steps where gradients are needed."""

    frames = 1
    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, processor: Any) -> None:
        super().__init__()
        self.network, self.processor = network, processor
        self.classes = [network.config.id2label[index] for index in range(network.config.num_labels)]
        for name, values, neutral in (("mean", processor.image_mean, 0.0), ("std", processor.image_std, 1.0)):
            self.register_buffer(name, torch.tensor(values if processor.do_normalize else [neutral]).view(-1, 1, 1))
        self.geometries: dict[torch.Size, Geometry] = {}
        self.eval()

    def forward(self, clips: Tensor) -> Queries:
        image, shape = clips[:, -1], (clips.shape[3], clips.shape[4])
        found = self.network(**(self._process_in_torch(image) if image.requires_grad else self._process(image)))
        logits, relative = found.logits.float(), found.pred_boxes.float()
        exclusive = logits.shape[2] > len(self.classes)  # the last class is "no object"
        log_scores = logits.log_softmax(2)[..., :-1] if exclusive else F.logsigmoid(logits)
        boxes = scale_boxes(corners(relative[..., :2], relative[..., 2:]), shape[1], shape[0])
        return Queries(boxes, log_scores, logits, relative, shape)

    def postprocess(self, outputs: Queries) -> list[Detections]:
        sizes = [outputs.shape] * len(outputs.boxes)
        results = self.processor.post_process_object_detection(outputs, threshold=CONFIDENCE, target_sizes=sizes)
        return [Detections(found["boxes"], found["scores"], found["labels"]) for found in results]

    def _process(self, images: Tensor, **settings: bool) -> dict[str, Tensor]:
        pictures = [Image.fromarray(to_image(image)) for image in images]
        inputs = self.processor(images=pictures, return_tensors="pt", **settings)
        inputs["pixel_values"] = inputs["pixel_values"].float()  # they stay bytes if nothing rescales them
        return {name: tensor.to(images.device) for name, tensor in inputs.items()}

    def _process_in_torch(self, images: Tensor) -> dict[str, Tensor]:
        """Resizes, rescales, normalises and pads as the processor does, but without rounding to bytes."""
        processor, shape = self.processor, images.shape[2:]
        if shape not in self.geometries:
            bare, full = self._process(images[:1].detach(), do_pad=False), self._process(images[:1].detach())
            sizes = bare["pixel_values"].shape[2:], full["pixel_values"].shape[2:]
            self.geometries[shape] = Geometry(*sizes, has_mask="pixel_mask" in full)
        resized, padded, has_mask = self.geometries[shape]
        mode = INTERPOLATION.get(processor.resample, "bilinear")
        pixels = F.interpolate(images, resized, mode=mode, antialias=mode != "nearest-exact")
        pixels = pixels.clamp(0, 1) if mode == "bicubic" else pixels  # bicubic overshoots, and bytes can't
        scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
        padding = 0, padded[1] - resized[1], 0, padded[0] - resized[0]
        inputs = {"pixel_values": F.pad((pixels * scale - self.mean) / self.std, padding)}
        if has_mask:
            inputs["pixel_mask"] = F.pad(torch.ones_like(pixels[:, 0], dtype=torch.int64), padding)
        return inputs


def load_hub(name: str) -> HubDetector:
    """Loads a Hugging Face object detector with its image processor. It needs the `hub` extra.

    Args:
        name: A repository such as `facebook/detr-resnet-50`, or a folder that `save_pretrained` wrote.

    Returns:
        A single-frame detector that `audit`, `evaluate` and the attacks take.

    Example:
        >>> import tempfile
        >>> import transformers
        >>> from feint import video
        >>> config = transformers.YolosConfig(hidden_size=12, num_hidden_layers=1, id2label={0: "car"})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     transformers.YolosForObjectDetection(config).save_pretrained(folder)
        ...     _ = transformers.YolosImageProcessorPil().save_pretrained(folder)
        ...     video.load_hub(folder).classes
        ['car']
    """
    transformers = optional("transformers", "hub", f"--model hf:{name}")
    with _explain_errors(f"--model hf:{name}"), _silence(transformers.logging), task(f"Loading {name}"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        renames = _replace_timm_backbone(config, transformers)
        network, loaded = transformers.AutoModelForObjectDetection.from_pretrained(
            name, config=config, key_mapping=renames, use_safetensors=True, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", trust_remote_code=False)
    missing = sorted(loaded["missing_keys"])
    require(not missing, f"--model hf:{name} lacks {len(missing)} weights, which would be random: {missing[:3]}.")
    _replace_frozen_norms(network)
    return HubDetector(network.float(), processor)


def download_file(name: str, file: str) -> Path:
    hub = optional("huggingface_hub", "hub", f"--stem {name}")
    with _explain_errors(f"--stem {name}"):
        return Path(hub.hf_hub_download(name, file))


@contextmanager
def _explain_errors(option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().splitlines()[0]
        raise FeintError(
            f"{option} can't be loaded. Check the name, or give a folder that holds it. ({cause})"
        ) from error


@contextmanager
def _silence(logging: Any) -> Iterator[None]:
    """Hides transformers' report on unused and missing weights. `load_hub` checks for missing ones itself."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _replace_timm_backbone(config: Any, transformers: Any) -> dict[str, str] | None:
    """Swaps a timm ResNet backbone for the same network from transformers, and returns the weights' new names."""
    backbone = getattr(config, "backbone_config", None)
    depths = RESNET_DEPTHS.get(getattr(backbone, "backbone", ""))
    if depths is None or getattr(config, "dilation", False):
        return None
    stages = [f"stage{index}" for index in backbone.out_indices]  # type: ignore[union-attr]
    config.backbone_config = transformers.ResNetConfig(depths=depths, out_features=stages)
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    for index in range(3):
        parts |= {f"conv{index + 1}": f"layer.{index}.convolution", f"bn{index + 1}": f"layer.{index}.normalization"}
    return {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
        **{
            rf"model\.layer{stage + 1}\.(\d+)\.{old}\.": rf"model.encoder.stages.{stage}.layers.\1.{new}."
            for stage in range(4)
            for old, new in parts.items()
        },
    }


def _replace_frozen_norms(network: nn.Module) -> None:
    """Swaps in ordinary batch norm, which is equal in evaluation mode and can be folded into the convolutions."""
    for name, module in list(network.named_modules()):
        if type(module).__name__.endswith("FrozenBatchNorm2d"):
            norm = nn.BatchNorm2d(len(module.state_dict()["weight"]), getattr(module, "eps", 1e-5))
            norm.load_state_dict(module.state_dict(), strict=False)
            network.set_submodule(name, norm)
