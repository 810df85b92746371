"""The Record: the only code that knows the bytes on disk. docs/record-format.md specifies them.

`schema` and `payloads` give the types. `writer` appends a Run. To read, `catalog` lists the Runs and `reader` gives
each one's slots and Attachments. The other modules serve these five.
"""
