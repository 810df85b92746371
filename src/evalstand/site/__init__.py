"""Build the Record into a static site of JSON and HTML, redoing only what has changed.

`build` is the way in, `targets` is the graph of what is made from what, and `builder` is the engine that runs it.
"""
