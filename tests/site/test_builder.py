"""The build system: what is rebuilt, what is left alone, and what a failure leaves."""

import shutil

from harness import files_of, strict_json

from evalstand.site import rendering

EVALS = """
evaluate(name="qa", cases=numbered(3), task=lambda n: n, scorers=[exact])
evaluate(name="other", cases=numbered(2), task=lambda n: n, scorers=[exact])
"""


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def assert_equals_a_clean_build(project, *options):
    project.cli("build", *options, code=0)
    shutil.rmtree(project.root / "clean", ignore_errors=True)
    project.cli("build", "--out", "clean", *options, code=0, afresh=True)  # with another order of sets
    assert files_of(project.site) == files_of(project.root / "clean")


def test_a_second_build_writes_nothing(project):
    project.write_eval(EVALS)
    project.cli("run", code=0)
    project.cli("build", code=0)
    before = stamps(project.root)
    assert "is up to date" in project.cli("build", code=0).out
    assert stamps(project.root) == before


def test_a_new_run_costs_its_own_pages_and_the_indexes(project):
    project.write_eval(EVALS)
    old = [run["id"] for run in project.cli("run", "--json").json["runs"]]
    project.cli("build", code=0)
    new = project.run("--eval", "qa")["id"]
    built = project.cli("build", "--json", "--explain")
    assert f"runs/{new}/index.html" in built.json["written"]
    assert not [path for path in built.json["written"] if any(run in path for run in old)]
    assert f"runs: {new}: it is new" in built.err
    assert "html: history: its data changed" in built.err


def test_after_runs_edits_and_deletions_it_equals_a_clean_build(project):
    project.write_eval(EVALS)
    project.write("experiments.py", "from evalstand import experiment\nexperiment(name='a')\nexperiment(name='b')")
    first = project.cli("run", "--json").json["runs"][0]["id"]
    project.cli("build", code=0)
    project.cli("run", "--resume", "-k", "c1", code=0)
    project.cli("history", code=0)
    assert_equals_a_clean_build(project)
    shutil.rmtree(project.record / "runs" / first)
    project.write_eval(f"{EVALS}# edited")
    project.cli("show", code=0)
    assert_equals_a_clean_build(project)
    assert first not in "".join(files_of(project.site))
    assert_equals_a_clean_build(project, "--scores-only")


def test_a_deleted_or_altered_page_comes_back_and_other_files_stay(project):
    project.write_eval(EVALS)
    project.cli("run", code=0)
    project.cli("build", code=0)
    whole = files_of(project.site)
    (project.site / "index.html").unlink()
    (project.site / "history.html").write_text("defaced")
    (project.site / "CNAME").write_text("mine")
    assert sorted(project.cli("build", "--json").json["written"]) == ["history.html", "index.html"]
    assert files_of(project.site) == whole | {"CNAME": b"mine"}


def test_a_folder_that_is_not_ours_is_refused(project):
    project.write("docs/index.html", "mine")
    assert "is not a report that evalstand built" in project.cli("build", "--out", "docs", code=2).err
    assert files_of(project.root / "docs") == {"index.html": b"mine"}


def test_a_failed_build_leaves_the_last_site(project):
    project.write_eval(EVALS)
    project.cli("run", code=0)
    project.cli("build", code=0)
    before = files_of(project.site)
    project.cli("run", code=0)
    project.write("broken.py", "def pages(sample):\n    return 1 / 0\n")
    assert "broken.py line 2: ZeroDivisionError" in project.cli("build", "--report", "broken.py", code=2).err
    assert {path: data for path, data in files_of(project.site).items() if not path.startswith(".")} == before
    assert_equals_a_clean_build(project)


def test_reading_commands_render_no_html_and_leave_a_narrowed_site_alone(project):
    project.write_eval(EVALS)
    project.cli("run", code=0)
    project.cli("show", code=0)
    assert {path.rpartition(".")[2] for path in files_of(project.site)} == {"json"}
    project.cli("build", "--scores-only", code=0)
    before = files_of(project.site)
    assert project.cli("show", "latest", "-e", "qa", "--json").json["results"][1]["input"] == 1
    assert files_of(project.site) == before


def test_every_json_file_is_strict_and_every_page_has_the_policy(varied):
    files = files_of(varied.site)
    assert all(strict_json(data) is not None for path, data in files.items() if path.endswith(".json"))
    pages = [data for path, data in files.items() if path.endswith(".html")]
    assert len(pages) > 15
    assert all(b"default-src 'none'; script-src 'self'; style-src 'self';" in page for page in pages)
    assert str(varied.root).encode() not in b"".join(files.values())


def test_scores_only_holds_no_text_and_the_same_figures(varied, tmp_path):
    varied.cli("build", "--scores-only", "--out", tmp_path / "site", code=0)
    files = files_of(tmp_path / "site")
    assert b"SECRET" in (varied.site / "index.html").read_bytes()
    assert [path for path, data in files.items() if b"SECRET" in data] == []
    whole, bare = (strict_json((site / "api/current.json").read_bytes()) for site in (varied.site, tmp_path / "site"))
    for name in ("counts", "pass_rate_interval", "total_cost_usd", "by_scorer"):
        assert [each[name] for each in bare["experiments"]] == [each[name] for each in whole["experiments"]]


def test_a_site_past_githubs_limits_is_warned_about():
    from evalstand.site.publishing import limit_warnings

    assert limit_warnings({f"{n}.js": 100 * 2**20 for n in range(9)}) == []
    [file, site] = limit_warnings({"big.json": 10**9, "index.html": 1})
    assert "big.json is 1,000.0 MB" in file
    assert "GitHub Pages takes 1 GB" in site


def test_the_code_digest_covers_a_package_that_nothing_lists(tmp_path, monkeypatch):
    assert (rendering._PACKAGE / "site" / "targets.py").is_file()
    monkeypatch.setattr(rendering, "_PACKAGE", tmp_path)
    module = tmp_path / "new" / "inner" / "figures.py"
    module.parent.mkdir(parents=True)
    digests = {rendering.code_digest.__wrapped__()}
    for text in ("LIMIT = 1", "LIMIT = 2"):
        module.write_text(text)
        digests.add(rendering.code_digest.__wrapped__())
    assert len(digests) == 3
