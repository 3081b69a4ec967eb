"""Victim training beside transformers.Trainer, on the same rows, batch size, epochs and learning rate."""

import tempfile
from typing import Any

import transformers
from datasets import Dataset, concatenate_datasets
from measure import MINILM, encoder_flops, isolated, now, parser, report

import carakit as ck
from carakit.data.rows import label_names, sample
from carakit.devices import Device
from carakit.victim.pretrained import load_classifier

BATCH = 32


def with_trainer(rows: Dataset, name: str, seed: int, tuned: bool) -> ck.Victim:
    """The usual recipe: tokenise first, and pad each batch to its longest row."""
    transformers.set_seed(seed)
    model, tokenizer = load_classifier(name, label_names(rows))
    config = ck.VictimConfig()
    # Emulated bf16 would slow the peer down and flatter the ratio, so it gets bf16 only where that is fast.
    faster = {"bf16": Device.pick().bf16, "train_sampling_strategy": "group_by_length"} if tuned else {}
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            num_train_epochs=1,
            learning_rate=config.rate_for(model.config.hidden_size),
            seed=seed,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=Device.pick().where.type == "cpu",
            **faster,
        )
        tokens = rows.map(lambda part: tokenizer(part["text"], truncation=True, max_length=128), batched=True)
        transformers.Trainer(model, arguments, train_dataset=tokens, processing_class=tokenizer).train()
    return ck.Victim(model, tokenizer, config, pairs=False, normalises=False, losses=[])


def run(contender: str, dataset: str, count: int, scored: int | None, name: str, seed: int) -> dict[str, Any]:
    data = ck.load(dataset)
    rows = sample(data.pop("train"), count)
    _, tokenizer = load_classifier(name, label_names(rows))  # nobody is timed on downloads or imports
    _ = transformers.Trainer, ck.train_victim
    began = now()
    if contender == "carakit":
        victim = ck.train_victim(rows, name, epochs=1, batch_size=BATCH, seed=seed)
    else:
        victim = with_trainer(rows, name, seed, tuned=contender != "Trainer, defaults")
    seconds = now() - began
    tokens = sum(map(len, tokenizer(rows["text"][:], truncation=True, max_length=128)["input_ids"]))
    return {
        "contender": contender,
        "seconds": seconds,
        "rows a second": len(rows) / seconds,
        "accuracy": victim.accuracy(sample(concatenate_datasets(list(data.values())), scored)),
        "flops": 3 * encoder_flops(victim.model, tokens, len(rows)),
    }


def main() -> None:
    arguments = parser(__doc__, rows=4000)
    arguments.add_argument("--model", default=MINILM, help="a BERT or a RoBERTa")
    arguments.add_argument("--seeds", type=int, default=3, help="runs of each contender")
    arguments.add_argument("--scored", type=int, help="most held-out rows to score")
    arguments.add_argument("--tuned-only", action="store_true", help="leave out the slow, default Trainer")
    given = arguments.parse_args()
    grouped = f"Trainer, length grouping, {'bf16' if Device.pick().bf16 else 'fp32'}"
    peers = [grouped] if given.tuned_only else ["Trainer, defaults", grouped]
    runs = [
        isolated(run, contender, given.dataset, given.rows, given.scored, given.model, seed)
        for seed in range(given.seeds)
        for contender in ("carakit", *peers)
    ]
    report(f"{given.model}, one epoch of {given.rows} {given.dataset} rows, {given.seeds} seeds", runs)


if __name__ == "__main__":
    main()
