"""What users wait for, at this commit and at an earlier one."""
