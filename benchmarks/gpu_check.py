"""The CUDA tests, and then the victim and CARA benchmarks. It needs no network: the models' weights are random."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cara
import torch
import victim
from measure import BERT, report

from carakit.devices import gpu_fault
from carakit.planning.stand_ins import write_stand_ins

ROOT = Path(__file__).parents[1]
SIZES = {
    "BERT-base": {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072},
    "BERT-large": {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096},
}
CONTENDERS = ("carakit", "Trainer, defaults", "Trainer, length grouping")


def cuda_tests() -> tuple[bool, str]:
    files = [str(ROOT / f"tests/test_{name}.py") for name in ("cuda", "devices", "crashes")]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", "cuda or gpu", *files], capture_output=True, text=True
    )
    print(done.stdout, flush=True)
    return not done.returncode, done.stdout.strip().splitlines()[-1]


def benchmarks(sizes: dict[str, dict[str, int]], rows: int) -> list[str]:
    """In one process, since starting CUDA for each contender would take most of the time."""
    found = []
    for title, own in sizes.items():
        with tempfile.TemporaryDirectory() as folder:
            write_stand_ins(folder, [BERT], vocab_size=30522, **own)
            runs = []
            for contender in CONTENDERS:
                for count in (rows // 16, rows):  # the first warms the kernels up
                    run = victim.run(contender, "reviews", count, 32, f"{folder}/{BERT}", 0)
                runs.append({key: value for key, value in run.items() if key != "accuracy"})
        found.append(report(f"{title} with random weights and 2,000 word pieces, one epoch of {rows} reviews", runs))
    runs = [cara.run(size, 1, "reviews", rows) for size in ("small", "paper")]
    return [*found, report(f"CARA, one epoch of {rows} reviews", runs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "figures/gpu_check.md")
    parser.add_argument("--small", action="store_true", help="try the benchmarks on a tiny model, on any device")
    given, began = parser.parse_args(), time.monotonic()
    if not (given.small or torch.cuda.is_available()):
        sys.exit(f"gpu-check needs a CUDA GPU, and {gpu_fault() or 'torch finds none here'}.")
    os.environ["HF_HUB_OFFLINE"] = "1"
    passed, summary = (True, "not run") if given.small else cuda_tests()
    tables = benchmarks({"A tiny BERT": {}}, 128) if given.small else benchmarks(SIZES, 8000)
    given.out.parent.mkdir(parents=True, exist_ok=True)
    took = f"The check took {time.monotonic() - began:.0f} s, with torch {torch.__version__}."
    given.out.write_text(f"# GPU check\n\nCUDA tests: {summary}. {took}\n{''.join(tables)}", encoding="utf-8")
    print(f"Wrote {given.out}.")
    sys.exit(0 if passed else "Some CUDA tests failed.")


if __name__ == "__main__":
    main()
