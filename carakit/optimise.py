"""The optimiser step that CARA and the victim share."""

import torch


def clipped_step(optimiser: torch.optim.Optimizer, limit: float, reuse: bool = False) -> None:
    """Clip the gradients' joint norm to `limit`, step, and drop the gradients. The host never waits.

    With `reuse` they are zeroed in place, which is the same only if every step reaches every weight.
    """
    weights = [p for group in optimiser.param_groups for p in group["params"] if p.grad is not None]
    gradients = [p.grad.reshape(-1) for p in weights]
    if gradients[0].is_cpu:
        # A dot product runs on every core and at the speed of memory, which torch's norm does not.
        norm = torch.stack([gradient @ gradient for gradient in gradients]).sum().sqrt()
    else:
        norm = torch.nn.utils.get_total_norm(gradients)
    if optimiser.defaults.get("fused"):
        # Fused optimisers divide by `grad_scale` as they read the gradients, which saves a pass.
        optimiser.grad_scale = (norm / limit).clamp(min=1)  # type: ignore[attr-defined]
    else:
        torch.nn.utils.clip_grads_with_norm_(weights, limit, norm)
    optimiser.step()
    optimiser.zero_grad(set_to_none=not reuse)
