"""XOR: no line separates it, so one layer fails. A second one, on learnt features, solves it."""

import ogive.deep as torch
from ogive.deep import nn

torch.manual_seed(0)
inputs = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
targets = torch.tensor([[0.0], [1], [1], [0]])

models = {
    "one layer": nn.Linear(2, 1),
    "two layers": nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)),
}
for name, model in models.items():
    criterion, optimizer = nn.BCEWithLogitsLoss(), torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(500):
        optimizer.zero_grad()
        loss = criterion(model(inputs), targets)
        loss.backward()
        optimizer.step()
    probabilities = " ".join(f"{p:.2f}" for p in model(inputs).sigmoid().flatten())
    print(f"{name}: loss {loss:.4f}, probabilities {probabilities}")
