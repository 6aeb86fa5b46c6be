import pytest
import squares

from feint import video


@pytest.fixture(scope="session")
def known(tmp_path_factory):
    return squares.clips(tmp_path_factory.mktemp("known"), videos=6)


@pytest.fixture(scope="session")
def unseen(tmp_path_factory):
    return squares.clips(tmp_path_factory.mktemp("unseen"), videos=2, length=3, seed=1)


@pytest.fixture(scope="session")
def streets():
    return video.load("synthetic@0,1,2", frames=2, size=(96, 40))


@pytest.fixture(scope="session")
def novice(streets):
    return video.train(streets, updates=30, quiet=True)
