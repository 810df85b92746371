# The main branch runs the evals, adds the results to the branch evalstand-record, and publishes the report.
# A pull request is gated against those results, and gets a preview of its report until it is closed.
#
# The results and the report hold prompts, inputs and outputs. To keep them out of the report, add --scores-only to
# the commands that publish it.
name: evalstand

on:
  push:
    branches: [__MAIN_BRANCH__]
  pull_request:
    branches: [__MAIN_BRANCH__]
    types: [opened, synchronize, reopened, closed]

permissions:
  contents: write
  pages: write

concurrency:
  group: evalstand-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash
    working-directory: __PROJECT_FOLDER__

env:
  EVALSTAND_SOURCE: __SOURCE__
  PREVIEW: pr-${{ github.event.pull_request.number }}
  # Pull requests from forks and from Dependabot get a token that cannot write.
  MAY_PREVIEW: ${{ github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]' }}
  GIT_AUTHOR_NAME: github-actions[bot]
  GIT_AUTHOR_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com
  GIT_COMMITTER_NAME: github-actions[bot]
  GIT_COMMITTER_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com

jobs:
  evals:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the baseline is the nearest earlier commit that has results

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # Git must ignore whatever this leaves in the checkout: results from a dirty tree are never a baseline.
      - name: Install
        run: |
          pip install "${EVALSTAND_SOURCE:?Set this repository variable to the Git URL of evalstand}"
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi

      - name: Pull the history
        if: github.event.action != 'closed'
        run: evalstand pull

      - name: Run the evals
        id: evals
        if: github.event.action != 'closed'
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        # GITHUB_BASE_REF is set only for a pull request.
        run: evalstand run ${GITHUB_BASE_REF:+--baseline "git:origin/$GITHUB_BASE_REF"} --output markdown | tee -a "$GITHUB_STEP_SUMMARY"

      # The next three also follow a gate that failed, which is when the results are needed most.
      - name: Push the history
        if: ${{ !cancelled() && steps.evals.outcome != 'skipped' && github.event_name == 'push' }}
        run: evalstand push --yes

      - name: Publish the report
        id: report
        if: ${{ !cancelled() && steps.evals.outcome != 'skipped' && github.event_name == 'push' }}
        run: evalstand publish --compact --keep 30 --yes

      - name: Publish a preview
        id: preview
        if: ${{ !cancelled() && steps.evals.outcome != 'skipped' && env.MAY_PREVIEW == 'true' }}
        run: evalstand publish --prefix "$PREVIEW" --compact --keep 2 --yes | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Remove the preview
        id: removal
        if: github.event.action == 'closed' && env.MAY_PREVIEW == 'true'
        run: evalstand publish --prefix "$PREVIEW" --remove --yes

      # A push with the workflow's own token starts no Pages build, so this asks for one.
      - name: Deploy to Pages
        if: ${{ !cancelled() && (steps.report.outcome == 'success' || steps.preview.outcome == 'success' || steps.removal.outcome == 'success') }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh api --method POST "repos/$GITHUB_REPOSITORY/pages/builds" ||
            echo "::warning::GitHub Pages was not deployed. In Settings > Pages, have it deploy from the branch gh-pages."
