"""Small programs that tests run inside their namespace."""

import io
import json
import os
import shutil
import signal
import sys
import threading
import time
import zipfile
from contextlib import redirect_stdout
from multiprocessing.connection import Listener
from pathlib import Path

from alphatune import cli
from alphatune.engines.flare import enrolment, kits, transport
from alphatune.records import store


def command(*args):
    with redirect_stdout(io.StringIO()) as printed:
        try:
            cli.main([str(arg) for arg in args])
        except SystemExit as stop:
            print(f"exit {stop.code}", file=sys.stderr)
            return None if stop.code else printed.getvalue()


def enrol(office, homes):
    """The commands of both guides, with files copied where people would post them."""
    consortium = Path(office, "consortium")
    root = command("consortium", "create", consortium, "--host", "localhost").split()[-1]
    for name, home in json.loads(homes).items():
        assert command("member", "request", Path(home, "node"), "--name", name)
        request = shutil.copy(Path(home, "node", "request.zip"), office)
        approval = command("consortium", "approve", consortium, request, "--name", name).splitlines()[-1]
        assert command("member", "join", Path(home, "node"), shutil.copy(approval, home), "--root", root)


def commands(*lines):
    for line in lines:
        command(*json.loads(line))


def dying(kind, *args):
    """A command that is killed a few bytes into writing the step that has a line of this kind."""
    complete = store._complete

    def torn(path, tail):
        if f'"kind":"{kind}"' in tail.text:
            with path.open("a") as ledger:
                ledger.write(tail.text[:20])
            os.kill(os.getpid(), signal.SIGKILL)
        complete(path, tail)

    store._complete = torn
    cli.main(list(args))


def relay(consortium, address):
    """A real server, whose calls come from the test over a socket file."""
    listener = Listener(address)
    send = transport.listen(kits.inspect(Path(consortium), "server"))

    def serve(connection):
        with connection:
            member, text = json.loads(connection.recv_bytes())
            answer = send(member, (text, connection.recv_bytes())) or ("", b"")
            connection.send_bytes(answer[0].encode())
            connection.send_bytes(answer[1])

    print("listening", flush=True)
    while True:
        threading.Thread(target=serve, args=(listener.accept(),), daemon=True).start()


def echo(node):
    """A real client that repeats what it is sent."""
    transport.connect(kits.inspect(Path(node), "client"), lambda message: message)
    threading.Event().wait()


def unenrolled(genuine, name):
    """A client that trusts the consortium's root, with a certificate for `name` from a CA of its own."""
    root = enrolment.create(Path("other-ca"), "localhost", 8002)
    enrolment.request(Path("node"), name)
    enrolment.join(Path("node"), enrolment.approve(Path("other-ca"), Path("node/request.zip"), name), root)
    kit = kits.inspect(Path("node"), "client")
    with (kit.folder / "startup/rootCA.pem").open("a") as trusted:
        trusted.write(Path(genuine, "kit/startup/rootCA.pem").read_text())
    transport.connect(kit, lambda message: message)
    print("dialling", flush=True)
    threading.Event().wait()


def administrator(consortium):
    """The request for FLARE's `lead` role, and the kit that the operator's own CA would make of it."""
    folder = Path("admin").absolute()
    folder.mkdir()
    request = enrolment._request(folder, {"name": "lead@example.org", "type": "admin", "role": "lead"})
    enrolment._sign(Path(consortium), request, folder / "lead.signed.zip")
    enrolment._flare(
        folder, "package", folder / "lead.signed.zip", "--request-dir", request.parent, "-w", folder
    )
    (startup,) = folder.glob("*/prod_*/*/startup")
    startup.parent.rename(folder / "kit")


def submit(kit, user):
    """Offer a job with code to the server, through FLARE's own client."""
    from nvflare.fuel.flare_api.flare_api import new_secure_session

    with zipfile.ZipFile(io.BytesIO(_job_with_code())) as job:
        job.extractall("job/app")
    Path("job/meta.json").write_text(json.dumps({"name": "job", "deploy_map": {"app": ["@ALL"]}}))
    try:
        print("accepted", new_secure_session(user, kit, timeout=3).submit_job(os.path.abspath("job")))  # noqa: PTH100
    except Exception as error:
        print("the job was refused:", type(error).__name__, error)


def administer(consortium, member, absent):
    """A server that sends a member FLARE's own commands, as one that ignores its policy would."""
    from nvflare.private.admin_defs import Message

    send = transport.listen(kits.inspect(Path(consortium), "server"))
    while send(member, ("hello", b"")) != ("hello", b""):
        time.sleep(0.1)
    engine = transport._engine.result()
    token = engine.get_client_from_name(kits.site(member)).token
    deploy = Message(topic="train.deploy", body=_job_with_code())
    for header, value in {"job_id": "job", "app_name": "app", "job_meta": {"name": "job"}}.items():
        deploy.set_header(header, value)
    for message in (deploy, Message(topic="sys.shell", body="pwd")):
        reply = engine.server.admin_server.send_requests_and_get_reply_dict({token: message}, 30)[token]
        print(message.topic, "->", reply.body, flush=True)
    while True:
        print(f"{absent} is", "in" if engine.get_client_from_name(kits.site(absent)) else "out", flush=True)
        time.sleep(0.5)


def _job_with_code():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as job:
        job.writestr("custom/greeting.py", "print('hello')")
        for side in ("client", "server"):
            job.writestr(f"config/config_fed_{side}.json", '{"format_version": 2}')
    return content.getvalue()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    sys.stdout.flush()
    os._exit(0)
