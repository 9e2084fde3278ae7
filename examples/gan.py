"""A small GAN that learns a tilted cloud of points.

The discriminator is a logistic classifier of real against generated points, on features that it learns. The
generator trains through it, and has won when the classifier can do no better than a probability of 0.5.
"""

import ogive.deep as torch
import ogive.deep.nn.functional as F
from ogive.deep import nn

BATCH, STEPS = 128, 4000


def real(count):
    return torch.randn(count, 2) @ torch.tensor([[1.0, 0.6], [0.0, 0.4]]) + torch.tensor([2.0, -1.0])


def generated(count):
    return generator(torch.randn(count, 4))


def loss_of_calling(points, label):
    scores = discriminator(points)
    return F.binary_cross_entropy_with_logits(scores, torch.full_like(scores, label))


torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(4, 32), nn.LeakyReLU(0.2), nn.Linear(32, 2))
discriminator = nn.Sequential(nn.Linear(2, 64), nn.LeakyReLU(0.2), nn.Linear(64, 1))
forger = torch.optim.Adam(generator.parameters(), lr=1e-3, betas=(0.5, 0.99))
judge = torch.optim.Adam(discriminator.parameters(), lr=4e-3, betas=(0.5, 0.99))
# At a steady rate the two would circle the solution for ever.
schedules = [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS) for optimizer in (forger, judge)]

for _ in range(STEPS):
    fakes = generated(BATCH)
    judge.zero_grad()
    (loss_of_calling(real(BATCH), 1) + loss_of_calling(fakes.detach(), 0)).backward()
    judge.step()

    forger.zero_grad()
    loss_of_calling(fakes, 1).backward()
    forger.step()
    for schedule in schedules:
        schedule.step()

with torch.no_grad():
    for name, points in {"real": real(20_000), "generated": generated(20_000)}.items():
        mean, deviation = points.mean(0), points.std(0)
        correlation = ((points - mean) / deviation).prod(1).mean()
        verdict = discriminator(points).sigmoid().mean()
        print(
            f"{name:>9}: mean {mean[0]:.2f} {mean[1]:.2f}, deviation {deviation[0]:.2f} {deviation[1]:.2f}, "
            f"correlation {correlation:.2f}, called real with probability {verdict:.2f}"
        )
