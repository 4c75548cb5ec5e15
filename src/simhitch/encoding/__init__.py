"""Field values: checked, and converted to and from the forms that learners and people use."""
