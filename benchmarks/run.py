"""Run the numbered workloads beside their peers, and print Markdown tables.

Exits with 1 if a row misses its target or its peer's validation error.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from measure import gemm_rates, thread_gain
from workloads import LABELLED, WORKLOADS

HERE = Path(__file__).parent


def measured(python, label, side, folder, jobs=2):
    # Without this, adelie pins itself and its workers to one core.
    environment = {**os.environ, "OMP_PROC_BIND": "false"}
    command = [python, str(HERE / "measure.py"), label, side, folder, str(jobs)]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def print_workloads(numbers, options):
    """Time those of `workloads.py`, each side in a process of its own. Return whether all are met."""
    print("| # | Workload | Peer | Peer, s | riskmin, s | Ratio | Target | Peer's error | Ours | Met |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|---|")
    results, all_met = {}, True
    for label in (each for number in numbers for each in (str(number), f"{number}b") if each in LABELLED):
        workload = LABELLED[label]
        peer = measured(
            options.adelie if workload.peer == "adelie" else options.peers,
            label,
            workload.peer,
            options.data,
        )
        if "missing" in peer:
            print(f"| {label} | {workload.title} | {workload.peer} | | | | | | | {peer['missing']} |")
            continue
        results[label] = ours = measured(sys.executable, label, "riskmin", options.data)
        ratio = peer["seconds"] / ours["seconds"]
        close = abs(ours["error"] - peer["error"]) <= (0.002 if workload.rate else 0.01 * peer["error"])
        verdict = "**no: error**" if not close else "yes" if ratio >= workload.target else "**no**"
        all_met &= verdict == "yes"
        print(
            f"| {label} | {workload.title} | {workload.peer} | {peer['seconds']:.3g} | "
            f"{ours['seconds']:.3g} "
            f"| {ratio:.1f}× | {workload.target:g}× | {peer['error']:.4f} | {ours['error']:.4f} | "
            f"{verdict} |",
            flush=True,
        )

    one, two = gemm_rates()
    print(f"\nFloat64 GEMM: {two / 1e9:.0f} GFLOP/s on two threads, {two / one:.2f}× one thread.")
    for label, ours in results.items():
        if "operations" in ours:
            print(f"Workload {label}: {ours['operations'] / ours['seconds'] / two:.0%} of the GEMM rate.")
        if label in ("1", "3", "8"):
            gain, same = thread_gain(int(label), options.data)
            fit = "the same" if same else "ANOTHER"
            print(f"Workload {label}: two threads {gain:.2f}× ({gain * one / two:.0%} of GEMM), {fit} fit.")
    return all_met


def scripts(options):
    """Return the workloads that have a script of their own: their title and its command."""
    peers, small = ["--peers", options.peers], [str(number) for number in options.only if number > 20]
    return {
        14: ("14: the default model", ["accuracy.py", "tuned", *peers]),
        16: ("16: the default model on 45,000 rows", ["accuracy.py", "large", *peers]),
        19: ("19: a Cox lasso", ["survival.py", options.survival]),
        20: ("20: absorbed effects", ["absorbed.py", *peers]),
        int(small[0]) if small else 21: ("21 to 26: small work", ["small.py", "--only", *small]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default=".", help="the folder with arrays/; see data.py")
    parser.add_argument("--only", type=int, nargs="+", default=range(1, 27), help="workload numbers")
    parser.add_argument("--peers", default=".venv-bench/bin/python", help="Python with the peers installed")
    parser.add_argument("--adelie", default=".venv-adelie/bin/python", help="Python with adelie installed")
    parser.add_argument("--survival", default=".venv-survival/bin/python", help="Python with scikit-survival")
    options = parser.parse_args()
    numbers = [number for number in options.only if number in WORKLOADS]
    all_met = not numbers or print_workloads(numbers, options)
    for number, (title, (script, *arguments)) in scripts(options).items():
        if number in options.only:
            print(f"\nWorkload {title}\n", flush=True)
            all_met &= subprocess.run([sys.executable, HERE / script, *arguments]).returncode == 0
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
