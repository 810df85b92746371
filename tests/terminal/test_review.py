"""`review` in a real terminal."""


def test_it_is_blind_saves_each_label_at_once_and_can_undo(project, terminal):
    project.write_eval("""
        def strict(output):
            return Score("strict", 0, False, metadata={"reason": "Too terse"})
        evaluate(name="qa", cases=numbered(5), task=lambda n: f"answer {n}\\x1b[2J", scorers=[strict])
        experiment(name="hidden-name")
    """)
    project.run()

    def human():
        return project.cli("show", "latest", "--json").json["by_eval"]["qa"]["human"]

    terminal.start(project, "review", "--sample", 3, "--by", "ana")
    terminal.shows("1 of 3", "\\x1b[2J", without=["hidden-name", "Too terse", "strict"])
    terminal.press("n", "quite fine", "Enter", "t", "Tone", "Enter", "p")
    terminal.shows("2 of 3", "of hidden-name: you said pass, strict ✗ fail", "Too terse")
    assert (human()["labelled"], human()["tags"]) == (1, {"tone": 1})
    terminal.press("z")
    terminal.shows("1 of 3", "Note: quite fine")
    assert human() is None
    terminal.press("f", "u", "q")
    terminal.shows("Stored 2 labels by ana", "exit 0, restored")
    assert (human()["sampled"], human()["agreement"]["true_fail"], human()["agreement"]["unsure"]) == (2, 1, 1)
