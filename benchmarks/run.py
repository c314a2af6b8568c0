"""Print each speed against its peer: python benchmarks/run.py [TOPIC [TEXT IN THE CASE'S NAME]]"""

import sys
from importlib import import_module
from pathlib import Path

from harness import peak_megabytes, race


def row(case):
    ours, peer = race(case)
    memory = "" if case.self_timed else f"{peak_megabytes(case.ours):.0f}"
    target = "" if case.target is None else f"{case.target:.3g}×"
    missed = " **missed**" if case.target is not None and peer / ours < case.target else ""
    return (
        f"| {case.name} | {ours:.3g} | {memory} | {case.peer_name} | {peer:.3g} "
        f"| {peer / ours:,.2f}× | {target}{missed} |"
    )


def main(topic="", text=""):
    for path in sorted(Path(__file__).parent.glob(f"speed_{topic}*.py")):
        print(f"\n### {path.stem.removeprefix('speed_').capitalize()}\n")
        print("| Work | Seconds | Peak MB | Peer | Peer's seconds | Speed-up | Target |")
        print("|---|--:|--:|---|--:|--:|--:|")
        for case in import_module(path.stem).cases():
            if text in case.name:
                print(row(case), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
