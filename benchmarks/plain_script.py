"""The peer of a whole run: what one would write by hand to save four 7-panel figures."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from PIL import Image
from torchvision import transforms

load = transforms.Compose([transforms.Resize(64), transforms.CenterCrop(64), transforms.ToTensor()])
alpha_bar = torch.cat([torch.ones(1), torch.cumprod(1 - torch.linspace(1e-4, 0.02, 1000), 0)])
for path in sorted((Path(__file__).parents[1] / "diffusion_core/data/photos").glob("*.jpg"))[:4]:
    x0 = load(Image.open(path).convert("RGB")) * 2 - 1
    noise = torch.randn_like(x0)
    figure, axes = plt.subplots(1, 7, figsize=(14, 2.5))
    for panel, t in zip(axes, (0, 25, 100, 250, 500, 750, 1000), strict=True):
        x = alpha_bar[t].sqrt() * x0 + (1 - alpha_bar[t]).sqrt() * noise
        panel.imshow((x.permute(1, 2, 0) / 2 + 0.5).clamp(0, 1).numpy())
        panel.set_title(f"t = {t}")
        panel.axis("off")
    figure.tight_layout()
    figure.savefig(Path(sys.argv[1]) / f"{path.stem}.png")
    plt.close(figure)
