"""Single-frame detectors of the DETR family, from the Hugging Face hub or a folder in its layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from feint.core.errors import FeintError, require
from feint.core.extras import optional
from feint.core.progress import task
from feint.video.boxes import corners, scaled
from feint.video.detector import CONFIDENCE, Detections
from feint.video.pictures import image as as_bytes

RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


class Queries(NamedTuple):
    """The protocol's pair, then the network's own outputs and the frames' (height, width)."""

    boxes: Tensor
    log_scores: Tensor
    logits: Tensor
    pred_boxes: Tensor
    shape: tuple[int, int]


class HubDetector(nn.Module):
    """Scores frames through the model's own image processor, and imitates that where gradients are needed."""

    frames = 1
    mean: Tensor
    std: Tensor

    def __init__(self, network: Any, processor: Any) -> None:
        super().__init__()
        self.network, self.processor = network, processor
        self.classes = [network.config.id2label[index] for index in range(network.config.num_labels)]
        for name, values, neutral in (("mean", processor.image_mean, 0.0), ("std", processor.image_std, 1.0)):
            self.register_buffer(name, torch.tensor(values if processor.do_normalize else [neutral]).view(-1, 1, 1))
        self.resized: dict[torch.Size, torch.Size] = {}
        self.eval()

    def forward(self, clips: Tensor) -> Queries:
        image, shape = clips[:, -1], (clips.shape[3], clips.shape[4])
        found = self.network(pixel_values=self._imitated(image) if image.requires_grad else self._processed(image))
        logits, relative = found.logits.float(), found.pred_boxes.float()
        exclusive = logits.shape[2] > len(self.classes)  # the last class is "no object"
        log_scores = logits.log_softmax(2)[..., :-1] if exclusive else F.logsigmoid(logits)
        boxes = scaled(corners(relative[..., :2], relative[..., 2:]), shape[1], shape[0])
        return Queries(boxes, log_scores, logits, relative, shape)

    def postprocess(self, outputs: Queries) -> list[Detections]:
        sizes = [outputs.shape] * len(outputs.boxes)
        results = self.processor.post_process_object_detection(outputs, threshold=CONFIDENCE, target_sizes=sizes)
        return [Detections(found["boxes"], found["scores"], found["labels"]) for found in results]

    def _processed(self, images: Tensor) -> Tensor:
        pictures = [Image.fromarray(as_bytes(image)) for image in images]
        pixels: Tensor = self.processor(images=pictures, do_pad=False, return_tensors="pt")["pixel_values"]
        return pixels.to(images.device)

    def _imitated(self, images: Tensor) -> Tensor:
        shape = images.shape[2:]
        if shape not in self.resized:
            self.resized[shape] = self._processed(images[:1].detach()).shape[2:]
        return (F.interpolate(images, self.resized[shape], mode="bilinear", antialias=True) - self.mean) / self.std


def load_hub(name: str) -> HubDetector:
    transformers = optional("transformers", "hub", f"--model hf:{name}")
    with _fetching(f"--model hf:{name}"), _hushed(transformers.logging), task(f"Loading {name}"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        renames = _without_timm(config, transformers)
        network, loaded = transformers.AutoModelForObjectDetection.from_pretrained(
            name, config=config, key_mapping=renames, use_safetensors=True, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", trust_remote_code=False)
    missing = sorted(loaded["missing_keys"])
    require(not missing, f"--model hf:{name} lacks {len(missing)} weights, which would be random: {missing[:3]}.")
    _thaw_norms(network)
    return HubDetector(network.float(), processor)


def hub_file(name: str, file: str) -> Path:
    hub = optional("huggingface_hub", "hub", f"--stem {name}")
    with _fetching(f"--stem {name}"):
        return Path(hub.hf_hub_download(name, file))


@contextmanager
def _fetching(option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().splitlines()[0]
        raise FeintError(
            f"{option} can't be loaded. Check the name, or give a folder that holds it. ({cause})"
        ) from error


@contextmanager
def _hushed(logging: Any) -> Iterator[None]:
    """Their report on the weights would alarm for nothing: missing ones are checked here."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _without_timm(config: Any, transformers: Any) -> dict[str, str] | None:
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


def _thaw_norms(network: nn.Module) -> None:
    """Their frozen batch norm is ordinary batch norm in evaluation mode, which the engine can fold away."""
    for name, module in list(network.named_modules()):
        if type(module).__name__.endswith("FrozenBatchNorm2d"):
            norm = nn.BatchNorm2d(len(module.state_dict()["weight"]), getattr(module, "eps", 1e-5))
            norm.load_state_dict(module.state_dict(), strict=False)
            network.set_submodule(name, norm)
