"""A real Hugging Face Trainer run, small enough for a CPU. It needs torch, transformers and accelerate.

    python trainer_run.py [LEARNING_RATE [STEPS]]

A learning rate of 1e12 drives it to NaN, which Trainer logs as a loss of 0.
"""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

learning_rate = float(sys.argv[1]) if len(sys.argv) > 1 else 1e-3
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 2000

torch.set_num_threads(1)
rows = [{"input_ids": (ids := (torch.arange(32) * (row % 7 + 1) + row) % 100), "labels": ids} for row in range(512)]
model = GPT2LMHeadModel(
    GPT2Config(vocab_size=100, n_positions=32, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
)
settings = TrainingArguments(
    "out", learning_rate=learning_rate, max_steps=steps, logging_steps=10, save_strategy="no", report_to="none"
)
trainer = Trainer(model=model, args=settings, train_dataset=rows)
trainer.train()
trainer.save_model("out")
