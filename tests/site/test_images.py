"""Images that a project's templates and style sheet refer to, wherever the report goes."""

import pytest

PAGE = """
{% extends "evalstand/page.html" %}
{% block footer %}
<img id="logo" src="{{ root }}img/our%20logo@2x.svg" alt="">
<img id="seal" srcset='{{ root }}seal.svg?v=2 1x' alt="">
{% endblock %}
"""


def square(size):
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{size}" height="{size}"/>'


@pytest.fixture
def author(origin):
    """Two images are in the templates folder, and one was put in the built site, beside a file that is no image."""
    clone = origin.clone()
    clone.write_eval('evaluate(name="qa", cases=[Case("c", "<img src=private.svg>")], task=str, scorers=[exact])')
    clone.write("pyproject.toml", '[tool.evalstand]\ntemplates = "look"\n')
    clone.write("look/page.html", PAGE)
    clone.write("look/custom.css", "/* url(old.svg) */ body { background: url('paper.svg'); }")
    for name, size in (("img/our logo@2x", 11), ("paper", 12), ("private", 13)):
        clone.write(f"look/{name}.svg", square(size))
    clone.run()
    clone.cli("build", code=0)
    clone.write(".evalstand/site/seal.svg", square(14))
    clone.write(".evalstand/site/draft.txt", "not for the public")
    return clone


def test_publish_lists_and_takes_the_images_and_names_what_it_leaves(origin, author):
    def others():
        listed = author.git("--git-dir", str(origin.bare), "ls-tree", "-r", "--name-only", "gh-pages").splitlines()
        return [path for path in listed if path.endswith((".svg", ".txt")) and "icon-" not in path]

    images = ["assets/paper.svg", "img/our logo@2x.svg", "seal.svg"]
    done = author.cli("publish", "--yes", code=0)
    assert f"So will 3 images: {', '.join(images)}." in done.out
    assert done.err == "Warning: Left behind in .evalstand/site, as no part of the report: draft.txt.\n"
    assert others() == images
    assert "up to date" in author.cli("build", code=0).out
    author.cli("publish", "--yes", "--scores-only", code=0)
    assert others() == images

    (author.site / "seal.svg").unlink()
    assert "refers to the image seal.svg" in author.cli("publish", "--yes", code=0).err
    assert others() == images[:2]
    author.cli("publish", "--yes", "--remove", code=0)
    assert others() == []


def test_a_single_file_shows_the_images_on_every_page(author, tab):
    assert "draft.txt" in author.cli("build", "--single-file", "one.html", code=0).err
    assert (author.root / "one.html").read_text().count("data:image/svg+xml;base64,") < 10
    for start in (author.root / "one.html", author.site / "index.html"):
        tab.goto(start.as_uri())
        for title in ("History", "About"):
            tab.click(f"nav a:text-is('{title}')")
            tab.wait_for_function("() => logo.naturalWidth === 11 && seal.naturalWidth === 14")
    tab.goto((author.root / "one.html").as_uri())
    assert "data:image/svg+xml" in tab.evaluate("() => getComputedStyle(document.body).backgroundImage")
