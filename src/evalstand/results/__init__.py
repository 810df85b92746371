"""What the Record says: the facts of each Run, the Sample, its figures, comparisons and gates.

In the order that data flows: `facts` reads a Run into tables. `current`, `filling` and `sample` choose the results that
stand for an Experiment. `figures` counts them, by the rule of `missing` and with `statistics`. `summaries`, `attempts`
and `compare` make the JSON that `documents` describes, and `gates` decides whether a Batch passes.

The other modules each add one subject. People's labels are in `labels`, `reviewing`, `agreement` and `correction`; a
judge of two outputs in `rivals`, `pairs` and `preferences`; and `--until-decided` in `race` and `sequential`.
"""
