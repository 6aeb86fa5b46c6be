"""The choices that settle how a table is read."""

from feint.options.series import TableOptions as Options

__all__ = ["NO_LABEL", "Options", "says_unlabelled"]

NO_LABEL = "none"


def says_unlabelled(options: Options) -> bool:
    return str(options.get("label") or "").casefold() == NO_LABEL
