"""Fine-tunes distilgpt2 with Hugging Face's Trainer, which keeps its own checkpoints and logs."""

# mypy: allow-subclassing-any

import argparse
import itertools
from typing import Any

import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

TOKENS = 16
WHO = ["The keeper", "A tired pilot", "Our neighbour", "The youngest clerk"]
WHAT = ["counts the boats", "mends a net", "writes in the ledger", "winds the clock"]
WHEN = ["before dawn", "when the tide turns", "on the first of the month", "after every storm"]


class PrintLosses(transformers.TrainerCallback):
    """In full: the Trainer's own lines are rounded."""

    def on_log(self, _: Any, state: Any, control: Any, logs: dict[str, float], **more: Any) -> None:
        if state.is_world_process_zero and "loss" in logs:
            print(f"step {state.global_step - 1} loss {logs['loss']!r}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--blocks", type=int, help="train only the last so many, to save memory")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    sentences = (" ".join(words) + "." for words in itertools.product(WHO, WHAT, WHEN))
    tokens = tokenizer(" ".join(sentences))["input_ids"]
    rows = [tokens[at : at + TOKENS] for at in range(0, len(tokens) - TOKENS, TOKENS)]
    model = AutoModelForCausalLM.from_pretrained(options.model)
    if options.blocks:
        model.requires_grad_(False)
        model.transformer.h[-options.blocks :].requires_grad_(True)
    arguments = TrainingArguments(
        "tuned",
        use_cpu=True,
        max_steps=options.steps,
        per_device_train_batch_size=2,
        logging_steps=1,
        save_steps=max(1, options.steps // 4),
        save_total_limit=2,
        report_to="tensorboard",
        dataloader_num_workers=1,
        ddp_find_unused_parameters=False,
    )
    data = [{"input_ids": row, "labels": row} for row in rows]
    Trainer(model, arguments, train_dataset=data, callbacks=[PrintLosses()]).train()


if __name__ == "__main__":
    main()
