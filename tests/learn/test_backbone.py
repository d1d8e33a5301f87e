import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn import functional as F
from transformers import SiglipModel

from curate.errors import UserError
from learn.backbone import Backbone
from learn.int8 import has_int8
from learn.settings import BackboneSettings
from tests.making import tiny_siglip

TINY = {"name": "test_vit.r160_in1k", "size": 32, "grid": 2}


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_local_file_gives_timms_own_features(monkeypatch, tmp_path, bfloat16):
    monkeypatch.setattr("learn.backbone.has_fast_bfloat16", lambda device: bfloat16)
    plain, faces = timm.create_model(TINY["name"], img_size=32).eval(), torch.rand(2, 3, 32, 32)
    save_file(plain.state_dict(), file := tmp_path / "own.safetensors")
    backbone = Backbone(BackboneSettings(**TINY, file=str(file)), pretrained=True)
    expected = plain.forward_features((faces - backbone.mean) / backbone.std)
    torch.testing.assert_close(backbone(faces), expected, rtol=0, atol=0.1 if bfloat16 else 1e-4)


def test_a_siglip_cut_short_gives_transformers_own_features(tmp_path):
    settings = BackboneSettings(name="siglip", file=str(tiny_siglip(tmp_path)), size=80, grid=3, depth=1)
    backbone, faces = Backbone(settings, pretrained=True), torch.rand(2, 3, 80, 80)
    backbone.use_float32()
    plain = SiglipModel.from_pretrained(tmp_path).vision_model
    first = plain.encoder.layers[0](plain.embeddings(2 * faces - 1, interpolate_pos_encoding=True), None)
    plane = plain.post_layernorm(first).mT.unflatten(2, (5, 5))
    torch.testing.assert_close(backbone(faces)[:, 1:], F.adaptive_avg_pool2d(plane, 3).flatten(2).mT)


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", "timm/test_convnext.r160_in1k", "test_vit"])
def test_other_kinds_of_network(name):
    backbone = Backbone(BackboneSettings(name=name, size=64, grid=2), pretrained=False)
    assert backbone(torch.rand(3, 3, 128, 128)).shape == (3, 5, backbone.channels)


@pytest.mark.skipif(not has_int8(), reason="needs AVX2")
def test_8_bits_stay_near_float32_and_follow_new_weights(monkeypatch):
    monkeypatch.setattr("learn.backbone.has_fast_bfloat16", lambda device: False)
    torch.manual_seed(0)
    rounded, exact = (Backbone(BackboneSettings(**TINY, int8=int8), pretrained=False) for int8 in (True, False))
    faces = torch.rand(4, 3, 32, 32)
    assert (rounded(faces) - exact(faces)).abs().max() > 0.5
    rounded.load_state_dict(exact.state_dict())
    assert 0 < (rounded(faces) - exact(faces)).abs().max() < 0.1


def test_only_the_last_blocks_are_tuned():
    backbone = Backbone(BackboneSettings(**TINY, int8=True), pretrained=False)
    backbone.unfreeze(2)
    backbone(torch.rand(2, 3, 32, 32)).square().mean().backward()
    learning = {name.split(".")[3] for name, weight in backbone.named_parameters() if weight.grad is not None}
    assert learning == {"4", "5"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "resnet18.a1_in1"}, r'Did you mean "resnet18\.a1_in1k"'),
        ({**TINY, "file": "nowhere.safetensors"}, "does not exist"),
        ({**TINY, "file": __file__}, "holds no weights"),
        ({"name": "alexnet", "file": __file__}, "holds no weights"),
    ],
)
def test_weights_that_cannot_be_loaded_are_an_error_and_no_random_start(settings, message):
    with pytest.raises(UserError, match=message):
        Backbone(BackboneSettings(**settings), pretrained=True)


@pytest.mark.parametrize(
    ("settings", "message"), [({**TINY, "depth": 7}, "7 transformer blocks"), ({"name": "alexnet", "size": 32}, "size")]
)
def test_a_shape_that_the_network_lacks_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        Backbone(BackboneSettings(**settings), pretrained=False)


def test_a_register_is_not_taken_for_a_class_token():
    network = Backbone(BackboneSettings(name="test_vit2", size=32), pretrained=False).network
    whole, plane = network(torch.rand(2, 3, 32, 32))
    assert network.model.num_prefix_tokens == 1
    torch.testing.assert_close(whole, plane.mean((1, 2)))
