"""The runner: it imports eval files, executes their cases and writes the Record. Nothing else spends money.

A caller makes a `BatchRequest`, loads the project as a `Workspace`, asks that for plans, and gives them to `run_batch`:

    with closing(Workspace(project, request)) as workspace, workspace.active():
        finished = run_batch(workspace, workspace.plan(), listener)

The modules, in the order that a case meets them:

    request     the options
    load        find the files, import them, and load their cases
    plan        choose the Runs, with their settings and slots
    workspace   hold the loaded project for the length of a Batch
    batch       open each Run, execute it, and seal them all
    stages      say which Runs may execute at the same time
    queue       hand out a Run's slots, as its `budget` allows
    executor    start a Run's Attempts, within its concurrency
    attempt     set up, perform, score and record one slot

Beside that path, each for one feature:

    fixtures                    sandboxes and fixtures
    reuse, upgrades             carry and `--dry`
    rescore, rescore_imported   `rescore` and `accept`
    gating                      refuse a mistyped gate early
    own_metrics                 the user's metrics
    rivals                      the outputs that `preference` compares with
    referee                     `--until-decided`

Beneath it are `sources` (what the user's code read), `attribution` (whose results depend on it, as `routes`, `reach`
and `holdings` show), `loop` (the event loop and Ctrl-C) and `user_code` (which files and frames are the user's).
"""
