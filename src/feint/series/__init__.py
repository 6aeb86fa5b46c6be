"""Time-series classifiers: data, models, attacks, monitors and the audit."""

from feint.core.directions import Harmonic, Hypercone, Orthogonal, Sum
from feint.importers.keras import load_keras
from feint.series.api import audit, harden
from feint.series.attacks.base import Attack
from feint.series.attacks.ifgsm import IFGSM
from feint.series.attacks.job import Job
from feint.series.attacks.limits import mask
from feint.series.attacks.minimal import Minimal
from feint.series.attacks.natural import Natural, NaturalBlackbox
from feint.series.attacks.noise import Noise
from feint.series.attacks.pgd import PGD
from feint.series.attacks.queries import Boundary, Transfer
from feint.series.attacks.run import Result
from feint.series.attacks.sgm import SGM
from feint.series.attacks.simba import SimBA
from feint.series.checking import check
from feint.series.classifier import Classifier
from feint.series.data import Data
from feint.series.evaluation import evaluate
from feint.series.gradients import Differences
from feint.series.hardening.training import adversarial_training
from feint.series.loading import info, load
from feint.series.monitors.base import Monitor
from feint.series.monitors.combined import Custom, Panel
from feint.series.monitors.fitting import fit_discriminator, fit_monitor
from feint.series.opening import load_onnx
from feint.series.protocol import paper_grid, select
from feint.series.split import Split
from feint.series.training import train

__all__ = [
    "IFGSM",
    "PGD",
    "SGM",
    "Attack",
    "Boundary",
    "Classifier",
    "Custom",
    "Data",
    "Differences",
    "Harmonic",
    "Hypercone",
    "Job",
    "Minimal",
    "Monitor",
    "Natural",
    "NaturalBlackbox",
    "Noise",
    "Orthogonal",
    "Panel",
    "Result",
    "SimBA",
    "Split",
    "Sum",
    "Transfer",
    "adversarial_training",
    "audit",
    "check",
    "evaluate",
    "fit_discriminator",
    "fit_monitor",
    "harden",
    "info",
    "load",
    "load_keras",
    "load_onnx",
    "mask",
    "paper_grid",
    "select",
    "train",
]
