"""Checks of the Triton kernel that need a process each."""

import sys

import torch


def awkward_cases():
    """Boxes [B, M, 4], rows, columns and the patch size."""
    generator = torch.Generator().manual_seed(0)
    for clips, count, rows, columns, patch in [
        (1, 1, 1, 1, 14),
        (3, 5, 7, 3, 5),
        (2, 8, 16, 16, 14),
        (2, 3, 17, 19, 16),
        (2, 0, 4, 4, 8),
    ]:
        side = max(rows, columns) * patch
        boxes = (torch.rand(clips, count, 4, generator=generator) * 1.4 - 0.2) * side
        yield boxes, rows, columns, patch
        # Corners on half patches cover many of them by exactly 50%.
        yield (boxes / (patch / 2)).round() * (patch / 2), rows, columns, patch
    nan, inf = float("nan"), float("inf")
    edges = [[0, 0, 7, 14], [0, 7, 28, 21], [0, 0, 7.001, 14], [nan, 0, 28, 28], [28, 28, 0, 0]]
    yield torch.tensor([*edges, [-inf, -inf, inf, inf]])[:, None], 2, 2, 14


def interpreted():
    from hoi_mask import kernel, tubelets

    covered = 0
    for case in awkward_cases():
        expected = tubelets.covered_patches(*case)
        assert torch.equal(kernel.covered_patches(*case), expected), case
        covered += int(expected.sum())
    assert covered > 100


def compiled():
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from hoi_mask.kernel import BLOCK, covered_patches_kernel

    types = ("*fp32", "*i1", "i32", "i32", "i32", "fp32", "constexpr")
    signature = dict(zip(covered_patches_kernel.arg_names, types, strict=True))
    source = ASTSource(covered_patches_kernel, signature, constexprs={"BLOCK": BLOCK})
    for architecture in (80, 90):
        built = triton.compile(source, target=GPUTarget("cuda", architecture, 32))
        assert built.asm["cubin"] and f"sm_{architecture}" in built.asm["ptx"]


if __name__ == "__main__":
    {"interpreted": interpreted, "compiled": compiled}[sys.argv[1]]()
    print(f"{sys.argv[1]}: passed")
