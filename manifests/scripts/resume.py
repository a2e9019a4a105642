"""A plain torch script that survives a reclaim. It knows nothing of Ray.

devkit submit --queue team-a --code manifests/scripts --expect 'train/loss < 0.01' -- python resume.py
"""

import json
import os
import time
from pathlib import Path

import torch

STEPS, SAVE_EVERY = 30, 5

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
inputs = torch.randn(256, 8, device=device)
targets = inputs @ torch.randn(8, 1, device=device)
model = torch.nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

checkpoint = Path(os.environ["DEVKIT_CHECKPOINT_DIR"], "latest.pt")  # the same folder in every attempt
done = 0
if checkpoint.exists():
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]
    print(f"Resuming after step {done}")

for step in range(done + 1, STEPS + 1):
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(json.dumps({"step": step, "train/loss": loss.item()}))
    if step % SAVE_EVERY == 0:  # write, then rename: an eviction must never find half a checkpoint
        draft = checkpoint.with_suffix(".draft")
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, draft)
        draft.replace(checkpoint)
    time.sleep(0.3)  # long enough to be reclaimed
