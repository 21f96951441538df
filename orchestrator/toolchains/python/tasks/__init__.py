"""How a project's task runner, such as tox or Hatch, runs its tests. Nothing here runs any."""
