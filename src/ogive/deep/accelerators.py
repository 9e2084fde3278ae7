"""What a program that chooses its device, or seeds every device, needs to hear: there is no GPU."""

from types import SimpleNamespace


def _absent() -> SimpleNamespace:
    return SimpleNamespace(
        is_available=lambda: False,
        device_count=lambda: 0,
        manual_seed=lambda seed: None,
        manual_seed_all=lambda seed: None,
    )


accelerator, cuda = _absent(), _absent()
backends = SimpleNamespace(cudnn=_absent(), mps=_absent())
