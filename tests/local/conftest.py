import gc

import pytest


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests.support.tiny import Tiny

    return Tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def child():
    from tests.support.tiny import Child

    # The child collects garbage after each training. Here that would search all of the session.
    gc.freeze()
    yield Child()
    gc.unfreeze()


@pytest.fixture
def passes(monkeypatch):
    """The shape of the input of each forward pass, from when the list is cleared."""
    from transformers import LlamaModel

    shapes, forward = [], LlamaModel.forward

    def counted(self, input_ids, **rest):
        shapes.append(tuple(input_ids.shape))
        return forward(self, input_ids=input_ids, **rest)

    monkeypatch.setattr(LlamaModel, "forward", counted)
    return shapes
