# The workflows pin each action to a commit, which would otherwise never move.
version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
