"""A small, real training loop that needs nothing but Python: it fits a gated line by gradient descent.

    python plain_loop.py [--lr 0.05] [--steps 600] [--pause 0.01] [--spoil STEP]

From the step given to --spoil, the learning rate grows until the loss is NaN.
"""

import argparse
import random
import time

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.02)
parser.add_argument("--steps", type=int, default=600)
parser.add_argument("--pause", type=float, default=0.01)
parser.add_argument("--spoil", type=int)
options = parser.parse_args()

random.seed(0)
weight, bias, alpha, lr = 0.1, 0.0, 0.5, options.lr
for step in range(1, options.steps + 1):
    batch = [(x := random.uniform(-1, 1), 2 * x + 1 + random.gauss(0, 0.3)) for _ in range(32)]
    errors = [(x, alpha * weight * x + bias - y) for x, y in batch]
    loss = sum(error * error for _, error in errors) / len(batch)
    slope = sum(2 * error * x for x, error in errors) / len(batch)
    shift = sum(2 * error for _, error in errors) / len(batch)
    if options.spoil and step >= options.spoil:
        lr *= 5
    weight, alpha, bias = weight - lr * slope * alpha, alpha - lr * slope * weight, bias - lr * shift
    if step % 10 == 0:
        print(f"step {step}/{options.steps} | loss={loss:.4g} | lr={lr:.2g} | α={alpha:.4g}", flush=True)
    time.sleep(options.pause)
