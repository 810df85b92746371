"""`evalstand push` and `evalstand pull`: share the Record through a Git branch of its own."""

import click

from evalstand.cli.common import Invocation, command, yes_option
from evalstand.cli.site_options import with_sources_option
from evalstand.interop.branch import RecordBranch
from evalstand.report import formatting as fmt

_remote_option = click.option(
    "--remote", default="origin", metavar="NAME", help="A remote's name or URL. [default: origin]"
)
_record_branch_option = click.option(
    "--branch", default="evalstand-record", metavar="NAME", help="The branch of Runs. [default: evalstand-record]"
)


@command("evalstand run; evalstand push --yes")
@_remote_option
@_record_branch_option
@with_sources_option
@yes_option
def push(invocation: Invocation, remote: str, branch: str, with_sources: bool, yes: bool) -> None:
    """Add your finished Runs, with their prompts and outputs, to a Git branch. The work tree is not touched."""
    record_branch = RecordBranch(invocation.project, remote, branch)
    tip = record_branch.fetch()
    with_sources = with_sources or invocation.project.settings().get("with_sources", False)
    plan = record_branch.plan_push(invocation.catalog(), tip, with_sources=with_sources)
    invocation.warn(plan.warnings)
    if plan.runs or plan.texts:
        texts = f" So will the text of {fmt.plural(len(plan.texts), 'source file')}." if plan.texts else ""
        notice = (
            f"{fmt.plural(len(plan.runs), 'Run')} will go to {record_branch}, with all prompts, inputs, outputs, "
            f"traces and logs.{texts} Whoever can read the repository can read them."
        )
        invocation.agree(notice, "Push", yes=yes)
    pushed = record_branch.push(plan)
    if pushed.run_ids:
        invocation.say([f"Pushed {fmt.plural(len(pushed.run_ids), 'Run')}."])
    elif plan.texts:
        invocation.say([f"Pushed the text of {fmt.plural(len(plan.texts), 'source file')}."])
    else:
        invocation.say([f"No Run here is missing from {record_branch}."])
    invocation.emit({"branch": branch, "commit": pushed.tip, "pushed": pushed.run_ids})


@command("evalstand pull && evalstand run --baseline git:origin/main")
@_remote_option
@_record_branch_option
def pull(invocation: Invocation, remote: str, branch: str) -> None:
    """Add the Runs that `evalstand push` has put on the branch. A branch that does not exist yet holds none."""
    record_branch = RecordBranch(invocation.project, remote, branch)
    pulled = record_branch.pull()
    invocation.warn(pulled.warnings)
    if pulled.tip is None:
        invocation.say([f"Nothing to pull: {record_branch} does not exist yet. `evalstand push` starts it."])
    elif pulled.run_ids:
        invocation.say([f"Pulled {fmt.plural(len(pulled.run_ids), 'Run')} from {record_branch}."])
    else:
        invocation.say([f"Nothing is new on {record_branch}."])
    invocation.emit({"branch": branch, "commit": pulled.tip, "pulled": pulled.run_ids})
