"""The splits that a data set comes with: which folders and files name one, and what each is for."""

import re
from collections.abc import Iterable
from pathlib import PurePath

ROLES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def role_of(name: str) -> str | None:
    """train, val or test, for names such as `Train`, `val2017` and `night_val`."""
    roles = [ROLES[word] for word in re.findall("[a-z]+", name.casefold()) if word in ROLES]
    return roles[-1] if roles else None


def split_in(folder: PurePath) -> str:
    """The first part of a relative path that names a split, or else an empty string."""
    return next(filter(role_of, folder.parts), "")


def choose_sides(splits: Iterable[str], with_boxes: Iterable[str]) -> tuple[list[str], list[str]]:
    """The splits to train on and to test on. Validation is tested on only where no test split has boxes."""
    training = [name for name in splits if role_of(name) in ("train", None)]
    scored = [(name, role_of(name)) for name in with_boxes]
    test = [name for name, role in scored if role == "test"] or [name for name, role in scored if role == "val"]
    training = training or [name for name, role in scored if role == "val" and name not in test]
    return (training, test) if training and test else ([], [])
