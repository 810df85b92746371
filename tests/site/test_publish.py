"""`publish`, against a local bare repository."""

import pytest

EVAL = 'evaluate(name="qa", cases=[Case("c", "SECRET-in", "SECRET-in")], task=lambda text: text, scorers=[exact])'


@pytest.fixture
def author(origin):
    clone = origin.clone()
    clone.write_eval(EVAL)
    clone.commit_and_push()
    clone.run()
    return clone


def published(origin):
    return set(origin.git("ls-tree", "-r", "--name-only", "gh-pages"))


def test_it_says_what_becomes_public_and_needs_consent(origin, author):
    refused = author.cli("publish", code=2).err
    assert "1 Run" in refused
    assert "every prompt, input" in refused
    assert origin.git("branch", "--list", "gh-pages") == []

    author.write("staged.txt", "mine")
    author.git("add", "staged.txt")
    before = author.git("status", "--porcelain", "--branch"), author.git("branch")
    assert author.cli("publish", "--yes", "--json", code=0).json["changed"]
    files = {path.relative_to(author.site).as_posix() for path in author.site.rglob("*") if path.is_file()}
    assert published(origin) == files | {".nojekyll"}
    assert (author.git("status", "--porcelain", "--branch"), author.git("branch")) == before
    assert not author.cli("publish", "--yes", "--json", code=0).json["changed"]


def test_the_root_and_each_prefix_keep_the_others(origin, author):
    old = author.run()["id"]
    author.cli("publish", "--yes", "--prefix", "previews/pr-1", code=0)
    author.cli("publish", "--yes", code=0)
    new = author.run()["id"]
    author.cli("publish", "--yes", "--run", new, code=0)
    assert {f"runs/{new}/index.html", f"previews/pr-1/runs/{old}/index.html"} <= published(origin)
    assert f"runs/{old}/index.html" not in published(origin)

    author.cli("publish", "--yes", "--remove", "--prefix", "previews/pr-1", code=0)
    assert "index.html" in published(origin)
    assert not any(path.startswith("previews") for path in published(origin))
    assert "There is no report" in author.cli("publish", "--yes", "--remove", "--prefix", "previews/pr-1", code=0).out


def test_someone_elses_pages_are_never_overwritten(origin, author):
    author.write("index.html", "the docs")
    author.commit_and_push("gh-pages")
    assert "index.html is not part of a report" in author.cli("publish", "--yes", code=2).err
    assert "must be folder names" in author.cli("publish", "--yes", "--prefix", "../x", code=2).err
    author.cli("publish", "--yes", "--prefix", "evals", code=0)
    assert origin.git("show", "gh-pages:index.html") == ["the", "docs"]
    assert "evals/index.html" in published(origin)
    assert ".nojekyll" not in published(origin)


def test_a_report_built_without_texts_is_published_without_them(origin, author):
    author.cli("build", "--scores-only", code=0)
    newer = author.run()["id"]
    assert "but no input" in author.cli("publish", "--yes", code=0).out
    author.cli("publish", "--yes", "--prefix", "one", "--run", newer, code=0)
    assert f"runs/{newer}/index.html" in published(origin)
    assert "SECRET" not in " ".join(origin.git("log", "-p", "gh-pages"))


def test_a_lost_race_is_tried_again_from_a_project_in_a_sub_folder(origin, author):
    author.cli("publish", "--yes", "--prefix", "first", code=0)
    winner = origin.git("rev-parse", "gh-pages")[0]
    origin.git("update-ref", "refs/heads/aside", winner)
    origin.git("update-ref", "-d", "refs/heads/gh-pages")
    hook = author.write(
        ".git/hooks/pre-push", f"#!/bin/sh\nrm $0\ngit --git-dir='{origin.bare}' branch gh-pages {winner}\n"
    )
    hook.chmod(0o755)
    author.write("sub/pyproject.toml", "")
    author.cli("-C", "sub", "publish", "--yes", "--prefix", "second", "--site", author.site, code=0)
    assert not hook.exists()
    assert {"first/index.html", "second/index.html"} <= published(origin)


def test_it_warns_before_texts_replace_a_report_of_scores_only(author):
    author.cli("publish", "--yes", "--scores-only", code=0)
    assert "widens" not in author.cli("publish", "--yes", "--prefix", "other", code=0).text
    assert "widens what is public" in author.cli("publish", code=2).err
    assert "widens what is public" in author.cli("publish", "--yes", code=0).err
    assert "widens" not in author.cli("publish", "--yes", code=0).text
