"""Any source as another library's environment."""
