import pytest
import torch
import torch.nn.functional as F

from carakit.cara.softmax import Likelihood


@pytest.mark.parametrize(("kind", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_the_likelihood_and_its_gradient_are_those_of_cross_entropy(kind, tolerance):
    draws = torch.Generator().manual_seed(0)
    scores, targets = 2 * torch.randn(40, 3000, generator=draws), torch.randint(3000, (40,), generator=draws)
    scores[0, targets[0]] = 18  # all but certain
    weights = torch.rand(40, generator=draws)
    ours, theirs = (scores.to(kind).to(each, copy=True).requires_grad_() for each in (kind, torch.float64))
    found, expected = Likelihood.apply(ours, targets), -F.cross_entropy(theirs, targets, reduction="none")
    (weights * found).sum().backward()
    (weights * expected).sum().backward()
    torch.testing.assert_close(found.double(), expected, atol=tolerance, rtol=0)
    torch.testing.assert_close(ours.grad.double(), theirs.grad, atol=0, rtol=tolerance)


def test_a_word_too_unlikely_for_a_float_is_still_learnt():
    scores = torch.tensor([[0.0, -500.0]], requires_grad=True)
    found = Likelihood.apply(scores, torch.tensor([1]))
    found.sum().backward()
    assert found.isfinite().all()
    assert scores.grad.tolist() == [[-1, 1]]
