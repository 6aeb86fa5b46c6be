import pytest
import torch
import toys

from feint import series


@pytest.mark.parametrize(
    ("name", "count"), [("ifgsm", 4), ("ifgsm+sum", 24), ("ifgsm+hypercone", 32), ("pgd+sum", 30), ("sgm", 20)]
)
def test_the_grids_are_the_papers(name, count):
    assert len(series.paper_grid(name, torch.ones(1), guides=[toys.guide()])) == count


def test_an_early_step_counts_only_once_the_attack_is_efficient():
    data = toys.data()
    model, alarmed = toys.Linear(data.train.x, data.train.y), series.Custom(lambda x: x.std((1, 2)) - 10)
    weak, strong = series.IFGSM(step_size=0.001), series.IFGSM(step_size=0.1)
    distance = model.distance(data.test.x, data.test.y, "linf")
    chosen = series.select([weak, strong], model, data.test, alarmed, steps=True)
    assert chosen.attack is strong and chosen.scores.successfulness == 1 and distance.min() > 0.05
    assert series.select([weak], model, data.test, alarmed, steps=True).step is None


def test_concealment_beats_the_plain_attack_on_gunpoint():
    data = series.load("GunPoint")
    model, test = series.train("rescnn", data.train, width=16, updates=300, quiet=True), data.test[:40]

    def attack(strength):
        return series.IFGSM(step_size=0.03 * strength, steps=10)(model, data.train.x, data.train.y).adversarial

    guide = series.fit_discriminator(data.train, attack, width=16).discriminator
    plain, concealed = (
        series.select(series.paper_grid(name, torch.ones(1), guides=[guide]), model, test, guide).scores
        for name in ("ifgsm", "ifgsm+harmonic")
    )
    assert concealed.successfulness > max(0.86, plain.successfulness + 0.1)
