"""Reading a change that no expert made: from the working files, from commits or from a patch."""
