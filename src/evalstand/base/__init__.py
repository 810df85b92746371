"""What every other package builds on: errors, the project, files, Git, the audit hook and child processes."""
