"""The script that FLARE's simulator runs for each member. It notes when each round's training ends."""

import sys
import time
from pathlib import Path

import nvflare.client as flare

from benchmarks.speed.workloads import Net, training_rows

if __name__ == "__main__":
    folder, model, clock = sys.argv[1:]
    flare.init()
    net, rows = Net(model), training_rows(Path(folder))[int(flare.get_site_name().rpartition("-")[2]) - 1]
    while flare.is_running():
        received = flare.receive()
        net.load_state_dict(received.params)
        net.train_one_epoch(*rows)
        with Path(clock).open("a") as file:
            file.write(f"{received.current_round} {time.time()}\n")
        flare.send(flare.FLModel(params=net.state_dict(), meta={"NUM_STEPS_CURRENT_ROUND": len(rows[1])}))
