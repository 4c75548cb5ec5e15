"""Clones the reactor's MPC from a dataset, and compares the clone with its teacher.

python examples/clone.py FOLDER
"""

import sys

import torch
from torch import nn

import simhitch

EPOCHS = 150


def fit(dataset) -> nn.Module:
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Linear(3, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2)
    )
    optimizer = torch.optim.Adam(network.parameters(), 5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    batches = torch.utils.data.DataLoader(dataset.to_torch(normalize=True), 128, shuffle=True)
    for _ in range(EPOCHS):
        for batch in batches:
            optimizer.zero_grad()
            nn.functional.smooth_l1_loss(
                network(batch["observations"]), batch["actions"], beta=0.02
            ).backward()
            optimizer.step()
        schedule.step()
    return network


def main(folder: str):
    # The plant settles within 20 steps, so many short episodes teach more than a few long ones.
    dataset = simhitch.record("reactor", "mpc", folder, episodes=80, horizon=20)
    network = fit(dataset)

    @torch.no_grad()
    def predict(observations):
        return network(torch.from_numpy(observations)).numpy()

    controllers = {"clone": dataset.controller(predict, normalize=True), "mpc": "mpc", "pid": "pid"}
    return simhitch.compare("reactor", controllers, episodes=20, horizon=40, seed=1)


if __name__ == "__main__":
    print(main(sys.argv[1]))
