"""The way that VCL-PL's authors train: PIL views of each face, float32, and a loop over the heads."""

import os

import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms

VIEW = transforms.Compose(
    [
        transforms.RandomResizedCrop(128, scale=(0.2, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
        transforms.RandomGrayscale(0.2),
        transforms.ToTensor(),
    ]
)


class Views(Dataset):
    def __init__(self, crops, labels, count):
        self.crops, self.labels, self.count = [Image.fromarray(crop) for crop in crops], labels, count

    def __len__(self):
        return len(self.crops)

    def __getitem__(self, row):
        return [VIEW(self.crops[row]) for _ in range(self.count)], self.labels[row]


def _stepper(modules, loss, views, batch_size, device):
    """With a GPU, the spare cores make the views ahead of time."""
    optimiser = torch.optim.SGD(nn.ModuleList(modules).to(device).train().parameters(), 1e-3, 0.9, weight_decay=1e-5)
    workers = min(8, os.cpu_count()) if device.type == "cuda" else 0
    sampler = RandomSampler(views, num_samples=10**6)
    batches = iter(DataLoader(views, batch_size, sampler=sampler, num_workers=workers, pin_memory=bool(workers)))

    def step():
        faces, labels = next(batches)
        optimiser.zero_grad()
        (value := loss(torch.cat([view.to(device) for view in faces]), labels.to(device))).backward()
        optimiser.step()
        return value.item()

    return step


def vcl_step(backbone, crops, labels, batch_size, device):
    heads = nn.ModuleList(
        nn.Sequential(nn.Linear(backbone.channels, 64), nn.ReLU(), nn.Linear(64, 256)) for _ in labels.T
    )
    classes = nn.ModuleList(nn.Linear(128, 2, bias=False) for _ in labels.T)

    def loss(faces, labels):
        features, total = backbone(faces)[:, 0], 0
        for head, own_classes, own in zip(heads, classes, labels.repeat(2, 1).long().T, strict=True):
            mean, log_variance = head(features).chunk(2, dim=1)
            points = mean + (log_variance / 2).exp() * torch.randn_like(mean)
            cosines = F.linear(F.normalize(points), F.normalize(own_classes.weight))
            (first, second), (spread, other) = mean.chunk(2), log_variance.chunk(2)
            total += F.cross_entropy(64 * (cosines - 0.35 * F.one_hot(own, 2)), own)
            total += ((spread.exp() + (first - second) ** 2) / other.exp() - 1 + other - spread).mean() / 2
            total += (log_variance.exp() + mean**2 - 1 - log_variance).mean() / 2
        return total / len(heads)

    return _stepper([backbone, heads, classes], loss, Views(crops, labels, 2), batch_size, device)


def tuning_step(backbone, crops, labels, batch_size, device):
    readout = nn.Linear(backbone.channels, labels.shape[1])

    def loss(faces, labels):
        return F.binary_cross_entropy_with_logits(readout(backbone(faces)[:, 0]), labels)

    return _stepper([backbone, readout], loss, Views(crops, labels, 1), batch_size, device)
