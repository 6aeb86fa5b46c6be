"""Multi-frame object detectors: data, models, attacks, the audit and hardening."""

from feint.video.api import audit, harden
from feint.video.attacks.base import Attack, PerInstance, Universal
from feint.video.attacks.noise import InstanceNoise, Noise
from feint.video.attacks.patch import InstancePatch, Patch
from feint.video.attacks.perturbations import Added, Pasted, Perturbation
from feint.video.attacks.queries import QueryNoise
from feint.video.batches import stacked
from feint.video.clips import Clips
from feint.video.detector import Detections, Detector
from feint.video.evaluation import evaluate
from feint.video.hardening.training import adversarial_training
from feint.video.loading import divide, info, load
from feint.video.metrics import Scores
from feint.video.models.hub import load_hub
from feint.video.models.temporal import TemporalDetector
from feint.video.training import train
from feint.video.truth import Clip
from feint.video.yolo.files import load_onnx

__all__ = [
    "Added",
    "Attack",
    "Clip",
    "Clips",
    "Detections",
    "Detector",
    "InstanceNoise",
    "InstancePatch",
    "Noise",
    "Pasted",
    "Patch",
    "PerInstance",
    "Perturbation",
    "QueryNoise",
    "Scores",
    "TemporalDetector",
    "Universal",
    "adversarial_training",
    "audit",
    "divide",
    "evaluate",
    "harden",
    "info",
    "load",
    "load_hub",
    "load_onnx",
    "stacked",
    "train",
]
