"""`turnkeeper.toml` and the Markdown files, as people save them."""

import os
import re

import pytest

from tests.host.services.support import write
from turnkeeper import (
    Config,
    Forbidden,
    Host,
    InvalidArgument,
    LaunchRequest,
    NotFound,
    Provider,
    Skill,
    Subagent,
    TooLarge,
    Unsupported,
    resolve_launch,
)
from turnkeeper.testing import ScriptedAgent

TOML = """\
provider = "main"
shell = "bin/shell"
project = "app"
skills = ["skills", "/opt/skills"]

[providers.main]
secret_env = "MAIN_KEY"
model = "café-7"
"""
SKILL = "---\ndescription: >\n  Fills in forms,\n  café style\nlicense: MIT\nbeta: no\n---\n\n# PDF\n\n---\nUse it.\n"
SUBAGENT = "---\nname: critic\ndescription: 'Use when: done'\ntools: read, grep\nmodel: inherit\n---\nYou review.\n"
SKILL_PATH = ".agents/skills/pdf/SKILL.md"
SUBAGENT_PATH = ".agents/subagents/reviewer.md"

SAVED_AS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no final newline": lambda text: text.rstrip().encode(),
    "stray blanks": lambda text: ("\n" + text.replace("---\n", "--- \n", 2) + "\n  \n").encode(),
}


def launch_in(project, **config):
    return resolve_launch(LaunchRequest("chat", "turn", "prompt", None, None, str(project), Config(**config))).launch


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_the_same_however_they_are_saved(tmp_path, save):
    assert Config.load(write(tmp_path / "turnkeeper.toml", save(TOML))) == Config(
        provider="main",
        providers={"main": Provider(secret_env="MAIN_KEY", model="café-7")},
        shell=str(tmp_path / "bin/shell"),
        project=str(tmp_path / "app"),
        skills=[str(tmp_path / "skills"), "/opt/skills"],
    )
    files = {"AGENTS.md": "# Rules\n\nCafé.\n", "MEMORY.md": "Tea.\n", SKILL_PATH: SKILL, SUBAGENT_PATH: SUBAGENT}
    for name, text in files.items():
        write(tmp_path / name, save(text))
    launch = launch_in(tmp_path)
    assert (launch.instructions, launch.memory) == ("# Rules\n\nCafé.", "Tea.")
    folder, metadata = str((tmp_path / SKILL_PATH).parent), {"license": "MIT", "beta": "no"}
    assert launch.skills == (Skill("pdf", "Fills in forms, café style", "# PDF\n\n---\nUse it.", folder, metadata),)
    assert launch.subagents == (Subagent("critic", "Use when: done", "You review.", tools=("read", "grep")),)


@pytest.mark.parametrize(
    ("text", "kind", "named"),
    [
        ('modle = "x"', InvalidArgument, "unknown key 'modle'; the keys here are providers, provider, model"),
        ('[providers.main]\napi_key = "hunter2"', InvalidArgument, r"\[providers.main\], unknown key 'api_key'"),
        ('[providers.main]\nsecret_env = "sk-hunter2"', InvalidArgument, "name of an environment variable"),
        ('[providers.main]\nauth = "magic"', InvalidArgument, "auth must be one of"),
        ('[providers]\nmain = "x"', InvalidArgument, r"\[providers.main\]"),
        ('providers = ["main"]', InvalidArgument, "providers must be"),
        ('provider = "main"', InvalidArgument, "'main' is not among the providers"),
        ("model = 4", InvalidArgument, "model must be a str"),
        ('skills = "skills"', InvalidArgument, "skills must be a list"),
        ("subagents = [1]", InvalidArgument, "subagents must be a path"),
        ("\nmodel = big", InvalidArgument, "line 2"),
        ('model = "big"'.encode("utf-16"), InvalidArgument, "save it as UTF-8"),
        ('plugins = ["x"]', Unsupported, "plugin"),
        (None, NotFound, "does not exist"),
    ],
)
def test_a_bad_toml_file_is_named_with_its_fault_before_a_store_is_made(tmp_path, text, kind, named):
    path = tmp_path / "turnkeeper.toml"
    if text is not None:
        write(path, text)
    with pytest.raises(kind, match=named) as raised:
        Host(tmp_path / "agent.db", ScriptedAgent(), config=path)
    assert str(path) in str(raised.value) and "hunter2" not in str(raised.value)
    assert not (tmp_path / "agent.db").exists()


ALIASES = "---\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)) + "---\n"


@pytest.mark.parametrize(
    ("name", "text", "kind", "named"),
    [
        ("AGENTS.md", "Café".encode("cp1252"), InvalidArgument, "UTF-8"),
        ("MEMORY.md", "x" * (2**20 + 1), TooLarge, "larger"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_instructions_or_memory_are_named_with_their_fault(tmp_path, name, text, kind, named):
    path = write(tmp_path / name, text)
    with pytest.raises(kind, match=named) as raised:
        launch_in(tmp_path)
    assert str(path) in str(raised.value)


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        (SKILL_PATH, "# PDF\n", "front matter"),
        (SKILL_PATH, "", "front matter"),
        (SKILL_PATH, "---\nname: pdf\n---\n", "description"),
        (SKILL_PATH, "---\njust words\n---\n", "key: value"),
        (SKILL_PATH, "---\ndescription: Use when:\n  asked\n\n\tx: y\n---\n", "line 5.*not tabs"),
        (SKILL_PATH, "---\ndescription: \x1b[1m\n---\n", "x001b"),
        (SKILL_PATH, '---\ndescription: "\\ud800"\n---\n', "surrogate"),
        (SKILL_PATH, '---\ndescription: "\\UFFFFFFFF"\n---\n', "cannot be read"),
        (SKILL_PATH, ALIASES, "aliases"),
        (SKILL_PATH, SKILL.encode("cp1252"), "UTF-8"),
        (SKILL_PATH, SKILL + "x" * 2**20, "larger"),
        (SKILL_PATH + "/inside", "", "regular file"),
        (".agents/skills/caf\udce9\n/SKILL.md", SKILL, r"caf\\udce9\\n.*surrogate"),
        (SUBAGENT_PATH, SUBAGENT.encode("utf-16"), "UTF-8"),
        (SUBAGENT_PATH, "---\ndescription: x\ntool: read\n---\n", "unknown field `tool`"),
        (SUBAGENT_PATH, "---\ndescription: x\ntools: [read\n---\n", "line 3"),
        (SUBAGENT_PATH, "---\ndescription: x\nplugin: acme\n---\n", "plugin"),
        (SUBAGENT_PATH, "---\ndescription: x\nprovider: other\n---\n", "provider"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_skill_or_subagent_is_skipped_with_one_line_in_the_log(tmp_path, logged, name, text, named):
    write(tmp_path / name, text)
    write(tmp_path / ".agents/skills/good/SKILL.md", SKILL)
    write(tmp_path / ".agents/subagents/good.md", SUBAGENT)
    for _ in range(2):
        launch = launch_in(tmp_path)
        assert [each.name for each in launch.skills + launch.subagents] == ["good", "critic"]
    (line,) = logged
    assert re.search(named, line) and str(tmp_path) in line and line.count("\n") == 1


@pytest.mark.parametrize(
    "written",
    [
        "Use when: it's asked",
        "Use it for:\n  forms, and: more",
        "[beta] forms",
        '"Forms" and more',
        "`pdf` files",
        "@a",
    ],
)
def test_a_description_need_not_be_quoted(tmp_path, written):
    write(tmp_path / SKILL_PATH, f"---\ndescription: {written}\nmetadata:\n  by: me\n---\n")
    write(tmp_path / SUBAGENT_PATH, f"---\ndescription: {written}\ntools: [read]\n---\n")
    launch = launch_in(tmp_path)
    ((skill,), (subagent,)) = launch.skills, launch.subagents
    assert skill.description == subagent.description == " ".join(written.split())
    assert (skill.metadata, subagent.tools) == ({"metadata": {"by": "me"}}, ("read",))


def test_the_letter_case_of_a_files_name_does_not_matter(tmp_path):
    write(tmp_path / ".agents/skills/pdf/Skill.md", SKILL)
    write(tmp_path / ".agents/subagents/Reviewer.MD", SUBAGENT)
    launch = launch_in(tmp_path)
    assert [each.name for each in launch.skills + launch.subagents] == ["pdf", "critic"]


def test_a_link_that_leads_out_or_nowhere_is_skipped(tmp_path, logged):
    project, private = tmp_path / "project", write(tmp_path / "private/SKILL.md", SKILL)
    skills = write(project / ".agents/skills/notes.txt", "").parent
    (skills / "out").symlink_to(private.parent)
    (skills / "loop").symlink_to("loop")
    write(skills / "gone/notes.txt", "").with_name("SKILL.md").symlink_to("missing")
    assert (launch_in(project).skills, len(logged)) == ((), 3)


def test_a_file_of_the_hosts_that_names_an_unknown_provider_is_skipped(tmp_path, logged):
    write(tmp_path / "shared/scout.md", "---\ndescription: x\nprovider: typo\n---\n")
    config = Config(providers={"main": Provider()}, subagents=[tmp_path / "shared"])
    assert resolve_launch(LaunchRequest("chat", "turn", "prompt", "main", None, None, config)).launch.subagents == ()
    assert "scout.md names a provider" in logged[0]


def test_a_project_may_link_within_itself_but_not_out(tmp_path):
    project, private = tmp_path / "project", write(tmp_path / "private", "mine")
    (project / "AGENTS.md").symlink_to(write(project / "NOTES.md", "Be brief."))
    assert launch_in(project).instructions == "Be brief."
    assert launch_in(project, memory=private).memory == launch_in(project, memory="../private").memory == "mine"
    (project / "MEMORY.md").symlink_to(private)
    with pytest.raises(Forbidden, match="outside the project"):
        launch_in(project)


def test_a_pipe_in_place_of_a_file_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "AGENTS.md")
    with pytest.raises(InvalidArgument, match="regular file"):
        launch_in(tmp_path)


def test_the_projects_definitions_replace_the_hosts_by_name(tmp_path):
    for folder in ("shared/pdf", "shared/csv", "single", "project/.agents/skills/pdf"):
        write(tmp_path / folder / "SKILL.md", f"---\ndescription: {folder}\n---\n")
    write(tmp_path / "project/.agents/subagents/README.md", "Put subagents here.")
    sources = [tmp_path / "shared", tmp_path / "single", Skill("inline", "a value", "")]
    launch = launch_in(tmp_path / "project", skills=sources)
    described = [skill.description for skill in launch.skills]
    assert (described, launch.subagents) == (["shared/csv", "project/.agents/skills/pdf", "single", "a value"], ())
