"""Ordinary programs, written as tutorials write them, give the same numbers in both engines."""

import copy
import importlib
import itertools
import math

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from .torch_twins import agree, normal, seeded

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")


def polynomial_by_hand(torch):
    dtype, device = torch.double, torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    x = torch.linspace(-math.pi, math.pi, 200, device=device, dtype=dtype)
    a, b, c = (torch.full((), 0.1, device=device, dtype=dtype, requires_grad=True) for _ in range(3))

    class Legendre(torch.autograd.Function):
        @staticmethod
        def forward(ctx, input):
            ctx.save_for_backward(input)
            return 0.5 * (5 * input**3 - 3 * input)

        @staticmethod
        def backward(ctx, grad_output):
            (input,) = ctx.saved_tensors
            return grad_output * 1.5 * (5 * input**2 - 1)

    for _ in range(20):
        loss = (a + b * Legendre.apply(c * x) - torch.sin(x)).pow(2).sum()
        loss.backward()
        with torch.no_grad():
            a -= 1e-3 * a.grad
            b.sub_(b.grad, alpha=1e-3)
        c.data.add_(-1e-3 * c.grad.data)
        a.grad = None
        b.grad.zero_()
        c.grad.data.zero_()
    return f"y = {a.item():.6f} + {b:.6f} P3({c:.6f} x)", loss


def logistic_regression(torch):
    random = np.random.default_rng(0)
    features = random.standard_normal((60, 3))
    labels = (features[:, 0] + random.standard_normal(60) > 0).astype(int)
    X = torch.autograd.Variable(torch.from_numpy(features))
    y = torch.from_numpy(labels.astype(np.float32)).view(-1, 1).type(torch.DoubleTensor)
    model = seeded(torch, torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Sigmoid())).to("cpu")
    optimizer, losses = torch.optim.SGD(params=model.parameters(), lr=0.1), []
    for _ in range(10):
        loss = torch.nn.BCELoss()(model(X), y) + 0.01 * sum(p.abs().sum() for p in model.parameters())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    with torch.inference_mode():
        predicted = model(X).round()
        scores = (
            predicted.eq(y).sum() / float(y.shape[0]),
            accuracy_score(y, predicted),
            roc_auc_score(y, model(X)),
        )
    [weight, bias] = model.parameters()
    torch.testing.assert_close(torch.special.expit(X @ weight.T + bias), model(X))
    return scores, float(np.mean(losses)), np.exp(weight.detach()), np.array(losses), X.type(), str(X.device)


def image_classifier(torch):
    nn, F, data = torch.nn, torch.nn.functional, torch.utils.data

    class Images(data.Dataset):
        def __len__(self):
            return 10

        def __getitem__(self, index):
            return normal(torch, 1, 12, 12, seed=index), index % 3

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = nn.Conv2d(1, 4, 3), nn.Conv2d(4, 4, kernel_size=3, padding=1, bias=False)
            self.norm, self.pool, self.fc = nn.BatchNorm2d(4), nn.MaxPool2d(2, 2), nn.Linear(16, 3)
            self.apply(lambda m: m.weight.data.normal_(0, 0.02) if isinstance(m, nn.Conv2d) else None)

        def forward(self, x):
            x = self.pool(F.relu(self.conv1(x)))
            out = self.norm(self.conv2(x))
            out += x
            x = F.avg_pool2d(F.relu(out, inplace=True), 2)
            return F.log_softmax(self.fc(x.view(-1, x.size()[1:].numel())), dim=1)

    net, loader = seeded(torch, Net()), data.DataLoader(Images() + Images(), batch_size=8, num_workers=0)
    for parameter in net.conv1.parameters():
        parameter.requires_grad = False
    optimizer = torch.optim.Adam(filter(lambda p: p.requires_grad, net.parameters()), lr=0.01)
    activations, correct = [], torch.zeros(3)
    handle = net.pool.register_forward_hook(lambda module, inputs, output: activations.append(output.mean()))
    for inputs, labels in loader:
        net.zero_grad()
        F.nll_loss(net(inputs.to("cpu", non_blocking=False)), labels).backward()
        optimizer.step()
    handle.remove()
    best = copy.deepcopy(net.state_dict())
    net.load_state_dict(best)
    _, predicted = torch.max(net.eval()(inputs).data, 1)
    for label, prediction in zip(labels, predicted):
        correct[label] += (label == prediction).item()
    inputs.requires_grad = True
    net(inputs)[:, 0].sum().backward()
    return (
        dict(best),
        activations,
        correct,
        inputs.grad.sign(),
        len(loader.dataset),
        ["a", "b", "c"][labels[0]],
    )


def character_model(torch):
    F, words = torch.nn.functional, torch.tensor([[0, 1, 2], [1, 2, 3], [2, 3, 0], [3, 3, 1]])
    C, W = normal(torch, 4, 2).requires_grad_(), normal(torch, 4, 4).requires_grad_()
    counts = torch.zeros((4, 4), dtype=torch.int32)
    for first, second in zip(words[:, 0], words[:, 1]):
        counts[first, second] += 1
    P = (counts + 1).float()
    P /= P.sum(1, keepdims=True)
    for _ in range(5):
        logits = torch.tanh(C[words[:, :2]].view(-1, 4)) @ W + F.one_hot(words[:, 0], num_classes=4).double()
        probs = logits.exp() / logits.exp().sum(1, keepdim=True)
        loss = -probs[torch.arange(4), words[:, 2]].log().mean()
        for p in (C, W):
            p.grad = None
        loss.backward()
        for p in (C, W):
            p.data += -0.1 * p.grad
    top, _ = torch.topk(logits, 2)
    logits[logits < top[:, [-1]]] = -float("Inf")
    return P, C, W, F.softmax(logits, dim=-1), torch.mode(words).values


def text_classifier(torch):
    nn, rnn = torch.nn, torch.nn.utils.rnn
    parts = {"embed": nn.Embedding(9, 3, padding_idx=0), "out": nn.Linear(8, 1)}
    model = seeded(
        torch, nn.ModuleDict(parts | {"rnn": nn.LSTM(3, 4, 2, bidirectional=True, batch_first=True)})
    )

    def collate(batch):
        texts, labels = zip(*batch)
        padded = rnn.pad_sequence([torch.LongTensor(text) for text in texts], batch_first=True)
        return padded, torch.tensor(labels, dtype=torch.float64), torch.tensor([len(text) for text in texts])

    examples = [([1, 2, 3], 1), ([4], 0), ([5, 6, 7, 8], 1), ([2, 2], 0)]
    optimizer = torch.optim.RMSprop(model.parameters())
    for text, label, lengths in torch.utils.data.DataLoader(examples, batch_size=3, collate_fn=collate):
        packed = rnn.pack_padded_sequence(model["embed"](text), lengths.cpu(), True, enforce_sorted=False)
        _, (hidden, _) = model["rnn"](packed)
        logits = model["out"](torch.cat((hidden[-2, :, :], hidden[-1, :, :]), dim=1)).squeeze(1)
        optimizer.zero_grad()
        nn.BCEWithLogitsLoss()(logits, label).backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=0.25)
        optimizer.step()
    return dict(model.state_dict())


def language_model_with_a_carried_state(torch):
    nn = torch.nn
    model = nn.ModuleList([nn.Embedding(6, 4), nn.LSTM(4, 4), nn.Linear(4, 6)])
    encoder, memory, decoder = model
    decoder.weight = encoder.weight
    weight, tokens = next(seeded(torch, model).parameters()), torch.arange(24).remainder(6).view(2, -1).t()
    hidden = (weight.new_zeros(1, 2, 4), weight.new(1, 2, 4).zero_())
    for i in range(0, 9, 3):
        hidden = tuple(h.detach() for h in hidden)
        output, hidden = memory(encoder(tokens[i : i + 3]), hidden)
        model.zero_grad()
        nn.CrossEntropyLoss()(decoder(output).view(-1, 6), tokens[i + 1 : i + 4].reshape(-1)).backward()
        for p in model.parameters():
            p.data.add_(p.grad, alpha=-0.5)
    return dict(model.state_dict()), hidden


def attention_from_scratch(torch):
    nn, F, (B, T, C) = torch.nn, torch.nn.functional, (2, 5, 8)
    qkv, norm, project = seeded(torch, nn.ModuleList([nn.Linear(C, 3 * C), nn.LayerNorm(C), nn.Linear(C, C)]))
    codes, position = torch.zeros(T, C, dtype=torch.double), torch.arange(T).unsqueeze(1).double()
    rates = torch.exp(torch.arange(0, C, 2).double() * (-math.log(10000.0) / C))
    codes[:, 0::2], codes[:, 1::2] = torch.sin(position * rates), torch.cos(position * rates)
    x = normal(torch, B, T, C) + codes
    q, k, v = (part.view(B, T, 2, C // 2).transpose(1, 2) for part in qkv(norm(x)).split(C, dim=2))
    scores = (q @ k.transpose(-2, -1)).masked_fill(torch.tril(torch.ones(T, T)) == 0, float("-inf"))
    out = x + F.gelu(project((F.softmax(scores, dim=-1) @ v).transpose(1, 2).contiguous().view(B, T, C)))
    out.square().mean().backward()
    return out, qkv.weight.grad, norm.bias.grad


def gradient_penalty_and_physics(torch):
    nn = torch.nn
    critic = seeded(
        torch, nn.Sequential(nn.Linear(2, 5), nn.LeakyReLU(0.2, True), nn.Linear(5, 1), nn.Tanh())
    )
    x = normal(torch, 6, 2).requires_grad_(True)
    u = critic(x)
    (slope,) = torch.autograd.grad(
        outputs=u, inputs=x, grad_outputs=torch.ones(u.size()).to(u), create_graph=True
    )
    second_derivative = torch.autograd.grad(slope[:, 0].sum(), x, create_graph=True)[0][:, 0:1]
    (((slope.norm(2, dim=1) - 1) ** 2).mean() + torch.mean((second_derivative + u) ** 2)).backward()
    for p in critic.parameters():
        p.data.clamp_(-0.1, 0.1)
    return [(p, p.grad) for p in critic.parameters()]


def newtons_method(torch):
    X, w = normal(torch, 30, 3), torch.zeros(3, dtype=torch.float64)
    y = (normal(torch, 30, seed=2) > X[:, 0]).to(X.dtype)

    def loss(w):
        p = torch.sigmoid(X.mv(w)).clamp(1e-9, 1 - 1e-9)
        return -(y * torch.log(p) + (1 - y) * torch.log(1 - p)).sum()

    for _ in range(5):
        curvature = torch.autograd.functional.hessian(loss, w)
        w = w - torch.linalg.solve(curvature, torch.autograd.functional.jacobian(loss, w))
    return w, torch.linalg.inv(curvature).diag().sqrt(), torch.inner(w, w), X[0].clone().unsqueeze_(0).t_()


def calibrate_temperature(torch):
    logits = normal(torch, 50, 4)
    labels = (logits + normal(torch, 50, 4, seed=3)).argmax(1)
    temperature = torch.nn.Parameter(torch.ones(1, dtype=torch.float64) * 1.5)
    optimizer = torch.optim.LBFGS([temperature], lr=0.01, max_iter=50)

    def compute_loss():
        optimizer.zero_grad()
        loss = torch.nn.CrossEntropyLoss()(logits / temperature.unsqueeze(1).expand(50, 4), labels)
        loss.backward()
        return loss

    return optimizer.step(compute_loss), temperature


def train_transformer_subclass(torch):
    nn = torch.nn

    class LanguageModel(nn.Transformer):
        def __init__(self):
            super().__init__(d_model=8, nhead=2, dim_feedforward=16, num_encoder_layers=2, dropout=0.0)
            self.embedding, self.decoder = nn.Embedding(11, 8), nn.Linear(8, 11)

        def forward(self, source):
            mask = torch.log(torch.tril(torch.ones(len(source), len(source), dtype=torch.float64)))
            return self.decoder(self.encoder(self.embedding(source) * math.sqrt(8), mask=mask))

    model, tokens = (
        seeded(torch, LanguageModel()),
        torch.arange(52).remainder(11).view(4, -1).t().contiguous(),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for start in (0, 6):
        optimizer.zero_grad()
        logits = model(tokens[start : start + 6])
        nn.CrossEntropyLoss()(logits.view(-1, 11), tokens[start + 1 : start + 7].view(-1)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return dict(model.state_dict())


def train_sparse_embedding_bag(torch):
    nn, random = torch.nn, np.random.default_rng(0)
    Subset = importlib.import_module(f"{torch.__name__}.utils.data.dataset").Subset
    examples = [(index % 4, random.integers(20, size=index % 5)) for index in range(24)]

    def collate_batch(batch):
        labels, texts = zip(*batch)
        offsets = torch.tensor([0, *itertools.accumulate(map(len, texts))][:-1])
        return torch.tensor(labels), torch.cat([torch.tensor(text) for text in texts]), offsets

    loader = torch.utils.data.DataLoader(Subset(examples, range(20)), batch_size=4, collate_fn=collate_batch)
    states = []
    for algorithm, has_momentum in ((torch.optim.SGD, True), (torch.optim.Adagrad, False)):
        model = seeded(torch, nn.ModuleList([nn.EmbeddingBag(20, 6, sparse=True), nn.Linear(6, 4)]))
        optimizer = algorithm(model.parameters())
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 0.5, len(loader), cycle_momentum=has_momentum
        )
        for labels, text, offsets in loader:
            optimizer.zero_grad()
            nn.CrossEntropyLoss()(model[1](model[0](text, offsets)), labels).backward()
            optimizer.step()
            scheduler.step()
        states.append(dict(model.state_dict()))
    return states


@pytest.mark.parametrize(
    "program",
    [
        polynomial_by_hand,
        logistic_regression,
        image_classifier,
        character_model,
        text_classifier,
        language_model_with_a_carried_state,
        attention_from_scratch,
        gradient_penalty_and_physics,
        newtons_method,
        calibrate_temperature,
        train_transformer_subclass,
        train_sparse_embedding_bag,
    ],
)
def test_program(program):
    agree(program, 1e-7)
