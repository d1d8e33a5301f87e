import pytest
import torch
from torchvision.transforms.v2.functional import adjust_hue

from learn import augment


def test_each_face_turns_its_hue_as_torchvision_would():
    torch.manual_seed(0)
    faces, turns = torch.rand(4, 3, 8, 8), [-0.1, 0, 0.05, 0.5]
    faces[:, :, 0, 0] = 0.5
    expected = torch.stack([adjust_hue(face, turn) for face, turn in zip(faces, turns, strict=True)])
    torch.testing.assert_close(augment.shift_hue(faces, torch.tensor(turns).view(4, 1, 1, 1)), expected)


@pytest.mark.parametrize(("view", "grey"), [(augment.gentle, 0), (augment.paper, 0.2), (augment.spoil, 0)])
def test_views_differ_for_each_face_and_stay_images(view, grey):
    torch.manual_seed(0)
    faces = torch.rand(1, 3, 16, 16).expand(1000, -1, -1, -1)
    views = view(faces)
    assert views.shape == faces.shape and views.min() >= 0 and views.max() <= 1
    assert len(views.flatten(1).unique(dim=0)) > 950
    assert (views.std(1).amax((1, 2)) < 1e-6).float().mean() == pytest.approx(grey, abs=0.04)
