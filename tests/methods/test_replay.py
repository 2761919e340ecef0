import pytest
import torch

import sparsight as ss
from sparsight.linalg.linear_maps import Constant
from sparsight.methods.learned import wiener_net
from sparsight.methods.replay import Replay
from sparsight.physics.frames import Frames, normalise
from sparsight.physics.wiener import eigen_filter


@pytest.mark.parametrize("settings", [{"method": "wiener"}, {"core": 300}])
def test_the_rehearsal_moves_every_constant_that_a_recording_needs(settings, photograph, monkeypatch):
    spider = ss.Spider(spokes=11, shape=(64, 64))
    values = normalise(ss.simulate(spider, photograph(spider.shape), 15, seed=0), slice(None), "cpu")[0].values
    module, like, late = ss.Reconstructor(spider, device="cpu", **settings).module, Constant.like, []

    def watched(constant, other):
        late.extend([constant.array.shape] * ((other.dtype, other.device) not in constant._copies))
        return like(constant, other)

    with torch.inference_mode():
        Replay(module)._rehearse(values)
        monkeypatch.setattr(Constant, "like", watched)
        for user in (wiener_net, eigen_filter):
            monkeypatch.setattr(user, "any_or_recording", lambda truths: True)
        module(Frames(values))
    assert late == []
