"""Saliency: its arithmetic against Captum, the layers that it finds, and its deletion test."""

import numpy as np
import pytest
import torch
from marked import as_dataset, fooled_network, marked_pictures
from torch import nn

from evalkit import evaluate_model
from evalkit.models.classifier import borrowed
from evalkit.models.layers import INPUT, find_layers, log_odds, read_layer
from evalkit.models.painting import OverallPainter, RegionPainter
from evalkit.models.perturbations import gaussian_blur
from evalkit.models.pixels import find_scale
from evalkit.models.saliency import Method, deletion_test


def test_log_odds_by_hand():
    logits = torch.tensor([[0.6, 0.3, 0.1], [0.6, 0.3, 0.1]]).log() + 7
    assert log_odds(logits, torch.tensor([0, 2])).exp().tolist() == pytest.approx([1.5, 1 / 9], rel=1e-5)


def test_maps_agree_with_captum():
    attr = pytest.importorskip("captum.attr")
    torch.manual_seed(0)
    module = pytest.importorskip("torchvision.models").resnet18(num_classes=4).eval()
    inputs, classes = torch.rand(3, 3, 64, 96), torch.tensor([0, 3, 1])

    def score(pictures):
        return log_odds(module(pictures), classes)

    for place, name in enumerate(["layer4", "layer3"]):
        expected = {
            "Grad-CAM": attr.LayerGradCam(score, getattr(module, name)).attribute(inputs)[:, 0],
            "Gradient × activation": attr.LayerGradientXActivation(score, getattr(module, name))
            .attribute(inputs)
            .sum(1),
        }
        with borrowed(module, "cpu") as model:
            layer = find_layers(model, inputs)[place]
            assert layer.name == name
            for formula, maps in expected.items():
                torch.testing.assert_close(Method(formula, layer).maps(model, inputs, classes), maps.detach())


@pytest.mark.parametrize(
    ("name", "options", "first", "side"),
    [
        ("test_vit", {"depth": 4, "img_size": 64}, "blocks.1", 4),
        ("swin_tiny_patch4_window7_224", {"embed_dim": 12, "depths": (1, 1), "img_size": 56}, "norm", 7),
        ("test_convnext", {}, "norm_pre", 2),
    ],
)
def test_layers_are_found_in_other_architectures(name, options, first, side):
    module = pytest.importorskip("timm").create_model(name, num_classes=3, **options)
    inputs = torch.rand(2, 3, *[options.get("img_size", 64)] * 2)
    with borrowed(module, "cpu") as model:
        layers = find_layers(model, inputs)
        activations, gradients = read_layer(model, layers[0], inputs, torch.tensor([0, 1]))
    assert layers[0].name == first and (layers[-1] is INPUT) == (name != "test_vit")
    assert activations.shape[2:] == (side, side) and gradients.abs().sum(dim=1).all()


def test_the_deletion_test_tells_a_true_map_from_a_false_one():
    pictures, target, _ = marked_pictures(40, share=1)
    inputs, classes = as_dataset(pictures, target).tensors[0][target != 1], torch.ones(40).long()[target != 1]
    true_map = torch.zeros(len(inputs), 6, 6)
    true_map[:, -1, -1] = 1
    with borrowed(fooled_network(), "cpu") as model:
        scale = find_scale(inputs, None)
        drop, random_drop = deletion_test(model, scale, inputs, classes, true_map)
        false_drop, _ = deletion_test(model, scale, inputs, classes, true_map.flip(2))
    assert drop == pytest.approx(4 * 3 * 0.85, abs=0.5)  # the corner's four cells, weighted by 3
    assert abs(random_drop.mean()) < 1 and np.abs(false_drop).max() < 0.01


class Misleading(nn.Module):
    """Answers as the fooled network does, with the gradients of one that reads the top edge."""

    def __init__(self, has_gradients=True):
        super().__init__()
        self.networks, self.has_gradients = [fooled_network().eval()], has_gradients

    def forward(self, pictures):
        decoy = pictures[:, 0, 0, :3] - pictures[:, 0, 1, :3]
        logits = self.networks[0](pictures).detach()
        return logits + decoy - decoy.detach() if self.has_gradients else logits


def test_maps_that_mark_the_wrong_place_do_not_pass():
    data = as_dataset(*marked_pictures(300, share=0.3)[:2])
    assert not evaluate_model(Misleading(), data, device="cpu").results.saliency.passed
    results = evaluate_model(Misleading(has_gradients=False), data, device="cpu").results
    assert results.saliency is None and "no gradients" in results.notes[0] and results.robustness


def test_blur_agrees_with_scipy():
    pixels = torch.rand(2, 3, 9, 14)
    expected = pytest.importorskip("scipy.ndimage").gaussian_filter(
        pixels, (0, 0, 1, 1), mode="nearest", truncate=3
    )
    assert gaussian_blur(pixels, 1).numpy() == pytest.approx(expected, abs=1e-5)


def test_a_region_is_painted_out_and_in_and_its_control_leaves_it_alone():
    clean, cells = torch.full((5, 1, 24, 24), 0.25), np.zeros((12, 12), bool)
    marked = clean.clone()
    marked[..., 4:8, 10:16], cells[2:4, 5:8] = 1, True
    painter = RegionPainter(cells, marked)
    torch.testing.assert_close(painter.paint_out(marked, control=False), clean)
    assert torch.equal(painter.paint_in(clean, control=False), marked)
    assert (painter.paint_out(marked, control=True)[..., 4:8, 10:16] == 1).all()
    assert torch.equal(painter.paint_in(clean, control=True), clean)


def test_a_tint_is_undone_and_its_control_changes_as_much_without_undoing_it():
    clean = torch.rand(50, 3, 16, 16)
    tinted = 0.8 * clean + 0.2 * torch.tensor([1.0, 0, 0]).view(3, 1, 1)
    painter = OverallPainter(tinted, clean)
    torch.testing.assert_close(painter.paint_out(tinted, control=False), clean, atol=0.01, rtol=0)
    control = painter.paint_out(tinted, control=True) - tinted
    assert control.abs().mean().item() == pytest.approx((clean - tinted).abs().mean().item(), rel=0.01)
    assert control.mean(dim=(0, 2, 3)).abs().max() < 0.005
