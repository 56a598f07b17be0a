import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer

import alphatune
from alphatune import cli

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "alphatune"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language=r"\w*"):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [text for stated, text in found if re.fullmatch(language, stated)]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@every_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(PAGES[0])}
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= listed


@every_page
def test_every_source_file_that_is_named_by_its_path_exists(page):
    named = re.findall(r"`(\w+/[\w/]+\.py)`", prose(page))
    assert [path for path in named if not any((top / path).exists() for top in (ROOT, SOURCE))] == []


def test_every_test_that_the_threat_model_cites_exists():
    cited = set(re.findall(r"`(test_\w+)`", prose(ROOT / "docs" / "threats.md")))
    code = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert cited and cited - set(re.findall(r"def (test_\w+)", code)) == set()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.name)
def test_every_market_file_loads_once_it_has_members_and_a_reserve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests" / "records" / "format-2" / "free", "last-quarter")
    for keys in map(tomllib.loads, blocks(page, "toml")):
        stated = {"north": {}, "south": {}} | keys.get("members", {})
        members = {name: {"data": f"{name}.csv"} | own for name, own in stated.items()}
        for own in members.values():
            for key in own.keys() & {"data", "validation", "test"}:
                if "://" not in own[key]:
                    Path(own[key]).touch()
        Path(keys.get("contract", "unused")).touch()
        rules = {"reserve": "1"} | keys.get("rules", {})
        market = alphatune.Market(**keys | {"members": members, "rules": rules})
        assert set(market.terms.members) == set(members)


def test_every_command_has_the_arguments_and_options_that_an_example_gives_it():
    lines = [
        line
        for page in PAGES
        for text in blocks(page)
        for line in re.findall(r"(?m)^(?:\$ )?alphatune (.*)", text)
    ]
    program = typer.main.get_command(cli.app)
    for line in lines:
        command, words = program, shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)
    assert lines
