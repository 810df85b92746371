"""What an eval file declares, and the Attempt in progress as its task and scorers see it.

Declaring runs nothing and reads nothing:

    declarations  `evaluate` and `experiment`
    datasets      `dataset`
    scoring       which arguments a scorer gets, and what its answer means
    measures      columns, measures and metrics
    rivals        scorers that compare with another Experiment's outputs
    judge_models  the model that a judge asks by default
    fixtures      the files and context managers that an Attempt is given
    identity      how an agent and a sandbox enter the config hash

The Attempt in progress. Each module builds on those below it:

    context       `ctx`, through which user code reaches all the rest
    conversation  `ctx.send`, the Conversation and its Turns
    sandbox       `ctx.sandbox`, with `diffs` for the files that changed in it
    checks        `ctx.check`, with `unseen` for tool calls that an agent did not report
    spans         `trace` and `record_call`
    scope         what the Attempt has collected so far, which any code can find through a context variable
    evidence      the part of that which is stored as evidence, with `tool_calls` for the ToolCall

For model calls, `calls` holds a Batch's policy, `call_clock` their part in the latency, and `reported_calls` counts
each once. `blocking` runs sync functions off the event loop, and `copying` keeps values from changing.
"""
