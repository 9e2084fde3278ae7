"""Modules, optimisers, schedules and loaders, against PyTorch."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest

from .torch_twins import ENGINES, agree, normal, seeded, with_gradients

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

FLAT, SIGNAL, IMAGE = (5, 4), (3, 4, 7), (3, 4, 7, 6)
ACTIVATIONS = (
    "ReLU ReLU6 LeakyReLU Hardtanh ELU SELU GELU SiLU Mish Softplus Sigmoid LogSigmoid Tanh Softsign PReLU"
)
LAYERS = [
    *((f"{name}()", FLAT) for name in ACTIVATIONS.split()),
    *(
        (source, FLAT)
        for source in ("Softmax(1)", "LogSoftmax(dim=0)", "Identity(3)", "Dropout(0)", "PReLU(4)")
    ),
    ("Linear(4, 3)", FLAT),
    ("Linear(7, 1, bias=False)", SIGNAL),
    ("Sequential(Linear(4, 6), ReLU(inplace=True), Unflatten(1, (2, 3)), Flatten(), Linear(6, 2))", FLAT),
    (
        "Sequential(OrderedDict(a=Linear(4, 4), b=Sequential(BatchNorm1d(4), Tanh()), c=Linear(4, 1)))[:2]",
        FLAT,
    ),
    ("LayerNorm(7)", SIGNAL),
    ("LayerNorm((7, 6), bias=False)", IMAGE),
    ("LayerNorm(4, elementwise_affine=False)", FLAT),
    ("GroupNorm(2, 4)", IMAGE),
    ("BatchNorm1d(4)", FLAT),
    ("BatchNorm1d(4, momentum=None, affine=False)", SIGNAL),
    ("BatchNorm2d(4, eps=0.1, momentum=0.3)", IMAGE),
    ("BatchNorm2d(4, track_running_stats=False)", IMAGE),
    ("Conv1d(4, 2, 3, padding='same', dilation=2)", SIGNAL),
    ("Conv1d(4, 2, 3, 2, 1, padding_mode='circular')", SIGNAL),
    ("Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), groups=2)", IMAGE),
    ("Conv2d(4, 2, 4, padding='same', bias=False, padding_mode='reflect')", IMAGE),
    ("Conv2d(4, 2, 3, padding=(1, 2), padding_mode='replicate')", IMAGE),
    ("Conv2d(3, 2, 1, padding='valid')", SIGNAL),
    ("ConvTranspose2d(4, 6, 4, 2, 1)", IMAGE),
    ("ConvTranspose2d(4, 2, 3, 1, 0, 1, groups=2, dilation=2)", IMAGE),
    *((source, IMAGE) for source in ("MaxPool2d(2)", "AvgPool2d((2, 3))", "AdaptiveAvgPool2d((None, 4))")),
    *((source, SIGNAL) for source in ("MaxPool1d(3, 2)", "AvgPool1d(2)", "AdaptiveMaxPool1d(2)")),
    *((source, IMAGE) for source in ("AdaptiveMaxPool2d((3, 4))", "Flatten(2)")),
    *((f"{kind}Cell(4, 3, bias={bias})", FLAT) for kind in ("RNN", "GRU", "LSTM") for bias in (True, False)),
    ("RNNCell(4, 3, nonlinearity='relu')", (4,)),
    ("RNN(7, 3, 2, 'relu')", SIGNAL),
    ("TransformerEncoderLayer(4, 2, 5, 0.0, 'gelu', norm_first=True, bias=False)", FLAT),
    ("TransformerEncoder(TransformerEncoderLayer(7, 1, 5, 0.0, batch_first=True), 2, LayerNorm(7))", SIGNAL),
]


def built(engine, source):
    return seeded(engine, eval(source, vars(engine.nn) | {"OrderedDict": OrderedDict, "torch": engine}))


@pytest.mark.parametrize(("source", "shape"), LAYERS)
def test_layer_in_training_and_evaluation(source, shape):
    def program(torch):
        layer, results = built(torch, source), []
        for seed, training in enumerate((True, True, False)):
            x = normal(torch, *shape, seed=seed).requires_grad_()
            results.append(with_gradients(torch, layer.train(training)(x), [x, *layer.parameters()]))
        return results, dict(layer.state_dict())

    agree(program)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("mask_shape", [(3, 3), (6, 3, 3)])
def test_masked_attention(batch_first, mask_shape):
    def program(torch):
        layer = built(torch, f"MultiheadAttention(4, 2, batch_first={batch_first})")
        query, key = (normal(torch, 3, 3, 4, seed=seed).requires_grad_() for seed in (1, 2))
        padding, mask = torch.ones(3, 3).triu(1).bool(), (normal(torch, *mask_shape) > 0).triu(1)
        outputs = layer(query, key, key * 2, padding, attn_mask=mask, average_attn_weights=batch_first)
        return with_gradients(torch, outputs, [query, key, *layer.parameters()])

    agree(program)


@pytest.mark.parametrize("seed", range(40))
def test_random_pooling_and_convolution(seed):
    def program(torch):
        random, F = np.random.default_rng(seed), torch.nn.functional
        kernel, stride, dilation = (random.integers(1, top, 2).tolist() for top in (5, 4, 3))
        padding, ceil, counted = (
            [int(random.integers(k // 2 + 1)) for k in kernel],
            seed % 2 == 0,
            seed % 3 == 0,
        )
        x = (
            normal(torch, 2, 3, *random.integers(7, 11, 2).tolist()).mul(2).round().requires_grad_()
        )  # Many ties.
        w = normal(torch, 3, 3, *kernel).requires_grad_()
        outputs = [
            F.max_pool2d(x, kernel, stride, padding, dilation, ceil_mode=ceil),
            F.avg_pool2d(x, kernel, stride, padding, ceil, counted),
            F.conv2d(x, w, None, stride, padding, dilation),
            F.conv_transpose2d(x, w, None, stride, padding, dilation=dilation),
        ]
        return with_gradients(torch, [out.view(2, -1) for out in outputs], [x, w])

    agree(program)


@pytest.mark.parametrize("form", ["batch", "single", "packed", "started"])
@pytest.mark.parametrize(
    "options", ["", "2, batch_first=True", "bias=False", "num_layers=2, bidirectional=True", "2, dropout=1.0"]
)
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers(kind, options, form):
    def program(torch):
        layer, rnn = built(torch, f"{kind}(3, 2, {options})"), torch.nn.utils.rnn
        x = normal(torch, 4, 4, 3).requires_grad_()
        h = normal(torch, layer.num_layers * (1 + layer.bidirectional), 4, 2).requires_grad_()
        start = (h, h * 2) if kind == "LSTM" else h
        if form == "packed":
            output, state = layer(rnn.pack_padded_sequence(x, [2, 4, 1, 3], layer.batch_first, False), start)
            output, lengths = rnn.pad_packed_sequence(output, layer.batch_first, -1.0, 5)
            assert lengths.tolist() == [2, 4, 1, 3]
        else:
            output, state = layer(x[0] if form == "single" else x, start if form == "started" else None)
        outputs = [output, *(state if kind == "LSTM" else [state])]
        return with_gradients(torch, outputs, [x, h, *layer.parameters()]), dict(layer.state_dict())

    agree(program)


@pytest.mark.parametrize(
    "source",
    [
        "BCELoss(torch.arange(4.0), reduction='sum')",
        "BCEWithLogitsLoss(pos_weight=torch.arange(4.0))",
        "CrossEntropyLoss(torch.arange(4.0), label_smoothing=0.1)",
        "NLLLoss(torch.arange(4.0), ignore_index=2)",
        "MSELoss(reduction='none')",
        "L1Loss()",
        "HuberLoss(delta=0.2)",
        "SmoothL1Loss(beta=0.2)",
        "KLDivLoss(reduction='batchmean')",
    ],
)
def test_losses(source):
    def program(torch):
        loss, x = built(torch, source), normal(torch, 5, 4).sigmoid().requires_grad_()
        target = normal(torch, 5, 4, seed=2).sigmoid()
        return with_gradients(
            torch, loss(x, target.argmax(1) if "NLL" in source else target), [x]
        ), loss.state_dict()

    agree(program)


@pytest.mark.parametrize(
    "source",
    [
        "Linear(300, 200)",
        "Conv2d(20, 60, 3, groups=2)",
        "ConvTranspose2d(20, 60, 3)",
        "LSTM(50, 100)",
        "Embedding(300, 50, padding_idx=0)",
        *(
            f"init.{name}_(torch.empty(300, 20, 3))"
            for name in ("xavier_uniform", "xavier_normal", "orthogonal")
        ),
        "init.kaiming_uniform_(torch.empty(300, 50), mode='fan_out', nonlinearity='relu')",
        "init.kaiming_normal_(torch.empty(300, 50), 0.5)",
        "init.trunc_normal_(torch.empty(300, 50), 0.5)",
    ],
)
def test_starting_values_have_the_same_distribution(source):
    quantiles = []
    for torch in ENGINES:
        torch.manual_seed(0)
        made = eval(source, vars(torch.nn) | {"torch": torch})
        values = made if torch.is_tensor(made) else torch.nn.utils.parameters_to_vector(made.parameters())
        quantiles.append(np.quantile(values.detach().numpy(), [0.05, 0.25, 0.5, 0.75, 0.95]))
    np.testing.assert_allclose(*quantiles, atol=0.03 * np.ptp(quantiles[1]))


OPTIMISERS = [
    "SGD(groups, lr=0.1)",
    "SGD(groups, 0.1, 0.9, 0.3, 0.01)",
    "SGD(groups, lr=0.1, momentum=0.9, nesterov=True, maximize=True)",
    "Adagrad(groups)",
    "Adagrad(groups, 0.1, 0.1, 0.01, 0.5, 1e-3)",
    "RMSprop(groups)",
    "RMSprop(groups, 0.01, 0.9, 1e-4, 0.01, 0.5, True)",
    "Adam(groups)",
    "Adam(groups, 0.1, (0.8, 0.7), 1e-3, 0.01, True, maximize=True)",
    "AdamW(groups)",
    "AdamW(groups, lr=0.05, weight_decay=0.3, amsgrad=True)",
]


@pytest.mark.parametrize("source", OPTIMISERS)
def test_optimiser_trajectories(source):
    def program(torch):
        model, x = built(torch, "Sequential(Linear(4, 3), Tanh(), Linear(3, 1))"), normal(torch, 9, 4)

        def fresh():
            groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.02}]
            return eval(source, vars(torch.optim) | {"groups": groups})

        optimizer, trajectory = fresh(), []
        for step in range(24):
            optimizer.zero_grad(set_to_none=step % 2 == 0)
            (model[0] if step % 5 == 4 else model)(x).sub(
                1
            ).square().mean().backward()  # Some sit a step out.
            trajectory.append(
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.5, (2, 1, "inf")[step % 3])
            )
            torch.nn.utils.clip_grad_value_(model.parameters(), 0.9)
            optimizer.step()
            trajectory.append(torch.nn.utils.parameters_to_vector(model.parameters()))
            if step == 12:
                saved, optimizer = optimizer.state_dict(), fresh()
                optimizer.load_state_dict(saved)
        state = optimizer.state_dict()["state"].get(0, {})
        return trajectory, {name: state[name].double() for name in sorted(state)}

    agree(program)


@pytest.mark.parametrize(
    "source",
    [
        "StepLR(optimizer, 3, 0.5)",
        "MultiStepLR(optimizer, [2, 5, 5])",
        "ExponentialLR(optimizer, 0.9)",
        "LinearLR(optimizer)",
        "LinearLR(optimizer, 1.0, 0.0, 12), StepLR(optimizer, 5)",
        "CosineAnnealingLR(optimizer, 6, 0.01)",
        "LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch))",
        "ExponentialLR(optimizer, 0.9), CosineAnnealingLR(optimizer, 10), StepLR(optimizer, 4)",
        "ReduceLROnPlateau(optimizer, patience=1)",
        "ReduceLROnPlateau(optimizer, 'max', 0.5, 1, 0.1, 'abs', 2, [0.2, 0])",
    ],
)
def test_schedules(source):
    def program(torch):
        optimizer = torch.optim.SGD([{"params": torch.ones(1)}, {"params": torch.ones(1), "lr": 0.3}], lr=1.0)
        scope, rates = vars(torch.optim.lr_scheduler) | {"optimizer": optimizer}, []
        schedules = eval(f"[{source}]", scope)
        for metric in np.random.default_rng(0).standard_normal(30):
            optimizer.step()
            for schedule in schedules:
                schedule.step(*[metric] if "Plateau" in source else [])
            rates.append([schedule.get_last_lr(), [group["lr"] for group in optimizer.param_groups]])
        return rates

    agree(program, 1e-12)


def test_batches():
    Point = namedtuple("Point", "x y")

    def program(torch):
        data = torch.utils.data
        tensors = data.TensorDataset(normal(torch, 7, 2), torch.arange(7))
        mixed = [
            {"a": (i, i / 2, str(i)), "b": np.full(2, i, np.float32), "c": Point(np.int32(i), True)}
            for i in range(5)
        ]
        loaders = [
            data.DataLoader(tensors, 3),
            data.DataLoader(data.Subset(tensors, [5, 1, 2, 2, 0]), batch_size=2, drop_last=True),
            data.DataLoader(tensors, 2, sampler=[6, 0, 3], collate_fn=len),
            data.DataLoader(mixed, 2),
            data.DataLoader(tensors.tensors[0]),
        ]
        sizes = [len(part) for part in data.random_split(tensors, [0.5, 0.25, 0.25])]
        return [(len(loader), list(loader)) for loader in loaders], sizes

    agree(program)
