"""One run, inside the namespaces that `run` has made."""

import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from chaos import checker, network, options, summary
from chaos.cluster import Cluster
from chaos.conductor import Conductor
from chaos.history import History
from chaos.system import Failure, execute
from chaos.workload import Workload

SCRATCH = Path("/run")
SHOWN_BREACHES = 5


def conduct(cluster, workload, history, arguments):
    """Returns why the run ended early, if it did."""
    try:
        Conductor(cluster, workload, history.recorder("conductor")).run(arguments.seed, arguments.seconds)
    except Failure as failure:
        return [str(failure)]
    except (Exception, KeyboardInterrupt):
        return [traceback.format_exc()]
    finally:
        workload.kill()
        cluster.kill()
    return []


def describe(breaches):
    for rule, found in breaches.items():
        yield f"Not so: {rule.replace('_', ' ')} ({len(found):,} times)\n    " + "\n    ".join(found[:SHOWN_BREACHES])


def keep_evidence(folder, cluster, kept):
    if not kept:
        kept = shutil.copytree(folder, tempfile.mkdtemp(prefix="quoll-chaos-"), dirs_exist_ok=True)
    for node in cluster:
        if node.data.exists():
            execute("cp", "--archive", "--sparse=always", node.data, Path(kept, f"{node.name}-data"))
    return kept


def main():
    arguments, began = options.parse(), time.monotonic()
    if os.getpid() != 1:
        sys.exit("Start this with tests/chaos/run, which keeps its mounts and links away from the machine's.")
    # The first process of a namespace ignores the signals that it has no handler for.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    execute("mount", "--no-mtab", "-t", "tmpfs", "chaos", SCRATCH)
    network.build()
    folder = arguments.keep or SCRATCH / "results"
    (folder / "history").mkdir(parents=True)
    history = History(folder / "history")
    cluster = Cluster(SCRATCH, folder, history, max(0, arguments.seconds))
    # The nodes' logs have the time of day, and the history has the monotonic clock.
    (folder / "clock").write_text(f"Unix time {time.time():.3f} is monotonic time {time.monotonic():.3f}\n")
    disks = "ext4" if all(node.disk.is_ext4 for node in cluster) else "tmpfs, as no loop device can be mounted"
    print(f"Seed {arguments.seed}, with data on {disks}", flush=True)

    problems = conduct(cluster, Workload(history, folder), history, arguments)
    history.read_on()
    facts = checker.Facts(history.events)
    print(*summary.lines(facts, cluster), sep="\n")
    # Most rules need the replicas' contents, which a run that ended early lacks.
    problems = problems or list(describe(checker.check(facts)))
    if not problems:
        print(f"Passed in {time.monotonic() - began:.0f} s")
        return 0
    print(*problems, sep="\n")
    kept = keep_evidence(folder, cluster, arguments.keep)
    print(f"FAILED with --seed {arguments.seed} --seconds {arguments.seconds}. Logs, history and data are in {kept}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
