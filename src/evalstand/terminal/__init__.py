"""Show the report in a terminal: as lines of text, which also suit a pipe, or full screen in `interactive`."""
