"""What a result depends on: each way of using a file is seen, and nothing else spoils a result."""

import os
import py_compile
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import closing
from importlib.util import find_spec

import pytest
from harness import Project, wait_until

UNCHANGED = "unchanged, so --resume would carry it"


def declare(project, code, options=""):
    """An Eval of two cases, around code that defines `task`."""
    path = project.write_eval(code)
    with path.open("a") as file:
        file.write(f"\nevaluate(name='qa', cases=numbered(2), task=task, scorers=[exact], {options})\n")


def planned(project, **options):
    return project.cli("run", "--dry", "--json", code=0, **options).json["evals"]


def reasons(project, **options):
    """Why each Eval's slots would execute, by Experiment."""
    return {each["experiment"]: {s["reason"] for s in each["slots"]} for each in planned(project, **options)}


def changed(project, **options):
    """The sources that stop the one Eval from carrying."""
    [[reason]] = reasons(project, **options).values()
    return set() if reason == UNCHANGED else {each.removesuffix(" changed") for each in reason.split(", ")}


def stale_because(project):
    return [file for each in project.cli("show", "--json").json["experiments"] for file in each["stale_because"]]


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_a_dynamic_import_and_a_prompt_read_in_a_thread_are_seen_and_survive_a_move(project, tmp_path):
    project.write("plugins/chosen.py", "OFFSET = 0")
    project.write("plugins/unused.py", "OFFSET = 0")
    project.write("prompts/route.txt", "Name the team.")
    declare(
        project,
        """
        import importlib
        from concurrent.futures import ThreadPoolExecutor

        def task(n):
            with ThreadPoolExecutor() as pool:
                pool.submit(Path("prompts/route.txt").read_text).result()
            return n + importlib.import_module("plugins." + "chosen").OFFSET
        """,
    )
    assert project.run()["counts"]["pass"] == 2
    moved = Project(project.root.rename(tmp_path / "elsewhere"))
    moved.write("plugins/unused.py", "OFFSET = 1")
    moved.write("README.md", "New.")
    os.utime(moved.root / "prompts/route.txt", (1, 1))
    assert moved.run("--resume")["carried"] == 2

    # The carrying Run read neither file, but depends on both.
    moved.write("plugins/chosen.py", "OFFSET = 1")
    moved.write("prompts/route.txt", "Name the TEAM.")
    assert stale_because(moved) == ["plugins/chosen.py", "prompts/route.txt"]
    assert changed(moved) == {"plugins/chosen.py", "prompts/route.txt"}


def test_a_memoised_prompt_counts_for_both_experiments(project):
    project.write("prompt.txt", "one")
    project.write("experiments.py", "from evalstand import experiment\nexperiment(name='a')\nexperiment(name='b')")
    declare(
        project,
        """
        from functools import cache
        prompt = cache(lambda: Path("prompt.txt").read_text())
        task = lambda n: prompt() and n
        """,
    )
    project.cli("run", code=0)
    project.write("prompt.txt", "two")
    assert reasons(project) == {"a": {"prompt.txt changed"}, "b": {"prompt.txt changed"}}


@pytest.mark.parametrize("has_prefix", [False, True], ids=["beside the source", "under PYTHONPYCACHEPREFIX"])
def test_a_module_from_cached_bytecode_is_seen_and_a_quick_edit_takes_effect(
    project, tmp_path, monkeypatch, has_prefix
):
    project.env.pop("PYTHONPYCACHEPREFIX", None)
    prefix = f"sys.pycache_prefix = {str(tmp_path / 'bytecode')!r}" if has_prefix else ""
    helper = project.write("helper.py", "OFFSET = 0")
    os.utime(helper, (1000.1, 1000.1))
    declare(project, f"{prefix}\nimport helper\ntask = lambda n: n + helper.OFFSET")
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path / "bytecode") if has_prefix else None)
    bytecode = py_compile.compile(helper, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    project.run()

    # The same size and the same second, so Python alone would trust the bytecode.
    project.write("helper.py", "OFFSET = 1")
    os.utime(bytecode, (1000.2, 1000.2))
    os.utime(helper, (1000.3, 1000.3))
    summary = project.run("--resume")
    assert (summary["carried"], summary["counts"]["fail"]) == (0, 2)


def test_an_extension_module_and_a_zipped_one_are_seen(project, tmp_path):
    spec = find_spec("_lsprof")
    if not spec.has_location:
        pytest.skip("this Python has its extension modules built in")
    native = project.root / f"native/_lsprof{sysconfig.get_config_var('EXT_SUFFIX')}"
    native.parent.mkdir()
    shutil.copy(spec.origin, native)
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as archive:
        archive.writestr("zipped.py", "")
    declare(project, "sys.path.append('../lib.zip')\ndef task(n):\n    import native._lsprof, zipped\n    return n")
    assert project.run()["counts"]["pass"] == 2
    native.write_bytes(native.read_bytes() + b"\0")
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as archive:
        archive.writestr("zipped.py", "X = 1")
    assert changed(project) == {f"native/{native.name}", "../lib.zip"}


def test_a_sqlite_index_a_globbed_folder_and_declared_inputs_are_seen(project):
    execute_sql(project.root / "index.db", "create table chunks (text)")
    project.write("docs/a.md", "a")
    project.write("native/deep/a.bin", "a")
    declare(
        project,
        """
        import sqlite3

        def task(n):
            sqlite3.connect("index.db").execute("select * from chunks").fetchall()
            list(Path("docs").glob("*.md"))
            return n
        """,
        "inputs=['native']",
    )
    project.run()
    project.write("docs/.a.md.swp", "an editor's")
    assert changed(project) == set()
    execute_sql(project.root / "index.db", "insert into chunks values ('new')")
    project.write("docs/b.md", "b")
    project.write("native/deep/a.bin", "b")
    assert changed(project) == {"index.db", "docs/*.md", "native"}


def test_what_the_run_wrote_and_dot_env_are_left_out_but_not_a_namesake_of_a_temporary_file(project):
    project.write(".env", "A=1")
    project.write("prompt.txt", "one")
    project.write("memo.txt", "")
    execute_sql(project.root / "log.db", "create table log (n)")
    declare(
        project,
        """
        import sqlite3, tempfile

        async def task(n):
            Path(".env").read_text(), Path("prompt.txt").read_text()
            Path("memo.txt").write_text(Path("memo.txt").read_text() + "x")
            with sqlite3.connect("log.db") as log:
                log.execute("insert into log values (1)")
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "prompt.txt").touch()
            return n
        """,
    )
    assert project.run()["counts"]["pass"] == 2
    project.write(".env", "A=2")
    project.write("prompt.txt", "two")
    assert changed(project) == {"prompt.txt"}


def install(folder, name, version, code, origin=None):
    """What an installer leaves for a package, from an index or else from the path `origin`."""
    for old in folder.glob(f"{name}*"):
        shutil.rmtree(old)
    info = folder / f"{name}_dist-{version}.dist-info"
    info.mkdir(parents=True)
    (folder / name).mkdir()
    (folder / name / "__init__.py").write_text(code)
    record = [f"{name}/__init__.py,sha256={code.encode().hex()},{len(code)}", f"{info.name}/RECORD,,"]
    if origin:
        (info / "direct_url.json").write_text(f'{{"url": "file:///{origin}", "dir_info": {{}}}}')
        record += [f"{info.name}/direct_url.json,sha256={origin},1", f"../../../bin/{name},sha256={origin},1"]
    (info / "RECORD").write_text("\n".join(record))


def test_an_installed_application_is_known_by_its_files_and_a_library_by_its_version(project, tmp_path):
    packages = tmp_path / "site-packages"
    project.env["PYTHONPATH"] = str(packages)
    install(packages, "app", "1.0", "X = 0", origin="here")
    install(packages, "library", "1.0", "")
    install(packages, "unused", "1.0", "")
    declare(project, "import app, library\ntask = lambda n: n + app.X")
    project.run()
    install(packages, "app", "1.0", "X = 0", origin="there")
    install(packages, "unused", "2.0", "")
    assert changed(project) == set()

    install(packages, "app", "1.0", "X = 10", origin="there")
    install(packages, "library", "1.1", "")
    assert changed(project) == {"package app_dist", "package library_dist"}
    assert stale_because(project) == ["package app_dist"]
    del project.env["PYTHONPATH"]  # a report built where the application is not installed
    assert stale_because(project) == []


def test_an_editable_application_in_a_sibling_folder_is_seen_with_its_data(project, tmp_path):
    sibling = Project(tmp_path / "sibling")
    sibling.write("app/__init__.py", "from app.core import answer")
    core = "from importlib.resources import files\nanswer = lambda n: files('app').joinpath('p.txt').read_text() and n"
    sibling.write("app/core.py", core)
    sibling.write("app/p.txt", "one")
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "__editable__.app-1.0.pth").write_text(str(sibling.root))
    (packages / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(packages)!r})")
    project.env["PYTHONPATH"] = str(packages)
    declare(project, "from app import answer as task")
    assert project.run()["counts"]["pass"] == 2
    sibling.write("app/core.py", core + " + 1")
    sibling.write("app/p.txt", "two")
    assert changed(project) == {"../sibling/app/core.py", "../sibling/app/p.txt"}


def test_a_file_of_the_git_work_tree_is_seen_and_one_outside_it_is_not(tmp_path):
    project = Project(tmp_path / "repository/evals")
    subprocess.run(["git", "init", "-q", project.root.parent], check=True)
    declare(project, "task = lambda n: [open(f).read() for f in ('../in.txt', '../../out.txt')] and n")
    files = [project.write(name, "one") for name in ("../in.txt", "../../out.txt")]
    project.run()
    for file in files:
        file.write_text("two")
    assert changed(project) == {"../in.txt"}


def test_a_file_edited_during_the_run_matches_neither_version(project):
    project.write("prompt.txt", "one")
    execute_sql(project.root / "index.db", "create table chunks (text)")
    declare(
        project,
        """
        import sqlite3

        def task(n):
            Path("prompt.txt").read_text()
            sqlite3.connect("file:index.db?mode=ro", uri=True).close()
            Path("started").touch()
            while not Path("edited").exists():
                time.sleep(0.01)
            return n
        """,
    )
    process = project.start("run", "--concurrency", 1)
    wait_until((project.root / "started").exists)
    project.write("prompt.txt", "another")
    execute_sql(project.root / "index.db", "insert into chunks values ('new')")
    project.write("edited", "")
    assert project.finish(process).code == 0
    assert changed(project) == {"prompt.txt", "index.db"}
    project.write("prompt.txt", "one")
    assert stale_because(project) == ["index.db", "prompt.txt"]


def test_model_params_version_and_env_are_identity_and_the_limits_of_a_run_are_not(project):
    def experiments(**options):
        lines = [f"experiment(name={name!r}, {given})" for name, given in options.items()]
        project.write("experiments.py", "\n".join(["from evalstand import experiment", *lines]))

    declare(project, "task = lambda n: n")
    experiments(model="model='a'", params="params={'k': 1}", version="version=1", env="env=['REGION']", limits="")
    project.cli("run", code=0, env={"REGION": "eu"})
    limits = "concurrency=2, budget=5, timeout=60, description='New', threshold=0.1"
    experiments(model="model='b'", params="params={'k': 2}", version="version=2", env="env=['REGION']", limits=limits)
    other = {"the agent, the sandbox, the version, the setup or a variable of env= changed"}
    assert reasons(project, env={"REGION": "us"}) == {
        "model": {"the model changed"},
        "params": {"the params changed"},
        "version": other,
        "env": other,
        "limits": {UNCHANGED},
    }


def test_an_eval_or_experiment_file_counts_only_where_its_code_is_used(project):
    declaration = "evaluate(name={!r}, cases=numbered(1), task=lambda n: n, scorers=[exact])\n"
    project.write_eval(declaration.format("a"), "a_eval.py")
    project.write_eval("import a_eval\n" + declaration.format("b"), "b_eval.py")
    project.write_eval(declaration.format("c"), "c_eval.py")
    experiments = """
        from contextlib import nullcontext
        from evalstand import experiment
        experiment(name="importer", evals="b")
        experiment(name="plain", evals="c")
        experiment(name="with-setup", evals="c", setup=lambda: nullcontext())
    """
    project.write("experiments.py", experiments)
    project.cli("run", code=0)
    project.write_eval(declaration.format("a") + "# edited", "a_eval.py")
    project.write("experiments.py", experiments + "    # edited")
    assert reasons(project) == {
        "a": {"a_eval.py changed"},
        "importer": {"a_eval.py changed"},
        "plain": {UNCHANGED},
        "with-setup": {"experiments.py changed"},
    }
