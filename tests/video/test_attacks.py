from copy import deepcopy
from dataclasses import fields, replace

import pytest
import squares
import torch
from squares import wrapped

from feint import FeintError, video
from feint.audit.attack import list_attacks
from feint.video.attacks.noise import NoiseAttack
from feint.video.attacks.objectives import OBJECTIVES
from feint.video.attacks.patch import PatchAttack
from feint.video.batches import read_clips, stacked
from feint.video.training import init_detector

SHORTER = {"steps": 8, "side": 9, "position": (0.5, 0.5)}


def build(entry):
    settings = {field.name: SHORTER[field.name] for field in fields(entry.kind) if field.name in SHORTER}
    return entry.kind(**settings | entry.fixed | ({"steps": 12, "rate": 0.3} if entry.kind is video.Noise else {}))


ATTACKS = {name: build(entry) for name, entry in list_attacks("video").items()}
NOISES = [name for name, attack in ATTACKS.items() if isinstance(attack, NoiseAttack)]
STILL_PATCHES = [name for name, attack in ATTACKS.items() if isinstance(attack, PatchAttack) and attack.position]
PER_INSTANCE = [name for name, attack in ATTACKS.items() if isinstance(attack, video.PerInstance)]
every_attack = pytest.mark.parametrize("attack", ATTACKS.values(), ids=ATTACKS)
cuda = pytest.param(
    "cuda", marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
)


def made(attack, model, clips):
    return attack.fit(model, clips) if isinstance(attack, video.Universal) else attack(model, clips)


def frames(clips):
    return stacked(read_clips(clips, range(len(clips))), "cpu")["x"]


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize(("eps", "levels"), [(5 / 255, 5), (0.03, 7)])
def test_noise_keeps_to_its_budget_and_its_frames(name, eps, levels, streets):
    clips, model = streets.subset([0, 1]), init_detector(streets, "tiny")
    x = frames(clips)
    changed = made(replace(ATTACKS[name], eps=eps, frames=[0], objective="outrank"), model, clips).apply(x)
    moved = (changed - x).abs() * 255
    assert levels - 2 <= moved[:, 0].max().round() <= levels and not moved[:, 1].any()
    assert torch.equal((changed * 255).round() / 255, changed) and changed.min() >= 0 and changed.max() <= 1


@pytest.mark.parametrize("name", STILL_PATCHES)
def test_a_patch_changes_nothing_outside_its_square(name, unseen):
    x = frames(unseen)
    changed = (made(ATTACKS[name], squares.Brightness(), unseen).apply(x) != x).any(2)
    assert changed[..., 12:21, 20:29].float().mean() > 0.95
    changed[..., 12:21, 20:29] = False
    assert not changed.any()


def test_a_moving_patch_stays_about_its_size_and_goes_everywhere():
    x, generator = torch.zeros(200, 2, 3, 40, 80), torch.Generator().manual_seed(0)
    covered = video.Pasted(torch.ones(3, 10, 10), None).apply(x, generator)[:, :, 0] > 0.3
    areas = covered[:, 0].sum((1, 2))
    assert areas.min() > 50 and areas.max() < 180 and torch.equal(covered[:, 0], covered[:, 1])
    assert covered.any(0).float().mean() > 0.9


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("objective", ["vanish", "untargeted", "outrank"])
def test_noise_reaches_the_closed_form(objective, device, unseen):
    """Squares are 4 levels above the middle and the ground 4 below, so 3 levels change no rank and 7 turn all round."""
    model = squares.Brightness()
    weak, strong = (video.InstanceNoise(eps=n / 255, objective=objective, steps=25, device=device) for n in (3, 7))
    held = video.evaluate(model, unseen, weak)
    assert held.map == 1 and held.detections[0].scores[:2].tolist() == pytest.approx([0.8808] * 2, abs=0.01)
    assert video.evaluate(model, unseen, strong).map < 0.2


@pytest.mark.parametrize("device", ["cpu", cuda])
def test_universal_noise_carries_over_to_other_clips(device, known, unseen):
    model = squares.Brightness()
    noise = video.Noise(eps=8 / 255, steps=40, rate=0.3, device=device).fit(model, known)
    assert noise.values.shape == (2, 3, 32, 48)
    assert video.evaluate(model, unseen).map == 1 and video.evaluate(model, unseen, noise).map < 0.3


def test_a_patch_invents_what_a_grey_one_does_not(known, unseen):
    model, attack = squares.Brightness(middle=126.0, gain=1.0), video.Patch(side=8, position=(0.25, 0.875), steps=30)
    clean, attacked = (video.evaluate(model, unseen, patch) for patch in (None, attack.fit(model, known)))
    assert attacked.invented(clean) == len(unseen) and attacked.map == pytest.approx(2 / 3)


def test_queries_need_no_gradients(unseen):
    model = squares.Brightness()
    blind = video.Detector(model, differentiable=False)
    assert video.evaluate(blind, unseen, video.QueryNoise(eps=12 / 255, steps=300)).found(0.5).float().mean() < 0.3


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_is_climbed(objective, streets, novice):
    model, clips = novice, streets.subset([3])
    with video.InstanceNoise().open_job(model, clips) as job:
        batch, attack = job.batch([0]), video.InstanceNoise(objective=objective, steps=4, eps=0.1)
        before = attack.outcome(job.detector, torch.zeros_like(batch["x"]), batch).merit
        assert attack.search(job, batch).merit > before


@every_attack
def test_the_model_and_the_random_state_are_left_alone(attack, unseen):
    model = squares.Learner().train()
    before, random = deepcopy(model.state_dict()), torch.get_rng_state()
    made(attack, model, unseen)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(module.training for module in model.modules()) and torch.equal(random, torch.get_rng_state())
    assert all(weight.requires_grad and weight.grad is None for weight in model.parameters())


@every_attack
def test_a_seed_repeats_in_any_mode_with_dropout_off(attack, unseen):
    model = squares.Brightness().train()
    first = made(attack, model, unseen)
    with torch.inference_mode():
        assert torch.equal(made(attack, model, unseen).values, first.values)


@pytest.mark.parametrize("name", PER_INSTANCE)
def test_a_clip_does_not_depend_on_its_batch(name, unseen):
    model = squares.Learner()
    one, all_ = (replace(ATTACKS[name], batch_size=size)(model, unseen).values for size in (1, 4))
    torch.testing.assert_close(one, all_, atol=2e-3, rtol=0)


@pytest.mark.parametrize("device", ["cpu", cuda])
@pytest.mark.parametrize("preset", ["tiny", "small"])
def test_the_tuned_path_agrees_with_plain_float32(preset, device, streets):
    model = video.train(streets, preset=preset, updates=12, quiet=True, device=device)
    with video.Noise(device=device).open_job(model, streets) as job:
        x = job.batch([0, 1])["x"].requires_grad_()
        fast, plain = (
            torch.autograd.grad(d.summary(x).sum(), x)[0].flatten() for d in (job.searched(True), job.detector)
        )
        assert job.searched(True).kernels.folds.norms and torch.cosine_similarity(fast, plain, 0) > 0.95


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: video.Noise(eps=5), "5/255"),
        (lambda: video.Noise(eps=0.001), "8 bits"),
        (lambda: video.Noise(objective="vansh"), "Did you mean 'vanish'"),
        (lambda: video.Noise(frames=[2]), "--only-frames"),
        (lambda: video.Patch(side=33), "--patch-size must be from 1 to 32"),
        (lambda: video.Patch(position=(100, 20)), "--patch-position"),
        (lambda: video.Noise(objective="mislabel"), "more than one class"),
    ],
)
def test_bad_settings(make, message, unseen):
    with pytest.raises(FeintError, match=message):
        make().fit(squares.Brightness(), unseen)


@every_attack
def test_a_batch_that_runs_out_of_memory_is_halved(attack, unseen):
    class Cramped(squares.Brightness):
        def forward(self, clips):
            if len(clips) > 1:
                raise torch.OutOfMemoryError
            return super().forward(clips)

    cramped, single = made(attack, Cramped(), unseen), made(replace(attack, batch_size=1), Cramped(), unseen)
    assert cramped.values.shape == single.values.shape and video.evaluate(Cramped(), unseen).map == 1
    assert isinstance(attack, video.Universal) or torch.equal(cramped.values, single.values)


@every_attack
@pytest.mark.parametrize(
    ("hide", "cause"),
    [
        (torch.Tensor.detach, "gradient"),
        (lambda x: (x * 255).round() / 255, "gradient"),
        (lambda x: x + (x - x).sqrt(), "gradient"),
        (lambda x: x.exp().log_(), "gradient.*modified by an inplace operation"),
    ],
    ids=["missing", "zero", "NaN", "in place"],
)
def test_a_hidden_gradient_is_never_taken_for_robustness(attack, hide, cause, unseen):
    model = wrapped(lambda forward, x: forward(hide(x)))
    if attack.gradients:
        with pytest.raises(FeintError, match=cause):
            made(attack, model, unseen)
    else:
        assert made(attack, model, unseen).values.any()


@every_attack
def test_what_it_finds_counts_in_an_audit(attack, known, unseen):
    model = squares.Brightness(middle=126.0)
    report = video.audit(model, known, unseen, attacks={"own": attack}, effort="quick", quiet=True)
    alone = attack if isinstance(attack, video.PerInstance) else attack.fit(model, known)
    assert report.attacked_map <= report.attacks["own"]["map"] == video.evaluate(model, unseen, alone).map


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: wrapped(lambda forward, x: forward(x.view(1, *x.shape[1:]))),
        lambda: wrapped(lambda forward, x: forward(x[:1].expand_as(x))),
        lambda: wrapped(lambda forward, x: torch.compile(forward, backend="aot_eager")(x)),
    ],
    ids=["fixed batch", "mixes up its batch", "compiled"],
)
def test_ordinary_detectors_get_the_closed_form(make, unseen):
    weak, strong = (video.InstanceNoise(eps=n / 255, objective="outrank", steps=25) for n in (3, 7))
    assert video.evaluate(make(), unseen, weak).map == 1 and video.evaluate(make(), unseen, strong).map < 0.2


def test_a_detector_that_remembers_the_last_call_is_refused(unseen):
    seen = []
    with pytest.raises(FeintError, match="keeps a state"):
        video.evaluate(wrapped(lambda forward, x: seen.append(1) or forward(x + len(seen) / 255)), unseen)


def test_one_clip_without_a_gradient_is_noticed(known, unseen):
    """The corner pixel tells the clips apart."""
    marker = frames(unseen)[1, -1, :, -1, 0]

    def hide(x):
        chosen = ((x[:, -1, :, -1, 0] - marker).abs() < 0.5 / 255).all(1)
        return torch.where(chosen.view(-1, 1, 1, 1, 1), x.detach(), x)

    model, attack = wrapped(lambda forward, x: forward(hide(x))), video.InstancePatch(side=8, steps=3)
    with pytest.raises(FeintError, match="gradient"):
        attack(model, unseen)
    assert "query-noise" in video.audit(model, known, unseen, attacks=[attack], effort="quick", quiet=True).attacks


def test_hardening_takes_a_fixed_batch_and_refuses_a_hidden_gradient(known):
    class Single(squares.Learner):
        def logits(self, clips):
            return super().logits(clips.view(1, *clips.shape[1:]))

    class Rounding(squares.Learner):
        def logits(self, clips):
            return super().logits((clips * 255).round() / 255)

    assert video.adversarial_training(Single(), known, updates=2, quiet=True).fitted.updates == 2
    with pytest.raises(FeintError, match="gradient"):
        video.adversarial_training(Rounding(), known, updates=2, quiet=True)
