"""The stored signed runs as they stood before the bids, signed again under keys that a test holds."""

import json
import shutil
from pathlib import Path

from alphatune.records import files, ledger
from alphatune.records.reader import LedgerReader
from alphatune.records.store import Checkpoint

STORED = Path(__file__).parents[1] / "records"
UNFINISHED = STORED / "format-2/signed-unfinished"
SIGNED = {1: STORED / "format-1/signed", 2: UNFINISHED}


def signed_again(version, signers, run, out):
    """Write the operator's directory to `run`, and that of the member `a` to `out`.

    Keys, signatures and hashes keep their lengths, so replacing them in the text changes nothing else.
    The run of format 1 has settled, so it is cut short, and goes without its checkpoint and its results.
    """
    source, reader, swaps = SIGNED[version], LedgerReader(), {}

    def swapped(text):
        for old, new in swaps.items():
            text = text.replace(old, new)
        return text

    lines = (source / files.LEDGER).read_text().splitlines()
    for name, key in json.loads(json.loads(lines[0])["body"])["keys"].items():
        swaps[key] = signers[name].public_key
    for raw in lines:
        if (line := json.loads(raw))["signature"]:
            said = (line[field] for field in ("kind", "round", "author", "asked", "body"))
            statement = ledger.line_statement(reader.state.anchor, *said)
            swaps[line["signature"]] = signers[line["author"]].sign(statement)
        reader.read([f"{swapped(raw)}\n".encode()])
        swaps[files.sha256(raw.encode())] = reader.state.head.digest
        if reader.state.appraised:
            break
    count, anchors = reader.state.head.lines, {ledger.GENESIS, *swaps} - {files.sha256(raw.encode())}
    is_kept = {
        files.LEDGER: lambda line: line["number"] <= count,
        files.OPENINGS: lambda line: line["number"] <= count,
        files.SENT: lambda line: version == 2 or line["anchor"] in anchors,
    }
    later = (files.CHECKPOINT, files.MODEL, "result.json", "*.csv", "*.html", "bid*", "statements", ".del*")
    for original, folder in ((source, run), (source / "members/a", out)):
        shutil.copytree(original, folder, ignore=shutil.ignore_patterns("members", *later * (version == 1)))
        for path in (path for name in is_kept if (path := folder / name).exists()):
            kept = [raw for raw in path.read_text().splitlines(True) if is_kept[path.name](json.loads(raw))]
            path.write_text(swapped("".join(kept)))
        if version == 2:
            checkpoint = Checkpoint.read(folder / files.CHECKPOINT)
            tail = checkpoint.ledger.model_copy(update={"text": swapped(checkpoint.ledger.text)})
            checkpoint.model_copy(update={"ledger": tail}).write(folder / files.CHECKPOINT)
    (out / files.PINNED).write_text(swapped((out / files.PINNED).read_text()))
