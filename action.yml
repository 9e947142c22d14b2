name: Set up procsafe
description: >-
  Installs procsafe and procsafe-store, and makes the job's terraform and tofu run through the stand-in.
  Use it after the step that installs the tool.

inputs:
  version:
    description: 'A release''s tag, or its commit. Default: what "uses" has after the @.'
    required: false
  releases-url:
    description: Where TAG/checksums.txt and the archives beside it are, such as a mirror.
    required: false
    default: https://github.com/procsafe/procsafe/releases/download

runs:
  using: composite
  steps:
    - shell: bash
      # An expression inside "run" would be pasted into the script, and action_ref is empty there.
      env:
        VERSION: ${{ inputs.version || github.action_ref }}
        RELEASES_URL: ${{ inputs.releases-url }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
