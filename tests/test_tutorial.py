"""docs/tutorial.md, followed from top to bottom: its files are saved, its commands run, and its excerpts compared."""

import csv
import re
import shlex
import subprocess

from harness import REPOSITORY, Project

STEP = re.compile(
    r"Save this as `(?P<name>[^`]+)`[^`]*```\w+\n(?P<content>.*?)```"
    r"|Change `(?P<old>[^`]+)` to `(?P<new>[^`]+)`"
    r"|```sh\n[^\n]*pip install[^\n]*\n(?P<setup>.*?)```"
    r"|```console\n(?P<console>.*?)```",
    re.DOTALL,
)


class Reader(Project):
    """The tutorial's folder, and someone who types into it."""

    def type(self, line):
        """Run a line of commands, and return what evalstand printed. Only a run that says "Failed." may exit with 1."""
        printed = ""
        for command in line.split(" && "):
            program, *words = shlex.split(command)
            if program != "evalstand":
                subprocess.run(command, shell=True, check=True, cwd=self.root, env=self.env)
                continue
            done = self.label(words) if words[0] == "review" else self.cli(*words)
            assert done.code == (1 if "Failed." in done.out else 0), done.text
            printed += done.text
        return printed

    def label(self, words):
        """Give the labels that the page asks for, in a sheet, since there is no terminal."""
        sheet = self.root.parent / "sheet.csv"
        self.cli(*words, "--out", sheet, code=0)
        rows = csv.DictReader(sheet.read_text("utf-8-sig").splitlines())
        sheet.write_text("key,label\n" + "".join(f"{row['key']},{row['output'] == row['expected']}\n" for row in rows))
        return self.cli("review", "--from", sheet)


def test_the_tutorial_prints_what_it_says(tmp_path):
    reader = Reader(tmp_path / "router")
    (reader.root / "pyproject.toml").unlink()
    reader.env["HOME"] = str(tmp_path)
    (tmp_path / ".gitconfig").write_text("[user]\nname = Ana\nemail = ana@example.com\n")
    (tmp_path / "evalstand").symlink_to(REPOSITORY)
    page = (REPOSITORY / "docs" / "tutorial.md").read_text("utf-8")
    steps = list(STEP.finditer(page))
    assert sum(not step["old"] for step in steps) == page.count("```") / 2, "a block of the page is passed over"

    for step in steps:
        if step["name"]:
            reader.write(step["name"], step["content"])
        elif step["old"]:
            file = reader.root / "routing_eval.py"
            file.write_text(file.read_text().replace(step["old"], step["new"]))
        elif step["setup"]:
            subprocess.run(step["setup"], shell=True, check=True, cwd=tmp_path, env=reader.env)
        else:
            for command in re.split(r"^\$ ", step["console"], flags=re.MULTILINE)[1:]:
                line, *excerpts = command.splitlines()
                printed = reader.type(line)
                for excerpt in excerpts:
                    assert " ".join(excerpt.split()) in " ".join(printed.split()), f"$ {line}\n{printed}"
