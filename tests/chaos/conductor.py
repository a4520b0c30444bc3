"""Takes the cluster and its clients through the rounds of faults, and to a quiet end."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from chaos import faults, probe, progress, replicas, schedule
from chaos.cast import LEDGER
from chaos.checker import RECOVERY_SECONDS
from chaos.system import POLL_SECONDS, Failure, wait_until_none

# Just after a fault, a node may not know yet that a replica has dropped out. The next wipe must not rely on that.
STEADY_SECONDS = 1


class Conductor:
    def __init__(self, cluster, workload, record):
        self.cluster, self.workload, self.record = cluster, workload, record
        self.is_over = threading.Event()

    def run(self, seed, seconds):
        for node in self.cluster:
            node.start(shards=1 + node.id % 2)
        self.require("the cluster has not formed", probe.out_of_sync)
        self.cluster.create_topics()
        self.workload.start()
        self.recover()

        deadline = time.monotonic() + seconds
        opening, further = schedule.rounds(seed)
        for each in opening:
            self.play(each)
        while time.monotonic() < deadline:
            self.play(next(further))

        self.workload.finish_writing()
        self.require("these clients have not reached the end", self.workload.unfinished)
        self.require("the replicas have not reached the same end", probe.unsettled)
        self.watch()
        self.workload.kill()
        for node in self.cluster:
            node.stop()
        self.watch()
        for node in self.cluster:
            replicas.record_contents(node)

    def watch(self):
        for each in (*self.cluster, self.workload):
            each.watch()

    def wait(self, obstacles):
        def watched():
            if threading.current_thread() is threading.main_thread():
                self.watch()
            elif self.is_over.is_set():
                raise Failure("the round has failed")
            return obstacles()

        return wait_until_none(watched, RECOVERY_SECONDS)

    def require(self, complaint, obstacles):
        if left := self.wait(obstacles):
            raise Failure(f"after {RECOVERY_SECONDS} s {complaint}: {left}")

    def play(self, round):
        with ThreadPoolExecutor(len(round)) as pool:
            try:
                running = [pool.submit(self.inflict, fault) for fault in round]
                while running:
                    self.watch()
                    for done in [each for each in running if each.done()]:
                        done.result()
                        running.remove(done)
                    time.sleep(POLL_SECONDS)
            except BaseException:
                self.is_over.set()
                raise
        self.recover()

    def inflict(self, fault):
        if self.is_over.wait(fault.delay):
            return
        node, fields = self.cluster.nodes[fault.node], {"fault": fault.kind, "note": str(fault)}
        with faults.BY_KIND[fault.kind](self.cluster, node, fault) as has_effect:
            end, has_struck = self.record("fault", **fields) + fault.seconds, False
            while (left := end - time.monotonic()) > 0 and not self.is_over.wait(min(left, 0.25)):
                has_struck |= bool(has_effect())
            if fault.awaits_effect and not has_struck:
                self.require(f"{fault.kind} has had no effect", lambda: "" if has_effect() else node.name)
                has_struck = True
            if fault.awaits_progress:
                # A coordinator sends markers straight to the leaders, so one cut link can hold transactions up.
                self.await_progress(spared_topic=LEDGER if len(fault.peers) == 1 else "")
        # Damage is often noticed only later.
        if has_struck and fault.kind != "flip":
            self.record("struck", **fields)
        self.record("healed", **fields)

    def await_progress(self, spared_topic=""):
        began = time.monotonic()
        stalled = self.wait(lambda: progress.without_topic(self.workload.stalled_since(began), spared_topic))
        self.record("progress_due", began=began, note=spared_topic)
        if stalled:
            raise Failure(f"for {RECOVERY_SECONDS} s there was no {progress.describe(stalled)}")

    def await_sync(self):
        began = time.monotonic()
        ailment = self.wait(self.cluster.ailment)
        self.record("recovery", began=began, note=ailment)
        if ailment:
            raise Failure(f"the cluster has not recovered: {ailment}")

    def recover(self):
        self.await_sync()
        steady_at = time.monotonic() + STEADY_SECONDS
        self.await_progress()
        time.sleep(max(0, steady_at - time.monotonic()))
        self.await_sync()
        if damage := self.cluster.damage:
            self.watch()
            damage.node.record("flipped", partition=damage.partition, began=damage.began, note=str(damage))
            if damage.is_noticed():
                self.record("struck", fault="flip", note=str(damage))
            self.cluster.damage = None
