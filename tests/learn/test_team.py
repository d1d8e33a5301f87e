import os

import torch
from torch import multiprocessing

from learn import team
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.fit import Trainer
from learn.losses import cross_entropy
from learn.settings import Schedule
from tests.learn.test_fit import TINY


def trained(checkpoint):
    torch.manual_seed(0)
    model = Classifier(["a", "b"], Backbone(TINY, pretrained=False))
    model.pooling.dropout.p = 0
    tokens, labels = torch.randn(32, model.backbone.tokens, model.backbone.channels), torch.rand(32, 2).round()
    trainer = Trainer(model, Schedule(epochs=1, batch_size=8, optimiser="sgd", rate=0.1), 0, checkpoint)
    trainer.fit("", 32, lambda rows: cross_entropy(model.logits(tokens[rows]), labels[rows]))
    return model.readout.weight.detach()


def member(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    with team.together():
        shares = list(team.map_in_turn(lambda item: (item, team.rank()), "abc"))
        torch.save((trained(folder / "shared"), shares), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_processes_share_each_batch_and_reach_the_weights_of_one(tmp_path):
    multiprocessing.spawn(member, (tmp_path,), nprocs=2)
    alone = trained(tmp_path / "alone")
    for weights, shares in (torch.load(tmp_path / f"{rank}.pt") for rank in range(2)):
        torch.testing.assert_close(weights, alone)
        assert shares == [("a", 0), ("b", 1), ("c", 0)] and alone.abs().max() > 0.01
