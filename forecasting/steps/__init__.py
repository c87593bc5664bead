"""The steps that the command line and the DAGs share. They pass references, never frames."""
