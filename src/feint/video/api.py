"""`video.audit` and `video.harden`: the one audit and the one hardening run, given the video task."""

from typing import Any, Unpack

from feint.audit import hardening, run
from feint.audit.advice import Invocation
from feint.options import with_defaults
from feint.options.video import AuditOptions, HardenOptions
from feint.report import Report
from feint.video.opening import ClipSource
from feint.video.task import VideoTask


def audit(
    model: Any,
    data: ClipSource,
    test: ClipSource | None = None,
    *,
    called: Invocation | None = None,
    **options: Unpack[AuditOptions],
) -> Report:
    """Attacks a detector with noise and patches, and reports how it held.

    Args:
        model: A detector, a preset to train, a YOLO, a saved or ONNX file, `file.py:function` or `hf:NAME`.
        data: The clips that universal perturbations are fitted on, or what `load` takes.
        test: The clips to attack. By default the data's own test split, or else a quarter of it.
        called: Lets the command line have the report's advice worded as commands.
        options: Those of `feint video audit --help`:

            - `eps` and `only_frames` limit noise, and `patch_size` and `patch_position` patches.
            - `frames`, `stride`, `classes`: as for `load`. `match` gives the detector's names for the data's classes.
            - `head`, `names`: a YOLO's head and classes, as `head` and `classes` for `load_onnx`.
            - `weights`: a safetensors file to load into a copy of the detector.
            - `attacks`: names, attacks, or a dict of attacks by name, in place of the effort's.
            - `objective`: the only one that attacks try.
            - `confidence`: the score from which detections are counted and drawn.
            - `fail_under`: the AP under attack that every class needs to pass the gate.
            - `limit`, `effort`, `seed`, `device`, `quiet`.
            - `out`: a folder to save the report in. It takes `force` to replace a different model there.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0,1", frames=1).at(size=(96, 32))
        >>> detector = video.TemporalDetector("tiny", 1, clips.classes, clips.shape)
        >>> list(video.audit(detector, clips, attacks="instance-noise", limit=2, effort="quick", quiet=True).attacks)
        ['instance-noise', 'random-noise']
    """
    return run.audit(VideoTask(model, data, test, with_defaults(AuditOptions, options)), called)


def harden(
    model: Any,
    data: ClipSource,
    test: ClipSource | None = None,
    *,
    called: Invocation | None = None,
    **options: Unpack[HardenOptions],
) -> Report:
    """Hardens a copy of a detector, and audits it before and after. The result is `report.model`.

    Args:
        model: As for `audit`. It must be a module with a method `loss(outputs, targets)`.
        data: The labelled clips to train on, or what `load` takes.
        test: The clips to audit on. By default the data's own test split, or else a quarter of it.
        called: Lets the command line have the report's advice worded as commands.
        options: `method`, `threats`, `eps`, `patch_size`, `from_scratch` and `updates` as for `adversarial_training`,
            and those of `audit` that describe the data and the run. With `out` the result is saved, and the same call
            carries on from where an interrupted one stopped.

    Example:
        >>> from feint import video
        >>> clips = video.load("synthetic@0,1", frames=1, classes="car").at(size=(96, 32))
        >>> detector = video.TemporalDetector("tiny", 1, clips.classes, clips.shape)
        >>> video.harden(detector, clips, threats="noise", updates=1, limit=2, effort="quick", quiet=True).threats
        ['noise']
    """
    return hardening.harden(VideoTask(model, data, test, with_defaults(HardenOptions, options)), called)
