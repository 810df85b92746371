"""`view --compact --keep` answers `/api` as a plain report does."""


def test_the_api_gives_every_runs_results_however_they_are_stored(project, view):
    project.write_eval('evaluate(name="qa", cases=numbered(3), task=lambda n: {"n": n / 2}, scorers=[exact])')
    runs = [project.run(*words)["id"] for words in ([], [], ["--resume"])]
    expected = [project.cli("show", run, "--json", code=0).json for run in runs]
    server = view("--compact", "--keep", "2")
    assert [server.json(f"/api/runs/{run}") for run in runs] == expected
    assert server.json(f"/api/runs/{runs[0]}/results/c1") == expected[0]["results"][1]
    assert "keeps only this Run" in server.text(f"/runs/{runs[0]}/index.html")
