"""Modules, saving, randomness, loaders, and refusals."""

import copy
import importlib.metadata
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest

import ogive.deep as torch
import ogive.deep.nn.functional as F
from ogive.deep import nn
from ogive.deep.utils.data import DataLoader, TensorDataset, WeightedRandomSampler, random_split


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 3), nn.BatchNorm1d(3)])
        self.heads = nn.ModuleDict({"tied": self.layers[0]})
        self.scale = nn.Parameter(torch.ones(1))
        self.register_buffer("scratch", torch.zeros(1), persistent=False)

    def forward(self, x):
        return self.layers[1](self.layers[0](x)) * self.scale


def test_a_module_finds_each_parameter_once():
    net = Net()
    names = ["scale", "layers.0.weight", "layers.0.bias", "layers.1.weight", "layers.1.bias"]
    statistics = ["layers.1.running_mean", "layers.1.running_var", "layers.1.num_batches_tracked"]
    assert [name for name, _ in net.named_parameters()] == names
    assert list(net.state_dict()) == [*names, *statistics, "heads.tied.weight", "heads.tied.bias"]
    assert not any(module.training for module in net.eval().modules())
    assert "(0): Linear(in_features=2, out_features=3, bias=True)" in repr(net)
    with pytest.raises(TypeError, match="must be a Parameter"):
        net.scale = torch.ones(1)


def test_a_deep_copy_is_independent_and_keeps_ties():
    net, x = Net(), torch.randn(4, 2)
    twin = copy.deepcopy(net).double()
    (twin(x.double()) ** 3).sum().backward()
    assert twin.heads["tied"] is twin.layers[0]
    assert twin.scale.grad.dtype is torch.float64 and isinstance(twin.scale, nn.Parameter)
    assert net.scale.grad is None and net.scale.dtype is torch.float32


def test_lists_of_modules_can_be_edited():
    model = nn.Sequential(nn.Tanh(), nn.ReLU()).append(nn.Sigmoid()).insert(0, nn.Identity())
    del model[1]
    model[-1] = nn.Flatten()
    assert [(name, type(m)) for name, m in model.named_children()] == [
        ("0", nn.Identity), ("1", nn.ReLU), ("2", nn.Flatten)
    ]  # fmt: skip


def test_a_checkpoint_survives_a_file(tmp_path):
    net, x = Net(), torch.randn(4, 2)
    optimizer = torch.optim.Adam(net.parameters(), betas=(0.5, 0.6))
    (net(x) ** 3).sum().backward()
    optimizer.step()
    torch.save(
        {"net": net.state_dict(), "optimizer": optimizer.state_dict(), "best": torch.inf}, tmp_path / "a.pt"
    )
    saved, twin = torch.load(tmp_path / "a.pt", map_location="cpu", weights_only=True), Net()
    twin_optimizer = torch.optim.Adam(twin.parameters())
    twin.load_state_dict(saved["net"])
    twin_optimizer.load_state_dict(saved["optimizer"])
    for model, stepper in ((net, optimizer), (twin, twin_optimizer)):
        stepper.zero_grad()
        (model(x) ** 3).sum().backward()
        stepper.step()
    assert torch.equal(net.eval()(x), twin.eval()(x)) and saved["best"] == torch.inf


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    torch.save(torch.ones(2), tmp_path / "a.pt")
    with pytest.raises(TypeError, match="state_dict"):
        torch.save(Net(), tmp_path / "a.pt")
    assert torch.load(tmp_path / "a.pt").tolist() == [1, 1]
    assert len(list(tmp_path.iterdir())) == 1


def test_pickles_and_damaged_files_are_refused():
    good, objects = io.BytesIO(), io.BytesIO()
    torch.save([torch.arange(100.0)], good)
    np.savez(objects, structure=np.array([{}]))
    content = good.getvalue()
    flipped = content.replace(np.float32(50).tobytes(), b"1234")
    for bad in (b"", pickle.dumps({}), objects.getvalue(), content[:-30], flipped):
        with pytest.raises(RuntimeError, match="damaged"):
            torch.load(io.BytesIO(bad))


def test_a_state_that_does_not_fit_changes_nothing():
    layer = nn.Linear(2, 1)
    before = layer.weight.tolist()
    with pytest.raises(RuntimeError, match="size mismatch for bias"):
        layer.load_state_dict({"weight": torch.zeros(1, 2), "bias": torch.zeros(2)})
    with pytest.raises(RuntimeError, match="Missing key"):
        layer.load_state_dict({"weight": torch.zeros(1, 2)})
    assert layer.weight.tolist() == before
    assert layer.load_state_dict({"other": torch.zeros(1)}, strict=False) == (["weight", "bias"], ["other"])


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda n: torch.rand(n), 0.5, 12**-0.5),
        (lambda n: torch.randn(n), 0, 1),
        (lambda n: torch.normal(2.0, 3.0, (n,)), 2, 3),
        (lambda n: torch.empty(n).uniform_(-1, 1), 0, 3**-0.5),
        (lambda n: torch.randint(2, 4, (n,)), 2.5, 0.5),
        (lambda n: torch.bernoulli(torch.full((n,), 0.2)), 0.2, 0.4),
        (lambda n: torch.multinomial(torch.tensor([4.0, 1, 0]), n, True), 0.2, 0.4),
        (lambda n: torch.multinomial(torch.tensor([4.0, 1, 0]).expand(n, 3), 2)[:, 0], 0.2, 0.4),
        (lambda n: F.dropout(torch.ones(n), 0.2), 1, 0.5),
    ],
)
def test_random_draws(draw, mean, deviation):
    torch.manual_seed(1)
    first, second = draw(20_000), draw(20_000)
    torch.manual_seed(1)
    assert torch.equal(first, draw(20_000)) and not torch.equal(first, second)
    assert [first.float().mean().item(), first.float().std().item()] == pytest.approx(
        [mean, deviation], abs=deviation / 30
    )


def test_the_random_state_can_be_restored():
    state, first = torch.get_rng_state(), torch.rand(3)
    torch.set_rng_state(state)
    assert torch.equal(first, torch.rand(3))


def test_dropout_passes_the_gradient_of_what_it_kept():
    x = torch.ones(4, 5, 2, 2, requires_grad=True)
    out = nn.Dropout2d(0.5)(x)
    out.sum().backward()
    assert torch.equal(x.grad, out) and not out.var((2, 3)).any()
    assert nn.Dropout().eval()(x) is x


def test_a_shuffled_loader_gives_each_row_once_in_a_new_order():
    rows = TensorDataset(torch.arange(50), torch.arange(50) * 2)
    train, test = random_split(rows, [40, 10], torch.Generator().manual_seed(0))
    loader = DataLoader(train, batch_size=16, shuffle=True)
    epochs = [torch.cat([y - x for x, y in loader]).tolist() for _ in range(2)]
    assert len(loader) == 3 and epochs[0] != epochs[1]
    assert sorted(epochs[0] + test.indices) == list(range(50))
    assert list(WeightedRandomSampler([0, 0, 1], 3)) == [2, 2, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.ones(1, device="cuda"),
        lambda: torch.ones(1, pin_memory=True),
        lambda: torch.ones(1, dtype="float32"),
        lambda: torch.tensor(np.ones(1, complex)),
        lambda: torch.add(torch.ones(1), 1, out=torch.ones(1)),
        lambda: torch.ones(1).to(memory_format=1),
        lambda: torch.linalg.norm(torch.eye(2), 2),
        lambda: nn.Linear(1, 1).to("cuda"),
        lambda: nn.Linear(1, 1, biass=False),
        lambda: nn.Sigmoid(1),
        lambda: nn.Embedding(2, 2, scale_grad_by_freq=True),
        lambda: nn.Embedding(2, 2, None, 1.0),
        lambda: nn.LSTM(1, 2, proj_size=1),
        lambda: nn.MaxPool2d(2, return_indices=True),
        lambda: nn.MaxPool2d(2, 2, 0, 1, True),
        lambda: nn.MSELoss(size_average=False),
        lambda: nn.BCELoss(None, False),
        lambda: nn.LayerNorm(2, elementwise_affine=False, other=1),
        lambda: torch.optim.Adam([torch.ones(1)], fused=True),
        lambda: torch.optim.SGD([torch.ones(1)], lr=-1),
        lambda: DataLoader([1], num_workers=2),
    ],
)
def test_what_is_not_supported_is_refused(call):
    with pytest.raises((RuntimeError, TypeError, ValueError)):
        call()


def test_tensors_copy_arrays_unless_asked_to_share():
    array = np.zeros(2)
    torch.tensor(array).add_(1)
    torch.Tensor(array).add_(1)
    assert array.tolist() == [0, 0]
    torch.from_numpy(array).add_(1)
    assert array.tolist() == [1, 1]


def test_the_engine_needs_only_numpy():
    script = (
        "import sys, ogive.deep; print({'numba', 'scipy', 'sklearn', 'polars', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_version_is_the_package_version():
    assert torch.__version__ == importlib.metadata.version("ogive")


def test_float16_average_pooling_does_not_overflow():
    means = nn.AdaptiveAvgPool2d(1)(torch.full((2, 3, 40, 40), 100, dtype=torch.float16))
    assert means.dtype == torch.float16
    assert (means == 100).all()
