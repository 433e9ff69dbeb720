"""ProPainter (Zhou et al., ICCV 2023), for the weights that its authors released."""

from dehoi_build.inpainting.propainter.inpainter import ProPainter

__all__ = ["ProPainter"]
