import pytest
import torch

from curate.errors import UserError
from learn import fit
from learn.augment import gentle
from learn.backbone import Backbone
from learn.classifier import Classifier
from learn.losses import cross_entropy
from learn.model import Model
from learn.settings import BackboneSettings, Schedule, StoppingSchedule

TINY = BackboneSettings(name="test_vit.r160_in1k", size=32, grid=2)


def trained(checkpoint, schedule, interrupt_after=None, validation=None, scale=1):
    torch.manual_seed(0)
    model = Classifier(["bright"], Backbone(TINY, pretrained=False))
    faces = torch.rand(24, 3, 32, 32) * torch.rand(24, 1, 1, 1)
    labels = (faces.mean((1, 2, 3)) > 0.25).float().unsqueeze(1)
    steps = []

    def loss(rows):
        if len(steps) == interrupt_after:
            raise KeyboardInterrupt
        steps.append(rows)
        return scale * cross_entropy(model.logits(model.backbone(gentle(faces[rows]))), labels[rows])

    def validate():
        return (
            validation(model)
            if validation
            else cross_entropy(model.eval().logits(model.backbone(faces)), labels).item()
        )

    history = fit.Trainer(model, schedule, seed=1, checkpoint=checkpoint).fit("Training", 24, loss, validate)
    return model, history, len(steps)


@pytest.mark.parametrize("optimiser", [{"optimiser": "adamw"}, {"optimiser": "sgd", "rate": 0.05, "warm_up": 0}])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch, optimiser):
    schedule = Schedule(epochs=2, batch_size=8, backbone_rate=1e-3, **optimiser)
    whole, history, _ = trained(tmp_path / "a", schedule)
    assert history.validation[-1] < 0.8 * history.validation[0] and not whole.is_frozen
    monkeypatch.setattr(fit, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "b", schedule, interrupt_after=25)
    resumed, resumed_history, steps = trained(tmp_path / "b", schedule)
    assert (steps, resumed_history) == (15, history)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_early_stopping_returns_to_the_best_epoch(tmp_path):
    seen = []

    def validation(model):
        seen.append(model.readout.weight.detach().clone())
        return [0.9, 0.5, 0.6, 0.7][len(seen) - 1]

    model, history, _ = trained(
        tmp_path / "a", StoppingSchedule(epochs=9, patience=2, batch_size=4), validation=validation
    )
    assert (len(history.training), history.best_epoch) == (3, 1)
    assert model.readout.weight.equal(seen[1]) and not model.readout.weight.equal(seen[3])


def test_a_nan_loss_stops_with_a_message(tmp_path):
    with pytest.raises(UserError, match="loss became nan"):
        trained(tmp_path / "a", Schedule(), scale=torch.nan)


def test_a_saved_model_predicts_the_same(tmp_path):
    model, *_ = trained(tmp_path / "a", Schedule(epochs=1, backbone_rate=1e-3))
    Model([model]).save(tmp_path / "model.safetensors")
    loaded = Model.load(tmp_path / "model.safetensors", torch.device("cpu"))
    faces = torch.rand(2, 3, 128, 128)
    assert loaded(faces).equal(Model([model]).eval()(faces)) and not loaded.members[0].is_frozen
