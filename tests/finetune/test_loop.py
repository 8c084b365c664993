import pytest
import torch

from ringmatch.errors import InputError
from ringmatch.finetune.loop import Schedule, train

SCHEDULE = Schedule(steps=60, batch_size=4, learning_rate=0.4, checkpoint_steps=20)
POINTS = [float(x) for x in torch.linspace(-1, 1, 9)]


def fit_line(out, schedule=SCHEDULE, die_after=None, seen=None):
    torch.manual_seed(0)
    model, seen = torch.nn.Linear(1, 1), [] if seen is None else seen

    def batch_loss(batch):
        if len(seen) == die_after:
            raise KeyboardInterrupt
        seen.append(batch)
        x = torch.tensor(batch)[:, None]
        return (model(x) - (2 * x + 1 + 0.01 * torch.randn_like(x))).square().mean()

    history = train(model, batch_loss, POINTS, schedule, out, lambda: {"bias": model.bias.item()})
    return model, history


def test_it_fits_validates_and_plots(tmp_path):
    seen = []
    model, history = fit_line(tmp_path, seen=seen)
    assert model.weight.item() == pytest.approx(2, abs=0.1)
    assert list(history.validations) == [20, 40, 60]
    assert sorted([x for batch in seen for x in batch][9:18]) == POINTS
    assert (tmp_path / "loss.png").stat().st_size > 0


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    whole, whole_history = fit_line(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path / "cut", die_after=33)
    seen = []
    resumed, history = fit_line(tmp_path / "cut", seen=seen)
    assert len(seen) == 40
    assert torch.equal(resumed.weight, whole.weight)
    assert history == whole_history


def test_another_runs_checkpoint_is_never_resumed_or_overwritten(tmp_path):
    fit_line(tmp_path)
    with pytest.raises(InputError, match="other data or settings"):
        fit_line(tmp_path, SCHEDULE.model_copy(update={"seed": 1}))
