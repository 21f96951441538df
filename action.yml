name: Expert Council gate
description: Tests a pull request or a push in a container, against the tests of its base.
branding:
  icon: check-circle
  color: green

inputs:
  against:
    description: The ref to compare with. By default, the base of the pull request or the push.
    default: ""
  head:
    description: The ref to judge. By default, the commit that the workflow runs for.
    default: ""
  workspace:
    description: The folder of the checkout, or of one project in it.
    default: .
  accept:
    description: A command that must pass with the change.
    default: ""
  must-pass:
    description: Tests that must pass, one to a line.
    default: ""
  may-change:
    description: Ids or globs of existing tests that are meant to change, one to a line.
    default: ""
  min-verdict:
    description: The lowest verdict that passes.
    default: no-regression

outputs:
  verdict:
    description: The verdict, or no-change.
    value: ${{ steps.gate.outputs.verdict }}
  advice:
    description: How much of the change to read. It is skim, read-listed, read-all or reject.
    value: ${{ steps.gate.outputs.advice }}

# Inputs and the event reach the scripts only as variables, so that they stay text.
runs:
  using: composite
  steps:
    - name: Install Expert Council
      shell: bash
      working-directory: ${{ runner.temp }} # where no file of the pull request can be imported
      run: |
        python3 -m venv expert-council
        expert-council/bin/pip install --quiet "uv>=0.9,<1"
        expert-council/bin/uv pip install --quiet --python expert-council/bin/python \
          --constraints "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - name: Find the change
      id: change
      shell: bash
      working-directory: ${{ inputs.workspace }}
      env:
        AGAINST: ${{ inputs.against }}
        HEAD: ${{ inputs.head }}
        BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        BEFORE: ${{ github.event.before }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: |
        if [ "$GITHUB_EVENT_NAME" = pull_request_target ] && [ -z "$HEAD" ]; then
          echo "::error::This event runs for the base, so nothing would be judged; use pull_request."
          exit 1
        fi
        # If a fetch fails, the gate says what is missing.
        if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
          git fetch --quiet --unshallow origin "$GITHUB_SHA" || true
        fi
        fetched() {
          if git rev-parse --quiet --verify --end-of-options "$1^{commit}"; then return; fi
          git fetch --quiet --end-of-options origin "${1#origin/}" && git rev-parse FETCH_HEAD
        }
        # The event's base can be older than the one that GitHub merged the pull request into.
        if [ -n "$PULL_HEAD" ] && [ "$(git rev-parse --quiet --verify "$GITHUB_SHA^2")" = "$PULL_HEAD" ]; then
          BASE=$GITHUB_SHA^1
        fi
        AGAINST=${AGAINST:-$BASE}
        if [ -n "$AGAINST" ]; then
          against=$(fetched "$AGAINST") || against=$AGAINST
        else
          # A new branch has no commit from before the push.
          against=$(fetched "${BEFORE:-origin/$DEFAULT_BRANCH}" 2>/dev/null) ||
            against=$(fetched "origin/$DEFAULT_BRANCH") || against=$DEFAULT_BRANCH
        fi
        head=$(fetched "${HEAD:-$GITHUB_SHA}") || head=${HEAD:-$GITHUB_SHA}
        printf 'against=%s\nhead=%s\n' "${against//$'\n'/}" "${head//$'\n'/}" >>"$GITHUB_OUTPUT"

    - name: Judge it
      id: gate
      shell: bash
      working-directory: ${{ inputs.workspace }}
      env:
        AGAINST: ${{ steps.change.outputs.against }}
        HEAD: ${{ steps.change.outputs.head }}
        ACCEPT: ${{ inputs.accept }}
        MUST_PASS: ${{ inputs.must-pass }}
        MAY_CHANGE: ${{ inputs.may-change }}
        MIN_VERDICT: ${{ inputs.min-verdict }}
      run: |
        flags=(--github "--against=$AGAINST" "--head=$HEAD" "--min-verdict=$MIN_VERDICT")
        if [ -n "$ACCEPT" ]; then flags+=("--accept=$ACCEPT"); fi
        while read -r test; do
          if [ -n "$test" ]; then flags+=("--must-pass=$test"); fi
        done <<<"$MUST_PASS"
        while read -r test; do
          if [ -n "$test" ]; then flags+=("--may-change=$test"); fi
        done <<<"$MAY_CHANGE"
        # Progress and errors can quote the pull request, and the runner obeys commands on stderr too.
        as_text() { sed -u -e 's/^/gate: /' -e 's/##\[/## [/g' >&2; }
        { "$RUNNER_TEMP/expert-council/bin/expert-council" gate "${flags[@]}" 2>&1 >&3 | as_text; } 3>&1
