"""Transformers, embedding bags and long recurrent sequences, against PyTorch."""

import pytest

from .torch_twins import ENGINES, agree, normal, seeded, with_gradients

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("norm_first", [False, True])
def test_transformer_with_every_mask(batch_first, norm_first):
    def program(torch):
        options = {"batch_first": batch_first, "norm_first": norm_first, "bias": not norm_first}
        model = seeded(torch, torch.nn.Transformer(8, 2, 2, 2, 6, 0.0, **options))
        shapes = [(2, length, 8) if batch_first else (length, 2, 8) for length in (4, 3)]
        source, target = (normal(torch, *shape, seed=i).requires_grad_() for i, shape in enumerate(shapes))
        source_padding = torch.arange(4) >= torch.tensor([[4], [2]])
        output = model(
            source,
            target,
            src_mask=normal(torch, 4, 4),
            tgt_mask=model.generate_square_subsequent_mask(3, dtype=torch.float64),
            memory_mask=torch.ones(3, 4).triu(2).bool(),
            src_key_padding_mask=source_padding,
            tgt_key_padding_mask=torch.arange(3) >= torch.tensor([[2], [3]]),
            memory_key_padding_mask=source_padding,
            tgt_is_causal=True,
        )
        return with_gradients(torch, output, [source, target, *model.parameters()]), dict(model.state_dict())

    agree(program)


def test_causal_language_model_trains_identically():
    def program(torch):
        nn = torch.nn
        layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
        encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        embedding, _, head = model = seeded(
            torch, nn.ModuleList([nn.Embedding(5, 8), encoder, nn.Linear(8, 5)])
        )
        tokens = torch.arange(21).view(3, 7) ** 2 % 5
        mask = nn.Transformer.generate_square_subsequent_mask(6).double()
        optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
        schedule, losses = (
            torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.2, epochs=2, steps_per_epoch=5),
            [],
        )
        for _ in range(10):
            logits = head(encoder(embedding(tokens[:, :-1]), mask, is_causal=True))
            losses.append(nn.functional.cross_entropy(logits.transpose(1, 2), tokens[:, 1:]))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
            schedule.step()
        return losses

    agree(program)


@pytest.mark.parametrize("torch", ENGINES)
def test_is_causal_without_mask_is_refused(torch):
    with pytest.raises(RuntimeError, match="attn_mask"):
        torch.nn.TransformerEncoderLayer(4, 2, 4)(torch.zeros(3, 2, 4), is_causal=True)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding_idx", [None, 2])
@pytest.mark.parametrize("offsets", [None, [0, 0, 3, 4, 4], [0, 3, 4, 8]])
def test_embedding_bag(mode, padding_idx, offsets):
    def program(torch):
        options = {"mode": mode, "padding_idx": padding_idx, "include_last_offset": offsets == [0, 3, 4, 8]}
        layer = seeded(torch, torch.nn.EmbeddingBag(6, 3, **options))
        indices = torch.tensor([1, 1, 4, 2, 5, 2, 0, 3]).view((-1,) if offsets else (2, 4))
        weights = [normal(torch, *indices.shape).requires_grad_()] if mode == "sum" else []
        output = layer(indices, offsets and torch.tensor(offsets), *weights)
        return with_gradients(torch, output, [layer.weight, *weights])

    agree(program)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_sequence_longer_than_one_cache_block(kind):
    def program(torch):
        layer = seeded(torch, getattr(torch.nn, kind)(5, 24, bidirectional=True))
        x = normal(torch, 23, 40, 5).requires_grad_()
        return with_gradients(torch, layer(x)[0], [x, *layer.parameters()])

    agree(program)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_second_derivative_of_fused_sequence(kind):
    def program(torch):
        layer, x = seeded(torch, getattr(torch.nn, kind)(3, 4)), normal(torch, 5, 2, 3).requires_grad_()
        inputs = [x, *layer.parameters()]
        return with_gradients(
            torch, torch.autograd.grad(layer(x)[0].pow(2).sum(), inputs, create_graph=True), inputs
        )

    agree(program)
