"""An LSTM that reads a string of letters and says whether its one "a" comes before its one "b".

Every string has both, so a logistic regression on letter counts could only guess: the answer is in the order.
"""

import ogive.deep as torch
from ogive.deep import nn

LETTERS, LENGTH = "abcdefgh", 20


def strings(count):
    """Random strings, as letter numbers, and their labels."""
    letters = torch.randint(2, len(LETTERS), (count, LENGTH))
    a, b = torch.rand(count, LENGTH).argsort(1)[:, :2].unbind(1)
    letters[torch.arange(count), a] = 0
    letters[torch.arange(count), b] = 1
    return letters, (a < b).float()


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(len(LETTERS), 8)
        self.memory = nn.LSTM(8, 24, batch_first=True)
        self.regression = nn.Linear(24, 1)

    def forward(self, letters):
        states, _ = self.memory(self.embedding(letters))
        return self.regression(states[:, -1]).squeeze(1)


torch.manual_seed(0)
model = Reader()
criterion, optimizer = nn.BCEWithLogitsLoss(), torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(1, 401):
    letters, labels = strings(64)
    optimizer.zero_grad()
    loss = criterion(model(letters), labels)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step}: training loss {loss:.4f}")

with torch.no_grad():
    letters, labels = strings(2000)
    probabilities = model(letters).sigmoid()
for row, probability in zip(letters[:4], probabilities):
    print(f"{''.join(LETTERS[i] for i in row)}: a comes first with probability {probability:.3f}")
print(f"held-out accuracy {((probabilities > 0.5) == labels).float().mean():.4f}")
