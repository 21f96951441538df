"""Git's objects and the files on disk, on which trees are built."""
