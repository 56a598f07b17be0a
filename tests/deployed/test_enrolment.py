"""Requests, the roster, revocation, new keys and passphrases, through the commands that people type."""

import io
import json
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from alphatune.enrolment import authority, certificates, documents, keys, kits
from alphatune.enrolment.documents import Roster
from alphatune.errors import InputError
from tests.deployed.processes import Consortium, Namespace, fingerprint
from tests.deployed.scenario import Scenario


@pytest.fixture(scope="module")
def enrolled(tmp_path_factory):
    with Namespace() as namespace:
        yield Consortium(namespace, Scenario(tmp_path_factory.mktemp("enrolled"), names=("a", "b")))


@pytest.fixture
def consortium(enrolled, tmp_path):
    """A copy of the enrolled parties, for a test to change."""
    return enrolled.copied_to(tmp_path / "copy")


def node(consortium, name="a"):
    return consortium.scenario.home(name) / "node"


def certificate(consortium, name="a"):
    return kits.inspect(node(consortium, name), "client").certificate


def is_admitted(consortium, certificate):
    return authority.is_admitted(consortium.office / "consortium", certificate)


def test_every_party_holds_the_same_roster_of_the_members_own_keys(enrolled):
    for folder in (enrolled.office / "consortium", node(enrolled, "a"), node(enrolled, "b")):
        assert documents.keys_in(folder) == enrolled.keys


def test_the_fingerprint_covers_the_root_and_every_name_and_key_but_not_their_order():
    roster = Roster(root="0" * 64, keys={"a": "1" * 64, "b": "2" * 64})
    assert roster.fingerprint == "xqjk-xpmh-2yrx-sepc-dygl"
    assert (
        Roster(root=roster.root, keys=dict(reversed(roster.keys.items()))).fingerprint == roster.fingerprint
    )
    assert roster.has_fingerprint(roster.fingerprint.upper().replace("-", " "))
    for change in (
        {"root": "3" * 64},
        {"keys": {"a": "1" * 64, "b": "3" * 64}},
        {"keys": {"a": "1" * 64, "c": "2" * 64}},
        {"keys": roster.keys | {"c": "3" * 64}},
    ):
        assert not roster.model_copy(update=change).has_fingerprint(roster.fingerprint)


@pytest.mark.parametrize(
    ("swapped", "refusal"), [("b", "another roster than the others"), ("a", "do not go on")]
)
def test_a_member_refuses_a_roster_in_which_the_operator_has_swapped_a_key(consortium, swapped, refusal):
    """All hear one fingerprint, so the member or else the owner of that key is bound to notice."""
    published = consortium.office / "consortium/roster.zip"
    contents = documents.read_archive(published, "")
    honest = documents.parse_roster(contents["roster.json"], published)
    forged = honest.model_copy(update={"keys": honest.keys | {swapped: "0" * 64}})
    documents.write_archive(published, contents | {"roster.json": forged.model_dump_json().encode()})
    heard = (forged if swapped == "a" else honest).fingerprint
    assert refusal in consortium.join("a", f"Its fingerprint is {heard}", status=2)
    assert documents.keys_in(node(consortium)) == honest.keys


def changed_request(consortium, file, **changes):
    path = node(consortium) / "request.zip"
    contents = documents.read_archive(path, "")
    documents.write_archive(
        path, contents | {file: json.dumps(json.loads(contents[file]) | changes).encode()}
    )


def test_a_member_cannot_enrol_as_a_server(consortium):
    asked = x509.CertificateSigningRequestBuilder().subject_name(
        certificates.subject(kits.site("a"), "server")
    )
    csr = asked.sign(certificates.new_key(), hashes.SHA256())
    signer = keys.read_signing_key(node(consortium) / kits.SIGNING_KEY)
    documents.write_request(node(consortium) / "request.zip", "a", csr, signer)
    assert 'not a request to enrol as the member "a"' in consortium.approve("a", status=2)


def test_one_command_approves_several_requests_or_none_of_them(consortium):
    for folder, name in (("c", "c"), ("d", "Zürich 医院"), ("twin", "c")):
        consortium.namespace.command(consortium.office, "member", "request", folder, "--name", name)
    approve = ("approve", "consortium", "c/request.zip", "d/request.zip")
    assert 'both ask to be "c"' in consortium.as_operator(*approve, "twin/request.zip", status=2)
    assert "once for each of the 2" in consortium.as_operator(*approve, "--name", "c", status=2)
    assert documents.keys_in(consortium.office / "consortium").keys() == {"a", "b"}
    assert not authority.approval_of(consortium.office / "consortium", kits.site("c")).exists()
    said = consortium.as_operator(*approve)
    assert 'd/request.zip is approved as "Zürich 医院".' in said
    assert 'The roster has "Zürich 医院", "a", "b", "c".' in said


def test_a_member_refuses_an_approval_whose_address_was_changed(consortium):
    published = consortium.office / "consortium/roster.zip"
    announcement, contents = consortium.approve("a"), documents.read_archive(published, "")
    approval = documents.files_in(io.BytesIO(contents[name := f"{kits.site('a')}.zip"]))
    approval["signed.json"] = approval["signed.json"].replace(b"8002", b"8003")
    documents.write_archive(published, contents | {name: documents.archive(approval)})
    assert "is damaged or was changed" in consortium.join("a", announcement, status=2)
    assert kits.inspect(node(consortium), "client").port == 8002


def test_a_node_joins_only_the_roster_whose_fingerprint_it_is_given(consortium):
    consortium.namespace.command(consortium.office, "member", "request", "c", "--name", "c")
    heard = fingerprint(consortium.as_operator("approve", "consortium", "c/request.zip"))
    shutil.copy(consortium.office / "consortium/roster.zip", consortium.scenario.home("a"))
    run = ("run", "node", "market.toml", "--out", "out", "--fingerprint")
    assert "does not have the fingerprint" in consortium.as_member("a", *run, heard[::-1], status=2)
    assert documents.keys_in(node(consortium)).keys() == {"a", "b"}
    assert "members.a.data: is required" in consortium.as_member("a", *run, heard, status=2)
    assert documents.keys_in(node(consortium)).keys() == {"a", "b", "c"}


def test_a_member_cannot_claim_anothers_signing_key(consortium):
    changed_request(consortium, "alphatune.json", key=consortium.keys["b"])
    assert "was changed after a made it" in consortium.approve("a", status=2)


def test_enrolment_refuses_what_is_not_in_order(consortium):
    office, a, b = consortium.office / "consortium", node(consortium, "a"), node(consortium, "b")
    root, approval = kits.read_party(office, "server").root, f"{office}/approved/{kits.site('a')}.zip"
    market = a.parent / "market.toml"
    attempts = {
        f"consortium approve {office} {b}/request.zip --name a": "not a request to enrol as",
        f"consortium approve {office} {market} --name a": "is not a member's request",
        "member request twin --name b": None,
        f"consortium approve {office} twin/request.zip --name b": '"b" is already enrolled with another',
        f"consortium approve {a} {a}/request.zip --name a": "is not a directory that",
        f"consortium create {office} --host localhost": "keys are never overwritten",
        f"member request {a} --name b": "keys are never overwritten",
        "consortium create new --host no_such/host": "host",
        f"consortium create new --host {'a' * 57}.example": "at most 64 characters, and this has 65",
        "consortium create new --host ::1": "For IPv6, give a name that resolves to the address",
        f"consortium revoke {office} --name A": '"A" has no approval',
        f"member join {a} {office}/roster.zip": "give either --fingerprint",
        f"member join {a} {approval} --fingerprint x": "is not a roster",
        f"member join {b} {approval} --root {root}": 'is not an approval of "b"',
        f"member join {a} {approval} --root {'0' * 64}": "has joined another consortium",
        "member request c --name c": None,
        f"member run c {market} --out out": "has no kit yet",
        f"consortium approve {office} c/request.zip --name c": None,
        f"member join c {office}/roster.zip --root {'0' * 64}": "fingerprint",
        f"member join c {office}/roster.zip --root {root}": None,
        f"member run {a} {market} --out out": "members.a.data: is required",
        f"member run {a} {market} --out out --data . --set members.z.device='cpu'": "z: is not on the roster",
        f"consortium status {a}": "is not the --out of",
        f"consortium run {office} {market} --out out --set members.b.key='0'": "differs from the roster",
        f"member bid {a} 5": "is not the --out of a node",
        f"consortium run {office} {market} --out out --deadline nan": "above zero",
    }
    elsewhere = consortium.scenario.folder / "elsewhere"
    for attempt, refusal in attempts.items():
        said = consortium.namespace.command(elsewhere, *attempt.split(), status=2 if refusal else 0)
        assert (refusal or "") in said, attempt
    assert not (elsewhere / "new").exists()


def test_a_new_market_cannot_list_a_revoked_member_even_by_its_key(consortium):
    consortium.as_operator("revoke", "consortium", "--name", "a")
    run, key = ("run", "consortium", "market.toml", "--out", "run"), f"members.a.key='{consortium.keys['a']}'"
    assert "members.a: is not on the roster" in consortium.as_operator(*run, status=2)
    assert "members.a: has been revoked" in consortium.as_operator(*run, "--set", key, status=2)


def test_approving_a_request_twice_changes_nothing(consortium):
    before = certificate(consortium)
    consortium.join("a", consortium.approve("a"))
    assert certificate(consortium) == before and is_admitted(consortium, before)


def test_a_revoked_key_is_never_approved_again_but_its_member_can_enrol_anew(consortium):
    old = certificate(consortium)
    assert 'The roster has "b".' in consortium.as_operator("revoke", "consortium", "--name", "a")
    assert "was revoked or replaced" in consortium.approve("a", status=2)
    shutil.rmtree(node(consortium))
    consortium.as_member("a", "request", "node", "--name", "a")
    consortium.join("a", consortium.approve("a"))
    assert is_admitted(consortium, certificate(consortium)) and not is_admitted(consortium, old)


def test_a_member_replaces_both_its_keys_and_the_old_ones_serve_until_it_joins(consortium):
    old, old_request = certificate(consortium), (node(consortium) / "request.zip").read_bytes()
    assert consortium.as_member("a", "renew", "node") == consortium.as_member("a", "renew", "node")
    assert certificate(consortium) == old and is_admitted(consortium, old)
    announcement = consortium.approve("a")
    for name in ("a", "b"):
        assert fingerprint(consortium.join(name, announcement)) == fingerprint(announcement)
    new = keys.read_signing_key(node(consortium) / kits.SIGNING_KEY).public_key
    assert new != consortium.keys["a"] and documents.keys_in(node(consortium, "b"))["a"] == new
    assert is_admitted(consortium, certificate(consortium)) and not is_admitted(consortium, old)
    (node(consortium) / "request.zip").write_bytes(old_request)
    assert "was revoked or replaced" in consortium.approve("a", status=2)


def test_an_approval_that_was_moved_away_still_admits_its_member_until_it_is_revoked(consortium):
    authority.approval_of(consortium.office / "consortium", kits.site("a")).unlink()
    assert is_admitted(consortium, certificate(consortium))
    consortium.as_operator("revoke", "consortium", "--name", "a")
    assert not is_admitted(consortium, certificate(consortium))


def test_the_operator_renews_its_certificate_under_the_same_root(consortium):
    before = kits.inspect(consortium.office / "consortium", "server")
    consortium.as_operator("renew", "consortium")
    after = kits.inspect(consortium.office / "consortium", "server")
    assert after.root == before.root and after.certificate.public_key() != before.certificate.public_key()


def unlocked_files(folder):
    return [
        p
        for p in folder.rglob("*")
        if p.is_file() and b"PRIVATE KEY" in p.read_bytes().replace(b"ENCRYPTED PRIVATE KEY", b"")
    ]


def test_keys_made_with_a_passphrase_stay_locked_through_enrolment_and_renewal(consortium):
    secret = {keys.PASSPHRASE: "pässe par tout"}
    for folder in (consortium.office / "consortium", node(consortium)):
        shutil.rmtree(folder)
    consortium.as_operator("create", "consortium", "--host", "localhost", "--passphrase", **secret)
    consortium.as_member("a", "request", "node", "--name", "a", "--passphrase", **secret)
    assert f"type it at a terminal, or set {keys.PASSPHRASE}" in consortium.approve("a", status=2)
    wrong = {keys.PASSPHRASE: "other"}
    assert "the passphrase does not open" in consortium.approve("a", status=2, **wrong)
    consortium.join("a", consortium.approve("a", **secret), **secret)
    consortium.as_member("a", "privacy", "node", "--epsilon", "6", "--delta", "2e-5")
    consortium.as_member("a", "renew", "node", **secret)
    consortium.join("a", consortium.approve("a", **secret), **secret)
    assert "The cap is ε = 6" in consortium.as_member("a", "privacy", "node")
    assert unlocked_files(consortium.office) == unlocked_files(node(consortium)) == []
    assert len(list(node(consortium).rglob("*.key"))) == 4


def test_a_passphrase_can_be_added_changed_and_removed(consortium):
    old, new, folder = keys.PASSPHRASE, keys.NEW_PASSPHRASE, node(consortium)
    consortium.as_member("a", "passphrase", "node", **{new: "first"})
    assert unlocked_files(folder) == []
    consortium.as_member("a", "passphrase", "node", **{old: "first", new: "second"})
    consortium.as_member("a", "passphrase", "node", "--remove", status=2, **{old: "first"})
    consortium.as_member("a", "passphrase", "node", "--remove", **{old: "second"})
    assert keys.read_signing_key(folder / kits.SIGNING_KEY).public_key == consortium.keys["a"]


@pytest.mark.parametrize(
    ("loosen", "fault"),
    [
        (lambda kit: shutil.copy(kit / "startup/client.crt", kit / "startup/rootCA.pem"), "root certificate"),
        (lambda kit: (kit / "../signing.key").chmod(0o644), "others can read signing.key"),
        (lambda kit: (kit / "startup/client.key").chmod(0o640), "others can read client.key"),
        (shutil.rmtree, "missing or damaged"),
    ],
)
def test_a_node_refuses_a_kit_that_was_changed(consortium, loosen, fault):
    loosen(node(consortium) / "kit")
    with pytest.raises(InputError, match=f"cannot be used: .*{fault}"):
        kits.inspect(node(consortium), "client")


def test_a_certificate_draws_a_warning_near_its_end_and_is_refused_after_it(enrolled, monkeypatch):
    def in_days(days):
        later = datetime.now(UTC) + timedelta(days)
        monkeypatch.setattr(kits, "datetime", SimpleNamespace(now=lambda _: later))
        own = kits.inspect(node(enrolled), "client").warnings
        return own + authority.expiry_warnings(enrolled.office / "consortium", "a")

    assert in_days(900) == []
    own, operators = in_days(1000)
    assert own.startswith("your certificate expires on 20") and "alphatune member renew" in own
    assert operators.startswith("the certificate of a expires on 20")
    with pytest.raises(InputError, match="set this machine's clock, or run `alphatune member renew`"):
        in_days(1096)


def test_names_that_a_certificate_cannot_hold_stay_distinct():
    names = ["../up", "up", "Zürich 医院", "Zürich 大学", "医院", "server", "a" * 64, "a" * 63]
    sites = [kits.site(name) for name in names]
    assert len(set(sites)) == len(names)
    assert all(site.isascii() and site.replace("-", "").isalnum() and len(site) <= 64 for site in sites)
